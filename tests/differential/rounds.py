"""A round: the statements that one seed stands for, each with the site that is to receive it."""
import dataclasses

from .conditions import Conditions
from .dice import Dice
from .queries import Queries
from .schema import COLUMNS, ROLE, Schema
from .statement import Statement
from .writes import Writes

CAPACITIES = [3, 6, 10, 15, 20, 1000]
PLANNER_SWITCHES = ["hashjoin", "mergejoin", "seqscan", "hashagg", "sort", "material", "bitmapscan"]
SETTLE = Statement("SELECT sd_settle()", cluster_only=True)


class Round:
    def __init__(self, seed, sites):
        self.dice = Dice(seed)
        self.pick = self.dice.pick
        self.sites = sites
        self.schema = Schema(self.dice, seed)
        self.conditions = Conditions(self.schema)
        self.queries = Queries(self.conditions)
        self.writes = Writes(self.queries)

    def resize(self, table, capacities):
        return Statement(f"SELECT sd_alter_table('{table.name}', capacity => {self.pick(*capacities)})",
                         cluster_only=True)

    def placement(self):
        """Unless it settles, rows move during the statements that follow."""
        table = self.schema.table()
        key = self.pick("{}", "{a}", "{b,a}", "{n}", "{s,n}")
        rekey = Statement(f"SELECT sd_alter_table('{table.name}', key => '{key}')", cluster_only=True)
        yield rekey if table.key is None and self.dice.chance(0.5) else self.resize(table, CAPACITIES)
        if self.dice.chance(0.3):
            yield SETTLE

    def planning(self):
        switch = self.pick(lambda: f"SET enable_{self.pick(*PLANNER_SWITCHES)} = {self.pick('on', 'off')}",
                           f"SET plan_cache_mode = {self.pick('auto', 'force_generic_plan')}",
                           f"SET enable_partitionwise_{self.pick('join', 'aggregate')} = on")
        yield Statement(switch, cluster_only=True)

    def refill(self, table):
        return self.writes.insert(table) if table.defers else self.schema.fill(table)

    def upkeep(self):
        table = self.schema.table()
        yield Statement(self.pick(
            f"ANALYZE {table.name}", f"VACUUM {table.name}", f"VACUUM (FULL, ANALYZE) {table.name}",
            "DROP INDEX IF EXISTS extra", "TRUNCATE journal",
            f"CREATE INDEX IF NOT EXISTS extra {self.schema.index(table)}", lambda: self.refill(table),
            f"ALTER TABLE {table.name} ADD IF NOT EXISTS later int DEFAULT 3",
            f"ALTER TABLE {table.name} DROP IF EXISTS later"), many_rows=True)

    def prepared(self):
        """Enough executions for PostgreSQL to move on to a generic plan."""
        with self.conditions.with_parameters():
            body = self.pick(self.queries.any, self.queries.look_up, self.writes.any)
        yield Statement(f"PREPARE s ({self.schema.types['a'].cast}, {self.schema.types['b'].cast}) AS {body.sql}")
        for _ in range(7):
            a = self.pick(*[self.schema.literal("a")] * 7, "NULL")
            yield dataclasses.replace(body, sql=f"EXECUTE s ({a}, {self.schema.literal('b')})")
        yield Statement("DEALLOCATE s")

    def transaction(self):
        yield Statement("BEGIN")
        scroll, hold = self.dice.maybe("SCROLL"), self.dice.maybe("WITH HOLD", 0.2)
        yield Statement(f"DECLARE early {scroll} CURSOR {hold} FOR {self.queries.sorted().sql}")
        yield Statement("FETCH 2 early", ordered=True)
        for _ in range(3):
            yield from [Statement("SAVEPOINT step"), self.writes.any(), self.queries.any()]
            yield Statement(self.pick("ROLLBACK TO step", "RELEASE step"))
        yield Statement("FETCH ALL early", ordered=True)
        if scroll:
            yield Statement("FETCH BACKWARD 4 early", ordered=True)
        yield Statement(self.pick("COMMIT", "COMMIT", "ROLLBACK"), many_rows=True)
        yield Statement("CLOSE ALL")

    def under_policies(self):
        yield Statement(f"SET ROLE {ROLE}; SET app.floor = {self.dice.randrange(4)}")
        for _ in range(3):
            yield from [self.queries.any(), dataclasses.replace(self.writes.any(), many_rows=True)]
        yield Statement("RESET ROLE")

    def stored_result(self):
        kind = self.pick("TEMP TABLE", "TEMP TABLE", "TABLE", "MATERIALIZED VIEW")
        yield Statement(f"CREATE {kind} w AS {self.queries.derived()}")
        if kind == "MATERIALIZED VIEW":
            yield from [self.writes.any(), Statement("REFRESH MATERIALIZED VIEW w")]
        yield Statement(f"SELECT w.a, q.n FROM w {self.queries.join('w', 'q')}")
        yield Statement(f"DROP {kind.removeprefix('TEMP ')} w")

    def current_row(self):
        table = self.schema.table().name
        yield Statement("BEGIN")
        yield Statement(f"DECLARE locked CURSOR FOR SELECT {COLUMNS} FROM {table} p WHERE {self.conditions.any('p')} "
                        f"ORDER BY {COLUMNS} FOR UPDATE")
        for _ in range(2):
            yield Statement("FETCH locked")
            change = self.pick(f"DELETE FROM {table}", f"UPDATE {table} SET x = x + 1",
                               f"UPDATE {table} SET a = {self.schema.literal('a')}")
            yield Statement(f"{change} WHERE CURRENT OF locked RETURNING {COLUMNS}", many_rows=True)
        yield Statement("COMMIT", many_rows=True)

    def step(self):
        """Statements for one session."""
        return self.pick(*[lambda: [self.queries.any()]] * 60, *[lambda: [self.writes.any()]] * 30,
                         self.prepared, self.prepared, self.transaction, self.transaction,
                         self.under_policies, self.stored_result, self.current_row,
                         self.placement, self.planning, self.planning, self.upkeep)

    def steps(self, count):
        yield from ([Statement(sql)] for sql in self.schema.create())
        yield [*(self.resize(table, CAPACITIES[1:-2]) for table in self.schema.tables), SETTLE]
        for _ in range(count):
            yield self.step()
        yield [Statement(f"TABLE {name}") for name in ("t", "u", "v", "journal")]

    def statements(self, steps):
        for step in self.steps(steps):
            site = self.dice.choice(self.sites)
            for statement in step:
                yield site, statement
