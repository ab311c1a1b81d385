"""Writes. The target has the alias p, and no row of it is matched by two rows of a source."""
from .schema import COLUMNS
from .statement import Statement


class Writes:
    def __init__(self, queries):
        self.queries = queries
        self.conditions = queries.conditions
        self.schema = queries.schema
        self.dice = queries.dice
        self.pick = queries.pick

    def target(self, table):
        return table.name + self.dice.maybe("_view", 0.1)

    def where(self):
        return "WHERE " + self.pick(f"p.a = {self.conditions.literal('a')}", lambda: self.conditions.any("p"))

    def other(self):
        """A source q with one row for each value of a."""
        return f"(SELECT DISTINCT ON (a) {COLUMNS} FROM {self.queries.relation()} d ORDER BY {COLUMNS}) q"

    def on_conflict(self, table):
        arbiters = [arbiter for arbiter in (table.key and f"({table.key})", table.unique) if arbiter]
        # PostgreSQL refuses a deferrable arbiter, though not always if another is in conflict.
        on_any = "" if table.defers else "ON CONFLICT DO NOTHING"
        if not arbiters:
            return on_any
        change = self.pick("n = p.n + 1", "x = p.x + excluded.x, s = excluded.s", "k = excluded.k", "a = excluded.a")
        action = self.pick("NOTHING", f"UPDATE SET {change}", f"UPDATE SET {change} WHERE p.n > excluded.n")
        return self.pick(on_any, *[f"ON CONFLICT {self.pick(*arbiters)} DO {action}"] * 2)

    def insert(self, table):
        rows = self.pick(lambda: self.schema.rows(self.pick(1, 1, 2, 6)), lambda: self.schema.rows(1),
                         lambda: f"{self.queries.filtered()} ORDER BY {COLUMNS} LIMIT 3")
        return f"INSERT INTO {self.target(table)} AS p ({COLUMNS}) {rows} {self.dice.maybe(self.on_conflict(table))}"

    def update(self, table):
        # A unique column only ever gets a constant, or else the outcome would depend on the order of the rows.
        n = self.dice.randrange(10) if table.unique else self.pick("(p.n + 1) % 10", "p.n + 1", "NULL")
        change = self.pick(f"n = {n}", f"n = {n}, s = upper(p.s)", "x = p.x + 1, s = DEFAULT", "a = p.a",
                           f"x = (SELECT count(*) FROM {table.name} i WHERE i.b = p.b)")
        if table.defers and self.dice.chance(0.5):
            change = self.pick("k = 400 - p.k", "k = p.k + 1")
        return f"UPDATE {self.target(table)} p SET {change} {self.where()}"

    def update_key(self, table):
        change = self.pick(f"a = {self.conditions.literal('a')}", f"k = {self.schema.unique_value()}",
                           f"(b, x) = (SELECT {self.conditions.literal('b')}, p.x + 1)")
        one = f"(SELECT a FROM {table.name} WHERE a >= {self.conditions.literal('a')} ORDER BY a LIMIT 1)"
        where = self.pick(f"WHERE p.a = {one}", f"WHERE p.a = {self.conditions.literal('a')}",
                          lambda: f"{self.where()} AND p.n = {self.dice.randrange(10)}")
        return f"UPDATE {self.target(table)} p SET {change} {where}"

    def update_from(self, table):
        return f"UPDATE {self.target(table)} p SET x = q.n, s = q.s FROM {self.other()} {self.where()} AND q.a = p.a"

    def delete(self, table):
        n = self.dice.randrange(10)
        return f"DELETE FROM {self.target(table)} p " + self.pick(
            lambda: f"{self.where()} AND p.n = {n}", f"WHERE p.a = {self.conditions.literal('a')}",
            lambda: f"USING {self.other()} {self.where()} AND q.a = p.a AND q.n = {n}")

    def merge(self):
        # Rows are inserted with no k, which a row that is yet to be deleted might hold. Nor may they hold a key.
        table = self.schema.table()
        clauses = [self.dice.maybe("WHEN MATCHED AND q.n = 9 THEN DELETE"),
                   f"WHEN MATCHED AND {self.conditions.simple('p')} THEN UPDATE SET x = p.x + 1, s = q.s"]
        if table.key != "b" and "NULLS" not in (table.constraint or ""):
            clauses.append(self.dice.maybe("WHEN NOT MATCHED AND q.n < 3 THEN INSERT (a, b, n) VALUES (q.a, q.b, q.n)"))
        return f"MERGE INTO {table.name} p USING {self.other()} ON p.a = q.a {' '.join(clauses)}"

    def change(self):
        kind = self.dice.choice([self.insert, self.update, self.update_key, self.delete] * 2 + [self.update_from])
        table = self.schema.table()
        sql = kind(table)
        return self.pick(
            sql, sql, f"{sql} RETURNING p.*", f"{sql} RETURNING p.a, p.n * 2",
            f"WITH w AS ({sql} RETURNING p.n) SELECT sum(n), (SELECT count(*) FROM {table.name}) FROM w",
            f"WITH w AS ({sql} RETURNING p.n) INSERT INTO journal SELECT 'w', 'CTE', n FROM w WHERE n < 3")

    def any(self):
        if self.dice.chance(0.1):
            return Statement(f"INSERT INTO {self.schema.table().name} ({COLUMNS}) {self.schema.rows(1)}")
        return Statement(self.merge() if self.dice.chance(0.1) else self.change(), many_rows=True)
