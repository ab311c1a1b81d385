"""Random schemas, queries and writes from rotating sites, judged by plain PostgreSQL.

SPINDLE_RANDOM_SEEDS=100 runs that many seeds instead of a few. A failure's test id names its seed.
No statement's result depends on the order in which rows are read, so every difference is a fault.
"""
import dataclasses
import datetime
import os
import random
import typing

import pytest

SEEDS = int(os.environ.get("SPINDLE_RANDOM_SEEDS", "4"))
STEPS = 150
DISTINCT_KEYS = 120
ROWS = 70
COMPARISONS = ["=", "=", "=", "<", "<=", ">", ">=", "<>", "IS DISTINCT FROM", "IS NOT DISTINCT FROM"]


@dataclasses.dataclass
class KeyType:
    name: str
    text: typing.Callable[[int], str]  # The nth value, as input text.
    others: typing.Sequence[str] = ()  # Comparable constants of other types and at the extremes. {} is a value's text.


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
    KeyType("rank", lambda n: f"r{n}"),
    KeyType("int[]", lambda n: f"{{{n % 11},{n // 11}}}", ["'{{}}'", "'{{5}}'", "'{{5,NULL}}'"]),
    KeyType("pair", lambda n: f"({n % 11},r{n // 11})"),
]
USER_TYPES = f"""
    CREATE DOMAIN positive AS int CHECK (VALUE > 0);
    CREATE TYPE rank AS ENUM ({", ".join(f"'r{n}'" for n in reversed(range(DISTINCT_KEYS)))});
    CREATE TYPE pair AS (i int, r rank)"""


class Generator:
    """Every table has the columns a and b, which keys are made of, and n, x and s, which may be null."""

    def __init__(self, seed):
        self.random = random.Random(seed)
        self.types = {"a": KEY_TYPES[seed % len(KEY_TYPES)], "b": self.random.choice(KEY_TYPES)}
        self.keys = {"t": self.pick("a", "a, b"), "u": self.pick("a", "a, b", "b, a"), "v": self.pick("b", None, None)}

    def pick(self, *choices):
        """One of the choices, called if it is a function."""
        choice = self.random.choice(choices)
        return choice() if callable(choice) else choice

    def table(self):
        return self.pick(*self.keys)

    def type_of(self, column):
        return self.types[column].name.split(" COLLATE")[0]

    def text(self, column):
        return self.types[column].text(self.random.randrange(DISTINCT_KEYS if column == "a" else DISTINCT_KEYS // 2))

    def literal(self, column):
        return f"'{self.text(column)}'::{self.type_of(column)}"

    def constant(self, column):
        others = self.types[column].others
        if others and self.random.random() < 0.4:
            return self.pick(*others).format(self.text(column))
        return self.pick(*[self.literal(column)] * 8, f"(SELECT {self.literal(column)})", "NULL")

    def row(self):
        n = self.random.randrange(10)
        text = self.pick("NULL", f"'{word(n)}'")
        return f"({self.literal('a')}, {self.literal('b')}, {n or 'NULL'}, {n * 1.25}, {text})"

    def schema(self):
        yield USER_TYPES
        for table, key in self.keys.items():
            columns = f"a {self.types['a'].name}, b {self.types['b'].name}, n int, x numeric, s text"
            yield f"CREATE TABLE {table} ({columns}{f', PRIMARY KEY ({key})' if key else ''})"
            yield f"INSERT INTO {table} VALUES {', '.join(self.row() for _ in range(ROWS))} ON CONFLICT DO NOTHING"

    def comparison(self, alias):
        column = self.pick("a", "a", "b")
        key, operator = f"{alias}.{column}", self.pick(*COMPARISONS)

        def constants(count):
            return [self.constant(column) for _ in range(count)]

        return self.pick(
            lambda: f"{key} {operator} {self.constant(column)}",
            lambda: f"{key} {operator} {self.constant(column)}",
            lambda: f"{self.constant(column)} {operator} {key}",
            lambda: f"{key} {self.pick('BETWEEN', 'BETWEEN SYMMETRIC', 'NOT BETWEEN')} {' AND '.join(constants(2))}",
            lambda: f"{key} {self.pick('IN', 'IN', 'NOT IN')} ({', '.join(constants(3))})",
            lambda: f"{key} {self.pick('=', '<', '>=', '<>')} {self.pick('ANY', 'ALL')} "
                    f"(ARRAY[{self.literal(column)}, {self.pick(self.literal(column), 'NULL')}])",
            lambda: f"({alias}.a, {alias}.b) {operator} ({self.literal('a')}, {self.literal('b')})",
            lambda: f"{alias}.a = {self.literal('a')} AND {alias}.b {operator} {self.constant('b')}",
            lambda: self.pick(f"{alias}.n {operator} 4", f"{alias}.s LIKE 'a%'", f"{alias}.n IS NULL",
                              f"{key} IS NOT NULL", f"{key}::text > '3'"))

    def condition(self, alias):
        def simple():
            return self.comparison(alias)

        return self.pick(simple, simple, simple, lambda: f"{simple()} AND {simple()}",
                         lambda: f"({simple()} OR {simple()})", lambda: f"NOT ({simple()} OR {simple()})",
                         lambda: self.subquery_condition(alias))

    def subquery_condition(self, alias):
        source = f"FROM {self.table()} i WHERE {self.comparison('i')}"
        return self.pick(f"{alias}.a {self.pick('IN', 'NOT IN')} (SELECT i.a {source})",
                         f"{self.pick('', 'NOT')} EXISTS (SELECT {source} AND i.a = {alias}.a)",
                         f"{alias}.a >= (SELECT i.a {source} ORDER BY 1 LIMIT 1)",
                         f"{alias}.n < (SELECT count(*) {source} AND i.b = {alias}.b)")

    def source(self):
        """FROM and WHERE. The first table's alias is p."""
        join = self.pick("JOIN", "LEFT JOIN", "RIGHT JOIN", "FULL JOIN")
        on = self.pick("p.a = q.a", "p.a = q.a AND p.b = q.b", "p.n = q.n", f"p.a = q.a AND {self.comparison('q')}")
        joined = self.pick("", "", "", f"{join} {self.table()} q ON {on}",
                           f", LATERAL (SELECT a FROM {self.table()} WHERE a > p.a ORDER BY a LIMIT 2) q")
        return f"FROM {self.table()} p {joined} WHERE {self.pick('true', *[self.condition('p')] * 3)}"

    def aggregates(self):
        return ", ".join(self.random.sample([
            "count(*)", "count(p.n)", "sum(p.n)", "avg(p.n)", "sum(p.x)", "avg(p.x)", "min(p.s)", "max(p.x)",
            "count(DISTINCT p.b)", "bool_and(p.n > 1)", "stddev(p.n)", "array_agg(p.a ORDER BY p.a)::text",
            "sum(p.n) + count(*)", f"count(*) FILTER (WHERE {self.comparison('p')})"], 2))

    def ordering(self, columns):
        directions = ["", "", "DESC", "NULLS FIRST", "DESC NULLS LAST"]
        order = ", ".join(f"{number} {self.pick(*directions)}" for number in range(1, columns + 1))
        return f"ORDER BY {order} {self.pick('', 'LIMIT 1', 'LIMIT 7', 'LIMIT 5 OFFSET 20', 'OFFSET 3', 'LIMIT 0')}"

    def query(self):
        """A query, and whether the order of its rows is defined."""
        group = self.pick("p.a", "p.b", "p.n", "p.n % 2")
        return self.pick(
            lambda: (f"SELECT * {self.source()}", False),
            lambda: (f"SELECT {self.pick('p::text', 'p.n + 1, p.a', '1', 'DISTINCT p.b')} {self.source()}", False),
            lambda: (f"SELECT {group}, p.a, p.s {self.source()} {self.ordering(3)}", True),
            lambda: (f"SELECT {self.aggregates()} {self.source()}", False),
            lambda: (f"SELECT {group}, {self.aggregates()} {self.source()} "
                     f"GROUP BY {self.pick(1, f'ROLLUP ({group})')} "
                     f"{self.pick('', 'HAVING count(*) > 1')} {self.ordering(3)}", True),
            lambda: (f"SELECT p.a, rank() OVER (PARTITION BY {group} ORDER BY p.b) {self.source()}", False),
            lambda: (f"SELECT p.a {self.source()} {self.pick('UNION', 'UNION ALL', 'EXCEPT', 'INTERSECT ALL')} "
                     f"SELECT p.a {self.source()} {self.ordering(1)}", True),
            lambda: (f"WITH w AS {self.pick('', 'MATERIALIZED')} (SELECT p.* {self.source()}) "
                     f"SELECT * FROM w WHERE {self.condition('w')}", False),
            lambda: (f"SELECT * FROM {self.table()} p WHERE {self.condition('p')} FOR UPDATE", False))

    def write(self):
        table = self.table()
        key = self.keys[table]
        one_row = f"p.a = {self.literal('a')}"
        where = f"WHERE {self.pick(one_row, self.condition('p'))}"
        rows = ", ".join(self.row() for _ in range(self.pick(1, 1, 2, 12)))
        other = f"(SELECT a, max(n) AS n FROM {self.table()} GROUP BY a) q"
        upsert = f"ON CONFLICT ({key}) DO UPDATE SET n = p.n + 1" if key else ""
        statement = self.pick(
            f"INSERT INTO {table} AS p VALUES {rows}",
            f"INSERT INTO {table} AS p VALUES {rows} ON CONFLICT DO NOTHING",
            f"INSERT INTO {table} AS p VALUES {self.row()} {upsert}",
            f"INSERT INTO {table} AS p SELECT * FROM {self.table()} p {where} ORDER BY a, b, n, x, s LIMIT 5",
            f"UPDATE {table} p SET n = n + 1, s = {self.pick('s', 'upper(s)', 'DEFAULT')} {where}",
            f"UPDATE {table} p SET a = {self.literal('a')} {where}",
            f"UPDATE {table} p SET (b, x) = (SELECT {self.literal('b')}, x + 1) WHERE {one_row}",
            f"UPDATE {table} p SET n = q.n FROM {other} {where} AND q.a = p.a",
            f"DELETE FROM {table} p {where} AND p.n = {self.random.randrange(10)}",
            f"DELETE FROM {table} p USING {other} {where} AND q.a = p.a AND q.n = 3")
        return self.pick(
            statement, f"{statement} RETURNING p.*",
            f"WITH w AS ({statement} RETURNING p.n) SELECT sum(n), (SELECT count(*) FROM {table}) FROM w",
            f"{statement} RETURNING p.a, p.n * 2",
            f"MERGE INTO {table} p USING {other} ON p.a = q.a WHEN MATCHED AND q.n = 9 THEN DELETE "
            f"WHEN MATCHED AND {self.comparison('p')} THEN UPDATE SET x = p.x + 1")

    def prepared(self):
        """Enough executions for PostgreSQL to move on to a generic plan."""
        where = f"WHERE a {self.pick(*COMPARISONS)} $1 {self.pick('', 'AND b <= $2', 'OR b = $2')}"
        body = self.pick(f"SELECT * FROM {self.table()} {where}", f"SELECT count(*) FROM {self.table()} {where}",
                         f"UPDATE {self.table()} SET x = x + 1 {where} RETURNING x")
        yield f"PREPARE s ({self.type_of('a')}, {self.type_of('b')}) AS {body}"
        for _ in range(8):
            yield f"EXECUTE s ({self.pick(*[self.literal('a')] * 5, 'NULL')}, {self.literal('b')})"
        yield "DEALLOCATE s"

    def transaction(self):
        yield "BEGIN"
        yield f"DECLARE early CURSOR FOR SELECT p.a, p.n {self.source()} {self.ordering(2)}"
        for _ in range(3):
            yield from ["SAVEPOINT step", self.write(), self.pick("ROLLBACK TO step", "RELEASE step"), self.query()[0]]
        yield from ["FETCH ALL early", self.pick("COMMIT", "COMMIT", "ROLLBACK")]

    def step(self):
        """Statements for one session, each with whether the order of its rows is defined."""
        def unordered(statements):
            return [(sql, False) for sql in statements]

        return self.pick(*[lambda: [self.query()]] * 12, *[lambda: unordered([self.write()])] * 6,
                         lambda: unordered(self.prepared()), lambda: unordered(self.transaction()))


@pytest.mark.parametrize("seed", range(SEEDS))
def test_random_statements_agree_with_plain_postgresql(oracle, seed):
    generator = Generator(seed * 7)  # Strides through the key types.
    for sql in generator.schema():
        oracle.run(sql, site=generator.pick(*oracle.cluster.sites))
    oracle.spread("t", "u")
    for number in range(STEPS):
        site = number % oracle.cluster.site_count + 1
        for sql, ordered in generator.step():
            oracle.compare(sql, site=site, ordered=ordered)
    for table in generator.keys:
        oracle.everywhere(f"TABLE {table}")
