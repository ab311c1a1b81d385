"""A history: what clients asked and were told.

Each key holds a list, to which a value is appended at most once. A missing row is the empty list. So a list that was
read names every write before it, in order.
"""
import dataclasses
import enum


class Level(enum.Enum):
    READ_COMMITTED = "read-committed"
    REPEATABLE_READ = "repeatable-read"
    SERIALIZABLE = "serializable"


class Outcome(enum.Enum):
    OK = "ok"
    FAILED = "failed"
    UNKNOWN = "unknown"


@dataclasses.dataclass(slots=True)
class Statement:
    start: float
    sql: str = ""
    reads: list = dataclasses.field(default_factory=list)  # (key, tuple of values)
    appends: list = dataclasses.field(default_factory=list)  # (key, value)
    answered: bool = True  # If not, any of the appends may have found no row.
    undone: bool = False  # By ROLLBACK TO SAVEPOINT.


@dataclasses.dataclass(slots=True, eq=False)
class Transaction:
    """Times are seconds on the clients' one clock."""

    id: int
    site: int
    statements: list = dataclasses.field(default_factory=list)
    outcome: Outcome = Outcome.UNKNOWN
    end: float = 0
    error: str = ""

    def __str__(self):
        return f"T{self.id}"

    def describe(self):
        lines = [f"{self} at site{self.site}: {self.outcome.value} at {self.end:.4f} {self.error}".rstrip()]
        lines += [f"  {each.start:.4f} {each.sql}{' (undone)' * each.undone}" for each in self.statements]
        return lines


@dataclasses.dataclass
class History:
    transactions: list
    final: list  # Every (key, tuple of values), read once all transactions had ended.


@dataclasses.dataclass
class Anomaly:
    kind: str
    facts: list
    transactions: list

    def __str__(self):
        involved = [line for each in dict.fromkeys(self.transactions) for line in each.describe()]
        return "\n  ".join([f"{self.kind}:", *self.facts, *involved])
