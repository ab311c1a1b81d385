"""One session's random transactions."""
import contextlib
import itertools
import random
import time

import psycopg

from .errors import leaves_commit_unknown
from .model import Outcome, Statement, Transaction

LOCK_TIMEOUT = "500ms"
HANG_TIMEOUT_S = 30
RECONNECT_PAUSE_S = 0.2
LONGEST_THOUGHT_S = 0.3
WIDEST_SCAN = 40

# Whether a form is shipped to the rows or runs at the origin, it reports the keys that it changed.
UPSERT = ("INSERT INTO {table} VALUES ({key}, ARRAY[{value}]) "
          "ON CONFLICT (k) DO UPDATE SET items = {table}.items || excluded.items RETURNING k")
UPDATES = (
    "UPDATE {table} SET items = items || {value} WHERE k IN ({keys}) RETURNING k",
    "UPDATE {table} SET items = items || {value} FROM unnest(ARRAY[{keys}]) wanted WHERE k = wanted RETURNING k",
    "WITH locked AS (SELECT k AS wanted FROM {table} WHERE k IN ({keys}) ORDER BY k FOR UPDATE) "
    "UPDATE {table} SET items = items || {value} FROM locked WHERE k = wanted RETURNING k",
)

# Unique across threads: `next` on a count is atomic.
transaction_ids = itertools.count(1)
values = itertools.count(1)


def listed(keys):
    return ", ".join(map(str, keys))


class Client:
    def __init__(self, cluster, site, level, tables, errors, clock, seed):
        self.transactions = []
        self._cluster = cluster
        self._site = site
        self._level = level
        self._tables = tables
        self._errors = errors
        self._clock = clock
        self._chance = random.Random(seed)
        self._connection = None

    def run(self, stop):
        while not stop.is_set():
            try:
                self._connect()
            except psycopg.Error as error:
                self._errors.note(error)
                stop.wait(RECONNECT_PAUSE_S)
                continue
            self._transact()

    def _connect(self):
        if self._connection is None or self._connection.closed:
            isolation = self._level.value.replace("-", r"\ ")
            self._connection = self._cluster.connect(
                self._site, timeout_s=HANG_TIMEOUT_S,
                options=f"-c lock_timeout={LOCK_TIMEOUT} -c default_transaction_isolation={isolation}")

    def _transact(self):
        transaction = Transaction(next(transaction_ids), self._site)
        steps = self._choose_steps()
        committing = len(steps) == 1
        try:
            if committing:
                steps[0](transaction)
                transaction.outcome = Outcome.OK
            else:
                self._connection.execute("BEGIN")
                for step in steps:
                    step(transaction)
                    if self._chance.random() < 0.005:  # An old snapshot meets moves, pruning and restarts.
                        time.sleep(self._chance.uniform(0, LONGEST_THOUGHT_S))
                committing = self._chance.random() < 0.95
                self._connection.execute("COMMIT" if committing else "ROLLBACK")
                transaction.outcome = Outcome.OK if committing else Outcome.FAILED
        except psycopg.Error as error:
            transaction.outcome = Outcome.UNKNOWN if committing and leaves_commit_unknown(error) else Outcome.FAILED
            transaction.end = self._clock()
            transaction.error = self._errors.note(error, "\n".join(transaction.describe()))
            self._roll_back()
        else:
            transaction.end = self._clock()
        if transaction.statements:
            self.transactions.append(transaction)

    def _roll_back(self):
        with contextlib.suppress(psycopg.OperationalError):
            self._connection.rollback()

    def _choose_steps(self):
        count = self._chance.randint(1, 4)
        choices = [self._read_prepared, self._read_keys, self._scan, self._read_tables]
        if self._chance.random() < 0.7:
            choices += [self._upsert, self._upsert, self._update, self._update]
            if count > 1:
                choices.append(self._write_in_savepoint)
        return self._chance.choices(choices, k=count)

    def _choose_keys(self, table=None):
        table = table or self._chance.choice(self._tables.in_use())
        return table, sorted(self._chance.sample(table.busy_keys(), self._chance.choice((1, 1, 2, 3))))

    def _begin_statement(self, transaction, sql, **fields):
        transaction.statements.append(Statement(self._clock(), sql, **fields))
        return transaction.statements[-1]

    def _read(self, transaction, sql, keys, parameters=()):
        statement = self._begin_statement(transaction, sql % parameters)
        cursor = self._connection.execute(sql, parameters, prepare=bool(parameters))
        found = [(key, tuple(items)) for key, items in cursor]
        statement.reads = found + [(key, ()) for key in set(keys).difference(dict(found))]

    def _read_prepared(self, transaction):
        table, (key, *_) = self._choose_keys()
        self._read(transaction, f"SELECT k, items FROM {table.name} WHERE k = %s", [key], (key,))

    def _read_keys(self, transaction):
        table, keys = self._choose_keys()
        self._read(transaction, f"SELECT k, items FROM {table.name} WHERE k IN ({listed(keys)})", keys)

    def _read_tables(self, transaction):
        parts = [self._choose_keys(table) for table in self._tables.in_use()]
        queries = [f"SELECT k, items FROM {table.name} WHERE k IN ({listed(keys)})" for table, keys in parts]
        self._read(transaction, " UNION ALL ".join(queries), [key for _, keys in parts for key in keys])

    def _scan(self, transaction):
        table, (middle, *_) = self._choose_keys()
        reach = self._chance.randint(1, WIDEST_SCAN // 2)
        low, high = max(middle - reach, table.keys[0]), min(middle + reach, table.keys[-1])
        self._read(transaction, f"SELECT k, items FROM {table.name} WHERE k BETWEEN {low} AND {high}",
                   range(low, high + 1))

    def _write(self, transaction, form, table, keys):
        value = next(values)
        sql = form.format(table=table.name, key=keys[0], keys=listed(keys), value=value)
        statement = self._begin_statement(transaction, sql, appends=[(key, value) for key in keys], answered=False)
        changed = [key for (key,) in self._connection.execute(sql)]
        statement.appends = [(key, value) for key in changed]
        statement.reads = [(key, ()) for key in keys if key not in changed]
        statement.answered = True
        table.appends += len(changed)

    def _upsert(self, transaction):
        table, keys = self._choose_keys()
        self._write(transaction, UPSERT, table, [self._chance.choice(keys)])

    def _update(self, transaction):
        self._write(transaction, self._chance.choice(UPDATES), *self._choose_keys())

    def _write_in_savepoint(self, transaction):
        self._connection.execute("SAVEPOINT attempt")
        self._chance.choice((self._upsert, self._update))(transaction)
        undone = transaction.statements[-1].undone = self._chance.random() < 0.5
        self._connection.execute("ROLLBACK TO attempt" if undone else "RELEASE attempt")
