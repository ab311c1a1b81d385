"""The cycles that an isolation level forbids.

On one server, snapshots and commits happen in one order. Each dependency says which of two such events came first:

    wr   B saw A's append                  A's commit, then B's snapshot
    rw   A missed B's append               A's snapshot, then B's commit
    ww   B's append follows A's            A's commit, then B's snapshot (at READ COMMITTED, B's commit)
    rt   B began after A was acknowledged  A's commit, then B's snapshot

A level is upheld if the events can be ordered, so if this graph has no cycle. READ COMMITTED has a snapshot for each
statement, REPEATABLE READ one for each transaction, and at SERIALIZABLE a snapshot and its commit are one event.
"""
import bisect
import itertools
import typing

from .graph import Graph
from .model import Anomaly, Level, Outcome, Transaction
from .versions import snapshot_statement

COMMIT = "commit"
ACKNOWLEDGED = "acknowledged"


class Dependency(typing.NamedTuple):
    kind: str
    first: Transaction
    second: Transaction
    key: int
    value: int

    def __str__(self):
        reason = {"wr": f"{self.second} saw", "rw": f"{self.first} missed", "ww": f"{self.second} appended after"}
        return f"{self.first} -{self.kind}-> {self.second}: {reason[self.kind]} {self.value} in key {self.key}"


class Dependencies:
    def __init__(self, history, versions, level):
        self._level = level
        self._versions = versions
        self._graph = Graph()
        # What fails must still have read from snapshots, but need not be serializable.
        self._transactions = [each for each in history.transactions
                              if level is not Level.SERIALIZABLE or each in versions.committed]
        self._add_program_order()
        self._add_writes()
        self._add_reads()

    def _snapshot(self, transaction, statement=0):
        if self._level is Level.SERIALIZABLE:
            return transaction, COMMIT
        return transaction, snapshot_statement(self._level, statement)

    def _snapshots(self, transaction):
        return [self._snapshot(transaction, each) for each in range(len(transaction.statements))]

    def _add_program_order(self):
        for transaction in self._transactions:
            for snapshot in self._snapshots(transaction):
                self._graph.add(snapshot, (transaction, COMMIT))

    def _add_writes(self):
        for key, writers in self._versions.writers.items():
            for value, (first, second) in zip(self._versions.order[key], itertools.pairwise(writers)):
                if first is not second:
                    after = (second, COMMIT) if self._level is Level.READ_COMMITTED else self._snapshot(second)
                    self._graph.add((first, COMMIT), after, Dependency("ww", first, second, key, value))

    def _add_reads(self):
        included = set(self._transactions)
        for reader, statement, key, length in self._versions.reads:
            if reader not in included:
                continue
            writers, order = self._versions.writers[key], self._versions.order[key]
            snapshot = self._snapshot(reader, statement)
            if length:
                seen = writers[length - 1]
                self._graph.add((seen, COMMIT), snapshot, Dependency("wr", seen, reader, key, order[length - 1]))
            if length < len(writers) and (missed := writers[length]) is not reader:
                self._graph.add(snapshot, (missed, COMMIT), Dependency("rw", reader, missed, key, order[length]))

    def add_real_time(self):
        """Also orders a transaction's own snapshots. A chain of acknowledgements stands for the edges of all pairs."""
        ended = sorted((each for each in self._transactions if each.outcome is Outcome.OK), key=lambda each: each.end)
        for transaction in ended:
            self._graph.add((transaction, COMMIT), (transaction, ACKNOWLEDGED))
        for earlier, later in itertools.pairwise(ended):
            self._graph.add((earlier, ACKNOWLEDGED), (later, ACKNOWLEDGED))
        ends = [each.end for each in ended]
        for transaction in self._transactions:
            for earlier, later in itertools.pairwise(self._snapshots(transaction)):
                self._graph.add(earlier, later)
            if before := bisect.bisect_left(ends, transaction.statements[0].start):
                self._graph.add((ended[before - 1], ACKNOWLEDGED), self._snapshot(transaction))

    def cycles(self, kind):
        return [witness(kind, list(filter(None, labels))) for labels in self._graph.cycles()]


def witness(kind, dependencies):
    facts = []
    for dependency, following in zip(dependencies, [*dependencies[1:], dependencies[0]]):
        facts.append(str(dependency))
        if dependency.second is not following.first:
            facts.append(f"{dependency.second} -rt-> {following.first}: the first ended before the second began")
    return Anomaly(kind, facts, [party for each in dependencies for party in (each.first, each.second)])
