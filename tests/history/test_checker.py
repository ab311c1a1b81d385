"""The checker on small histories, written out by hand."""
import itertools
import time

import pytest

from .checker import check
from .model import History, Level, Outcome, Statement, Transaction

RC, RR, SERIALIZABLE = Level
X, Y = 1, 2
CYCLE = "dependency cycle"
ids = itertools.count(1)


def read(*keys_and_lists):
    return Statement(0, reads=list(zip(keys_and_lists[::2], map(tuple, keys_and_lists[1::2]))))


def append(key, value, **fields):
    return Statement(0, appends=[(key, value)], **fields)


def transaction(*statements, outcome=Outcome.OK, during=(0, 100)):
    """Unless told otherwise, all overlap."""
    for statement in statements:
        statement.start = during[0]
    return Transaction(next(ids), 1, list(statements), outcome, during[1])


def history(final, *transactions):
    return History(list(transactions), [(key, tuple(values)) for key, values in final.items()])


def kinds(recorded, level, **options):
    return {anomaly.kind for anomaly in check(recorded, level, **options)}


def failed(*statements):
    return transaction(*statements, outcome=Outcome.FAILED)


def unknown(*statements, **options):
    return transaction(*statements, outcome=Outcome.UNKNOWN, **options)


VALID = {
    "serial": history({X: [1, 2], Y: [3]}, transaction(append(X, 1), read(X, [1], Y, []), during=(0, 1)),
                      transaction(read(X, [1]), append(X, 2), append(Y, 3), read(X, [1, 2]), during=(2, 3))),
    "unknown that committed": history({X: [1]}, unknown(append(X, 1)), transaction(read(X, [1]))),
    "unknown that did not": history({}, unknown(append(X, 1)), transaction(read(X, []))),
    "unknown that commits late": history({X: [1]}, unknown(append(X, 1), during=(0, 1)),
                                         transaction(read(X, []), during=(2, 3))),
    "unanswered update that found one row": history(
        {X: [1]}, unknown(Statement(0, appends=[(X, 1), (Y, 1)], answered=False))),
    "failed and reading its own": history({}, failed(append(X, 1), read(X, [1]))),
    "savepoint": history({X: [2]}, transaction(append(X, 1, undone=True), append(X, 2), read(X, [2]))),
}

# Each with what is reported, and the weakest level that forbids it.
INVALID = {
    "lost append": ("lost append", RC, history({X: [2]}, transaction(append(X, 1)), transaction(append(X, 2)))),
    "half a commit": ("lost append", RC, history({X: [1]}, unknown(append(X, 1), append(Y, 2)))),
    "duplicated append": ("duplicated append", RC, history({X: [1, 1]}, transaction(append(X, 1)))),
    "doubled row": ("doubled row", RC, history({X: [1]}, transaction(append(X, 1)), transaction(read(X, [1], X, [1])))),
    "invented value": ("invented value", RC, history({}, transaction(read(X, [7])))),
    "aborted read": ("aborted read", RC, history({}, failed(append(X, 1)), transaction(read(X, [1])))),
    "aborted append that lasts": ("aborted read", RC, history({X: [1]}, failed(append(X, 1)))),
    "undone append that lasts": ("aborted read", RC, history({X: [1]}, transaction(append(X, 1, undone=True)))),
    "intermediate read": ("intermediate read", RC, history(
        {X: [1, 2]}, transaction(append(X, 1), append(X, 2)), transaction(read(X, [1])))),
    "incompatible order": ("incompatible order", RC, history(
        {X: [1, 2]}, transaction(append(X, 1)), transaction(append(X, 2)), transaction(read(X, [2, 1])))),
    "own append missed": ("own append missed", RC, history({X: [1]}, transaction(append(X, 1), read(X, [])))),
    "future read": ("future read", RC, history({X: [1]}, transaction(read(X, [1]), append(X, 1)))),
    "stale read": ("stale read", RC, history(
        {X: [1, 2]}, unknown(append(X, 1)), transaction(append(X, 2), during=(0, 1)),
        transaction(read(X, []), during=(2, 3)))),
    "write cycle": (CYCLE, RC, history(
        {X: [1, 3], Y: [4, 2]}, transaction(append(X, 1), append(Y, 2)), transaction(append(X, 3), append(Y, 4)))),
    "each sees the other": (CYCLE, RC, history(
        {X: [1], Y: [2]}, transaction(append(X, 1), read(Y, [2])), transaction(append(Y, 2), read(X, [1])))),
    "torn statement": (CYCLE, RC, history(
        {X: [1], Y: [2]}, transaction(append(X, 1), append(Y, 2)), transaction(read(X, [1], Y, [])))),
    "commit seen, then not": (CYCLE, RR, history(
        {X: [1], Y: [2]}, transaction(append(X, 1), append(Y, 2)), transaction(read(X, [1]), read(Y, [])))),
    "long fork": (CYCLE, RC, history(
        {X: [1], Y: [2]}, transaction(append(X, 1)), transaction(append(Y, 2)),
        transaction(read(X, [1], Y, [])), transaction(read(X, [], Y, [2])))),
    "read skew": (CYCLE, RR, history(
        {X: [1], Y: [2]}, transaction(append(X, 1), append(Y, 2)), transaction(read(Y, []), read(X, [1])))),
    "phantom": (CYCLE, RR, history({X: [1]}, transaction(append(X, 1)), transaction(read(X, []), read(X, [1])))),
    "lost update": (CYCLE, RR, history(
        {X: [1, 2]}, transaction(read(X, []), append(X, 1)), transaction(read(X, []), append(X, 2)))),
    "write skew": (CYCLE, SERIALIZABLE, history(
        {X: [1], Y: [2]}, transaction(read(Y, []), append(X, 1)), transaction(read(X, []), append(Y, 2)))),
    "read-only anomaly": (CYCLE, SERIALIZABLE, history(
        {X: [1], Y: [2]}, transaction(read(X, []), append(Y, 2)), transaction(append(X, 1)),
        transaction(read(X, [1], Y, [])))),
}


@pytest.mark.parametrize("name", VALID)
def test_valid_history_passes(name):
    assert [kinds(VALID[name], level, strict=True) for level in Level] == [set()] * len(Level)


@pytest.mark.parametrize("name", INVALID)
def test_anomaly_is_reported_from_its_level_up(name):
    kind, weakest, recorded = INVALID[name]
    allowed = list(Level).index(weakest)
    assert [kinds(recorded, level) for level in Level] == [set()] * allowed + [{kind}] * (len(Level) - allowed)


def test_read_committed_must_see_what_was_acknowledged_before_the_statement():
    reader = transaction(read(Y, []), read(X, []))
    reader.statements[1].start = 5
    recorded = history({X: [1]}, transaction(append(X, 1), during=(1, 2)), reader)
    assert (kinds(recorded, RC), kinds(recorded, RR)) == ({"stale read"}, set())


def test_strict_orders_the_statements_of_read_committed():
    assert kinds(INVALID["commit seen, then not"][-1], RC, strict=True) == {"real-time cycle"}


@pytest.mark.parametrize("level", Level)
def test_strict_orders_unrelated_transactions(level):
    first, second = transaction(append(X, 1), during=(1, 2)), transaction(append(Y, 2), during=(3, 4))
    recorded = history({X: [1], Y: [2]}, first, second, transaction(read(X, [], Y, [2])))
    assert not check(recorded, level)
    (anomaly,) = check(recorded, level, strict=True)
    assert anomaly.kind == "real-time cycle" and f"{first} -rt-> {second}" in str(anomaly)


def test_long_history_is_checked_quickly_and_its_witness_is_small():
    count = 20_000
    chain = [transaction(read(key - 1, [1]), append(key, 1), during=(key, key + 0.5)) for key in range(1, count)]
    writer = transaction(append(0, 1), append(-1, 1))
    reader = transaction(read(0, [1], -1, []))
    began = time.process_time()
    (anomaly,) = check(history({key: [1] for key in range(-1, count)}, *chain, writer, reader), RR)
    assert time.process_time() - began < 30
    assert sorted(anomaly.facts) == [f"{writer} -wr-> {reader}: {reader} saw 1 in key 0",
                                     f"{reader} -rw-> {writer}: {reader} missed 1 in key -1"]
