"""The tables that clients work on.

A table starts empty, gains keys in random order, and is left for a new one when all have had their turn. So however
long a run is, lists stay short, and the rows in use are the ones that split and move.
"""
import itertools
import random

import psycopg

from support import rows, value

KEYS_PER_TABLE = 100
BUSY_KEYS = 8
APPENDS_PER_KEY = 6
TABLES_IN_USE = 2
CAPACITIES = (2, 4, 8, 16, 40, 400)  # The largest merges a table back into one segment.


class Table:
    """No two tables have a key in common."""

    def __init__(self, number, chance):
        self.name = f"lists_{number}"
        self.keys = range(number * KEYS_PER_TABLE, (number + 1) * KEYS_PER_TABLE)
        self.appends = 0
        self._turns = chance.sample(self.keys, KEYS_PER_TABLE)

    def busy_keys(self):
        first = self.appends // APPENDS_PER_KEY
        return [self._turns[turn % KEYS_PER_TABLE] for turn in range(first, first + BUSY_KEYS)]

    def is_half_used(self):
        return self.appends * 2 >= KEYS_PER_TABLE * APPENDS_PER_KEY


class Tables:
    def __init__(self, cluster, seed):
        self._cluster = cluster
        self._chance = random.Random(f"{seed} tables")
        self._numbers = itertools.count()
        self._all = []
        for _ in range(TABLES_IN_USE):
            self._create()

    def in_use(self):
        return self._all[-TABLES_IN_USE:]

    def _connect(self):
        return self._cluster.connect(self._chance.choice(self._cluster.sites), options="-c lock_timeout=1s")

    def _create(self):
        table = Table(next(self._numbers), self._chance)
        with self._connect() as connection:
            connection.execute(f"SET sd.segment_capacity = {self._chance.choice(CAPACITIES[:3])}")
            connection.execute(f"CREATE TABLE {table.name} (k int PRIMARY KEY, items int[] NOT NULL)")
        self._all.append(table)

    def _change_capacity(self):
        with self._connect() as connection:
            connection.execute("SELECT sd_alter_table(%s::regclass, capacity => %s::int)",
                               [self._chance.choice(self.in_use()).name, self._chance.choice(CAPACITIES)])

    def keep_moving(self, stop, errors):
        while not stop.wait(self._chance.uniform(0.3, 1)):
            try:
                self._create() if self._all[-1].is_half_used() else self._change_capacity()
            except psycopg.Error as error:
                errors.note(error)

    def read_all(self, site):
        with self._cluster.connect(site) as connection:
            return [(key, tuple(items)) for table in self._all
                    for key, items in rows(connection, f"SELECT k, items FROM {table.name} ORDER BY k")]

    def rows_moved(self):
        with self._cluster.connect() as connection:
            return value(connection, "SELECT coalesce(sum(rows), 0) FROM sd.moves")
