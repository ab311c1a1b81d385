"""Plays rounds against a cluster and plain PostgreSQL."""
import collections
import dataclasses

import psycopg
from support.oracle import comparable, observe

from .rounds import Round

STEPS = 300
# Integrity, cardinality, check options and policies.
VIOLATIONS = ("23", "21", "44", "42501")


@dataclasses.dataclass
class Tally:
    """What the compared statements gave, to show that their agreement means something."""
    compared: int = 0
    with_rows: int = 0
    errors: collections.Counter = dataclasses.field(default_factory=collections.Counter)

    def add(self, outcome):
        self.compared += 1
        self.with_rows += bool(outcome.rows)
        if outcome.sqlstate:
            self.errors[outcome.sqlstate] += 1

    def __str__(self):
        errors = ", ".join(f"{count} x {sqlstate}" for sqlstate, count in self.errors.most_common())
        return f"{self.compared} statements compared; {self.with_rows} returned rows; errors: {errors or 'none'}"


class Difference(Exception):
    pass


def agree(statement, actual, expected):
    if statement.many_rows and all((side.sqlstate or "").startswith(VIOLATIONS) for side in (actual, expected)):
        return True
    return comparable(actual) == comparable(expected) and actual.constraint == expected.constraint


def describe(outcome, other):
    if outcome.sqlstate:
        return f"{outcome.sqlstate} {outcome.message}"
    own = collections.Counter(comparable(outcome).rows) - collections.Counter(comparable(other).rows)
    return f"{outcome.tag}, columns {outcome.columns}, rows that the other lacks: {', '.join(list(own)[:5]) or 'none'}"


def check(oracle, site, statement, tally):
    if statement.cluster_only:
        oracle.connection(site).execute(statement.sql)
        return
    actual, expected = (observe(session, statement.sql, None, statement.ordered) for session in oracle.sessions(site))
    tally.add(expected)
    if not agree(statement, actual, expected):
        raise Difference(f"cluster: {describe(actual, expected)}\nplain:   {describe(expected, actual)}")


def play(oracle, seed, tally, steps=STEPS):
    """Raises Difference at the first one, after which the two databases may no longer hold the same rows."""
    for number, (site, statement) in enumerate(Round(seed, oracle.cluster.sites).statements(steps), start=1):
        try:
            check(oracle, site, statement, tally)
        except (Difference, psycopg.Error) as error:
            raise Difference(f"seed {seed}, statement {number}, at site{site}:\n{statement.sql}\n{error}") from None
