"""Queries. The first source of each has the alias p, and every source has the tables' columns."""
from .schema import COLUMNS
from .statement import Statement

JOINS = ["JOIN", "JOIN", "LEFT JOIN", "LEFT JOIN", "RIGHT JOIN", "FULL JOIN"]
SET_OPERATIONS = ["UNION", "UNION ALL", "EXCEPT", "EXCEPT ALL", "INTERSECT", "INTERSECT ALL"]
DIRECTIONS = ["", "", "DESC", "NULLS FIRST", "DESC NULLS LAST"]
LIMITS = ["", "", "LIMIT 1", "LIMIT 7", "LIMIT 5 OFFSET 12", "OFFSET 3", "LIMIT 0", "LIMIT (SELECT 4)", "LIMIT NULL",
          "FETCH FIRST 3 ROWS WITH TIES"]


class Queries:
    def __init__(self, conditions):
        self.conditions = conditions
        self.schema = conditions.schema
        self.dice = conditions.dice
        self.pick = conditions.pick

    def table(self):
        return self.schema.table().name

    def filtered(self, columns=COLUMNS):
        return f"SELECT {columns} FROM {self.table()} d WHERE {self.conditions.simple('d')}"

    def derived(self):
        return self.pick(
            self.filtered,
            lambda: self.filtered("a, b, k, coalesce(n, 0) AS n, 1.00 AS x, s"),
            lambda: f"{self.filtered()} {self.pick(*SET_OPERATIONS)} {self.filtered()}",
            lambda: f"{self.filtered()} ORDER BY {self.pick('', 'n, ', 'b DESC, ')}{COLUMNS} LIMIT 12",
            lambda: f"{self.filtered(f'DISTINCT ON (b) {COLUMNS}')} ORDER BY b, {COLUMNS}",
            lambda: self.filtered("a, b, min(k) AS k, count(n)::int AS n, sum(x) AS x, max(s) AS s") + " GROUP BY a, b",
            lambda: self.filtered("a, b, k, rank() OVER (PARTITION BY n ORDER BY a)::int AS n, x, s"),
            lambda: f"SELECT * FROM ({self.schema.rows(6)}) r ({COLUMNS})")

    def relation(self):
        return self.pick(*[self.table] * 8, lambda: f"{self.table()}_view",
                         lambda: f"{self.table()}_from({self.dice.randrange(6)})",
                         *[lambda: f"({self.derived()})"] * 3)

    def join(self, left, right):
        column = self.pick("a", "a", "a", "b", "k", "n")
        equal = f"{left}.{column} = {right}.{column}"
        on = self.pick(equal, equal, f"{equal} AND {left}.b = {right}.b", f"{equal} AND {left}.x <= {right}.x",
                       lambda: f"{equal} AND {self.conditions.simple(self.pick(left, right))}")
        nearest = (f"LATERAL (SELECT {COLUMNS} FROM {self.table()} "
                   f"WHERE {column} {self.pick('=', '>', '<=')} {left}.{column} ORDER BY {COLUMNS} LIMIT 2) {right}")
        return self.pick(
            *[lambda: f"{self.pick(*JOINS)} {self.relation()} {right} ON {on}"] * 8,
            lambda: f"{self.pick('JOIN', 'LEFT JOIN')} {self.relation()} {right} "
                    f"ON {self.pick(f'{left}.a < {right}.a AND {left}.n = 3', f'{equal} OR {left}.k = {right}.k')}",
            lambda: f"{self.pick('JOIN', 'LEFT JOIN')} {nearest} ON true")

    def source(self):
        """FROM and WHERE, and the alias of its last relation."""
        aliases = "pqr"[:self.pick(1, 1, 1, 1, 2, 2, 2, 3)]
        joins = [self.join(self.pick(*aliases[:i]), aliases[i]) for i in range(1, len(aliases))]
        restrict = self.conditions.any if len(aliases) < 3 else self.conditions.simple
        where = [self.dice.maybe(lambda: restrict("p"), 0.7),
                 self.dice.maybe(lambda: self.conditions.simple(aliases[-1]), 0.15)]
        return (f"FROM {self.relation()} p {' '.join(joins)} WHERE {' AND '.join(filter(None, where)) or 'true'}",
                aliases[-1])

    def aggregates(self, q):
        return self.dice.some(
            2, "count(*)", f"count({q}.n)", "sum(p.n)", f"avg({q}.n)", f"sum({q}.x)", "avg(p.x)", "min(p.s)",
            f"max({q}.x)", "min(p.k)", f"count(DISTINCT {q}.b)", "sum(DISTINCT p.n)", "bool_and(p.n > 1)",
            "stddev(p.n)", "bit_or(p.k)", "array_agg(p.a ORDER BY p.a)::text", f"string_agg({q}.s, ',' ORDER BY {q}.s)",
            f"sum(p.n * {q}.x) + count(*)", "percentile_disc(0.5) WITHIN GROUP (ORDER BY p.n)",
            lambda: f"count(*) FILTER (WHERE {self.conditions.simple(q)})")

    def windows(self, q):
        over = f"{self.dice.maybe(f'PARTITION BY {self.grouping(q)}')} ORDER BY {self.pick('p.a', 'p.b', 'p.n DESC')}"
        return self.dice.some(2, f"rank() OVER ({over})", f"dense_rank() OVER ({over})", f"sum({q}.x) OVER ({over})",
                              f"count(*) OVER ({over} GROUPS BETWEEN 1 PRECEDING AND CURRENT ROW)", "max(p.k) OVER ()")

    def grouping(self, q):
        return self.pick("p.a", f"{q}.a", "p.b", f"{q}.n", "p.n % 2", "upper(p.s)")

    def ordering(self, columns):
        order = ", ".join(f"{number} {self.pick(*DIRECTIONS)}" for number in range(1, columns + 1))
        return f"ORDER BY {order} {self.pick(*LIMITS)}"

    def projection(self):
        source, q = self.source()
        scalar = f"(SELECT max(i.n) FROM {self.table()} i WHERE i.a = p.a)" if q == "p" else f"{q}.k"
        columns = self.pick("*", "*", "p::text", f"p.n + 1, {q}.a", "1", f"DISTINCT {q}.b", f"p.a, {scalar}",
                            "p.a, generate_series(1, p.n % 3)", lambda: f"p.a, {q}.b, {self.windows(q)}")
        return Statement(f"SELECT {columns} {source}")

    def sorted(self):
        source, q = self.source()
        columns = f"{self.dice.maybe('DISTINCT', 0.2)} {self.grouping(q)}, p.a, {q}.s"
        return Statement(f"SELECT {columns} {source} {self.ordering(3)}", ordered=True)

    def summary(self):
        source, q = self.source()
        return Statement(f"SELECT {self.aggregates(q)} {source} {self.dice.maybe('HAVING count(*) > 3', 0.1)}")

    def groups(self):
        source, q = self.source()
        group = self.grouping(q)
        by = self.pick("1", "1", "1", "1, p.b", f"ROLLUP ({group})", f"GROUPING SETS ({group}, p.k % 3, ())")
        having = self.pick("", "", "HAVING count(*) > 1", f"HAVING sum({q}.n) < 20")
        return Statement(f"SELECT {group}, {self.aggregates(q)} {source} GROUP BY {by} {having} {self.ordering(3)}",
                         ordered=True)

    def set_operation(self):
        column = self.pick("a", "b", "n")
        sides = [f"SELECT p.{column} {self.source()[0]}" for _ in range(2)]
        return Statement(f"{f' {self.pick(*SET_OPERATIONS)} '.join(sides)} {self.ordering(1)}", ordered=True)

    def common_table(self):
        use = self.pick(lambda: f"SELECT * FROM w WHERE {self.conditions.any('w')}",
                        lambda: f"SELECT count(*), sum(q.n) FROM w {self.join('w', 'q')}",
                        "SELECT w.a, again.n FROM w JOIN w again USING (b)")
        materialized = self.pick("", "MATERIALIZED", "NOT MATERIALIZED")
        return Statement(f"WITH w AS {materialized} ({self.derived()}) {use}")

    def recursion(self):
        return Statement(f"WITH RECURSIVE w AS ({self.filtered('a, n')} UNION "
                         f"SELECT i.a, i.n FROM w JOIN {self.table()} i ON i.n = w.n + 3) TABLE w")

    def look_up(self):
        where = self.pick(lambda: self.conditions.on_key("p"), f"p.k = {self.schema.unique_value()}",
                          f"p.a = {self.conditions.literal('a')}")
        joined = self.dice.maybe(f"{self.pick('JOIN', 'LEFT JOIN', 'FULL JOIN')} {self.table()} q USING (a)", 0.3)
        return Statement(f"SELECT {self.pick('*', 'count(*)')} FROM {self.table()} p {joined} WHERE {where}")

    def locking(self):
        joined = self.dice.maybe(f"JOIN {self.table()} q ON q.a = p.a", 0.3)
        lock = self.pick("UPDATE", "SHARE OF p", "NO KEY UPDATE NOWAIT", "KEY SHARE SKIP LOCKED")
        return Statement(f"SELECT * FROM {self.table()} p {joined} WHERE {self.conditions.any('p')} FOR {lock}")

    def any(self):
        return self.pick(*[self.projection, self.sorted, self.summary, self.groups, self.look_up] * 3,
                         self.set_operation, self.set_operation, self.common_table, self.recursion, self.locking)
