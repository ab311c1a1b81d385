"""The types that keys are made of. Values that are equal are also written alike, so any of them may represent all."""
import dataclasses
import datetime
import typing

DISTINCT_KEYS = 80


@dataclasses.dataclass
class KeyType:
    name: str
    text: typing.Callable[[int], str]  # The nth value, as input text.
    others: typing.Sequence[str] = ()  # Comparable constants of other types and at the extremes. {} is a value's text.
    hashes_alike: bool = True  # An enum's hash is that of an OID.

    @property
    def cast(self):
        return self.name.split(" COLLATE")[0]


def day(n):
    return str(datetime.date(2020, 1, 1) + datetime.timedelta(days=n))


def word(n):
    return ["a", "B", "c d", "é", "Z", "_"][n % 6] + str(n // 6)


NUMBERS = ["'{}'::numeric", "('{}'::numeric + 0.5)", "'{}'::float8", "'{}'::numeric::int8", "'{}'::numeric::int2",
           "5000000000", "(-5000000000)", "'NaN'::numeric", "'-0'::float8"]
WORDS = ["'{}'::text", "'{} '::bpchar", "'{}'::varchar", "('{}' COLLATE \"C\")", "upper('{}')", "''"]
TIMES = ["'{}'::date", "'{}'::timestamp", "'{}'::timestamptz", "('{}'::timestamp + interval '1 hour')", "'infinity'"]
KEY_TYPES = [
    KeyType("int", lambda n: str(n * 3 - 100), NUMBERS),
    KeyType("bigint", lambda n: str(n - 20), NUMBERS),
    KeyType("smallint", str, NUMBERS),
    KeyType("positive", lambda n: str(n + 1), NUMBERS),
    KeyType("numeric", lambda n: str(n / 4 - 9), NUMBERS),
    KeyType("float8", lambda n: str(n / 10 - 5), NUMBERS),
    KeyType("text", word, [*WORDS, "'{}'::name"]),
    KeyType('text COLLATE "und-x-icu"', word, WORDS),
    KeyType("varchar(9)", word, WORDS),
    KeyType("char(7)", word, WORDS),
    KeyType("date", day, TIMES),
    KeyType("timestamp", lambda n: f"{day(n // 2)} {n % 2 * 12}:00", TIMES),
    KeyType("timestamptz", lambda n: f"{day(n // 2)} {n % 2 * 12}:00+02", TIMES),
    KeyType("interval", lambda n: f"{n - 30} days", ["'1 month'", "'24 hours'"]),
    KeyType("uuid", lambda n: f"{n * 37 % 256:02x}{n:030x}"),
    KeyType("bytea", lambda n: f"\\x{n * 37 % 256:02x}{'00' * (n % 3)}", ["''"]),
    KeyType("rank", lambda n: f"r{n}", hashes_alike=False),
    KeyType("int[]", lambda n: f"{{{n % 11},{n // 11}}}", ["'{{}}'", "'{{5}}'", "'{{5,NULL}}'"]),
    KeyType("pair", lambda n: f"({n % 11},r{n // 11})", hashes_alike=False),
]
USER_TYPES = f"""
    CREATE DOMAIN positive AS int CHECK (VALUE > 0);
    CREATE TYPE rank AS ENUM ({", ".join(f"'r{n}'" for n in reversed(range(DISTINCT_KEYS)))});
    CREATE TYPE pair AS (i int, r rank)"""
