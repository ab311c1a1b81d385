"""The order of each key's versions, and the anomalies that show in a single list."""
import collections
import itertools
import math
import typing

from .model import Anomaly, Level, Outcome, Transaction


class Append(typing.NamedTuple):
    transaction: Transaction
    undone: bool


class Read(typing.NamedTuple):
    """A statement, by its position in the transaction, saw so many of the key's values from other transactions."""

    transaction: Transaction
    statement: int
    key: int
    length: int


def snapshot_statement(level, statement):
    """The position of the statement that takes the snapshot under which this one runs."""
    return statement if level is Level.READ_COMMITTED else 0


def doubled(items):
    return [item for item, count in collections.Counter(items).items() if count > 1]


class Versions:
    """The final lists give the order. `reads` holds those that agree with it, and `anomalies` says why others don't."""

    def __init__(self, history, level):
        self._level = level
        self._appends = {append: Append(transaction, statement.undone) for transaction in history.transactions
                         for statement in transaction.statements for append in statement.appends}
        self.anomalies = []
        self.reads = []
        self.order = {}
        self.writers = {}
        self._check_rows(history.final, "the final read", [])
        for key, values in history.final:
            if self._check_values(key, values, "the final read", []):
                self.writers[key] = [self._appends[key, value].transaction for value in values]
            self.order[key] = values
        self.committed = {each for each in history.transactions if each.outcome is Outcome.OK}
        self.committed.update(*self.writers.values())
        self._first_acknowledged = {key: self._earliest_ends(writers) for key, writers in self.writers.items()}
        for transaction in history.transactions:
            self._check_transaction(transaction)

    @staticmethod
    def _earliest_ends(writers):
        """For each position, when the first of the writers from there on was acknowledged, and its position."""
        ends = [(each.end if each.outcome is Outcome.OK else math.inf, at) for at, each in enumerate(writers)]
        return list(itertools.accumulate(reversed(ends), min))[::-1]

    def _report(self, kind, fact, transactions):
        self.anomalies.append(Anomaly(kind, [fact], transactions))

    def _check_rows(self, rows, reader, involved):
        if len(dict(rows)) < len(rows):
            self._report("doubled row", f"{reader} got keys {doubled(key for key, _ in rows)} twice", involved)

    def _check_values(self, key, values, reader, involved):
        """Whether the list holds, once each, only values whose transactions may have committed."""
        before = len(self.anomalies)
        seen = f"{reader} saw key {key} as {list(values)}"
        for value in doubled(values):
            self._report("duplicated append", f"{seen}, with {value} twice", involved)
        for value in values:
            append = self._appends.get((key, value))
            if not append:
                self._report("invented value", f"{seen}, but nobody appended {value}", involved)
            elif append.undone or append.transaction.outcome is Outcome.FAILED:
                self._report("aborted read", f"{seen}, but {append.transaction} rolled {value} back",
                             [*involved, append.transaction])
        return len(self.anomalies) == before

    def _check_transaction(self, transaction):
        own = {}
        for position, statement in enumerate(transaction.statements):
            self._check_rows(statement.reads, transaction, [transaction])
            for key, values in statement.reads:
                self._check_read(transaction, position, key, values, own.get(key, ()))
            if statement.undone or not statement.answered:
                continue
            for key, value in statement.appends:
                own[key] = (*own.get(key, ()), value)
                if transaction in self.committed and value not in self.order.get(key, ()):
                    self._report("lost append", f"{transaction} committed {value} to key {key}, which ends as "
                                 f"{list(self.order.get(key, ()))}", [transaction])

    def _check_read(self, reader, statement, key, values, own):
        def report(kind, but, *others):
            self._report(kind, f"{reader} saw key {key} as {list(values)}, but {but}", [reader, *others])

        length = len(values) - len(own)
        if values[length:] != own:
            return report("own append missed", f"had appended {list(own)}")
        order = self.order.get(key, ())
        if values[:length] != order[:length]:
            if self._check_values(key, values[:length], reader, [reader]):
                report("incompatible order", f"it ends as {list(order)}")
            return
        if key not in self.writers:
            return
        writers = self.writers[key]
        if length and writers[length - 1] is reader:
            return report("future read", f"appended {order[length - 1]} only later")
        if length < len(order):
            if length and writers[length - 1] is writers[length]:
                return report("intermediate read", f"{writers[length]} also appended {order[length]}", writers[length])
            acknowledged, missed = self._first_acknowledged[key][length]
            if acknowledged < reader.statements[snapshot_statement(self._level, statement)].start:
                return report("stale read", f"{writers[missed]} had committed {order[missed]}", writers[missed])
        self.reads.append(Read(reader, statement, key, length))
