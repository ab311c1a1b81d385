"""Conditions on the row of an alias. None can fail, since where they are computed is not defined."""
import contextlib

COMPARISONS = ["=", "=", "=", "<", "<=", ">", ">=", "<>", "IS DISTINCT FROM", "IS NOT DISTINCT FROM"]


class Conditions:
    def __init__(self, schema):
        self.schema = schema
        self.dice = schema.dice
        self.pick = schema.dice.pick
        self._has_parameters = False

    @contextlib.contextmanager
    def with_parameters(self):
        """Meanwhile, $1 may stand for a value of a, and $2 for one of b."""
        self._has_parameters = True
        yield
        self._has_parameters = False

    def literal(self, column):
        if self._has_parameters and self.dice.chance(0.7):
            return {"a": "$1", "b": "$2"}[column]
        return self.schema.literal(column)

    def constant(self, column):
        others = self.schema.types[column].others
        if others and self.dice.chance(0.3):
            return self.pick(*others).format(self.schema.text(column))
        literal = self.literal(column)
        return self.pick(*[literal] * 12, f"(SELECT {literal})", f"coalesce(NULL, {literal})", "NULL")

    def on_key(self, alias):
        column = self.pick("a", "a", "b")
        key, operator = f"{alias}.{column}", self.pick(*COMPARISONS)

        def constants(count):
            return [self.constant(column) for _ in range(count)]

        return self.pick(
            lambda: f"{key} {operator} {self.constant(column)}",
            lambda: f"{key} {operator} {self.constant(column)}",
            lambda: f"{self.constant(column)} {operator} {key}",
            lambda: f"{key} {self.pick('BETWEEN', 'BETWEEN SYMMETRIC', 'NOT BETWEEN')} {' AND '.join(constants(2))}",
            lambda: f"{key} {self.pick('IN', 'IN', 'NOT IN')} ({', '.join(constants(3))})",
            lambda: f"{key} {self.pick('=', '<', '>=', '<>')} {self.pick('ANY', 'ALL')} "
                    f"(ARRAY[{self.literal(column)}, {self.pick(self.literal(column), 'NULL')}])",
            lambda: f"({alias}.a, {alias}.b) {operator} ({self.literal('a')}, {self.literal('b')})",
            lambda: f"{alias}.a = {self.literal('a')} AND {alias}.b {operator} {self.constant('b')}")

    def off_key(self, alias):
        operator, n = self.pick(*COMPARISONS), self.dice.randrange(10)
        return self.pick(
            f"{alias}.n {operator} {n}", f"{alias}.k {operator} {self.schema.unique_value()}", f"{alias}.s LIKE 'a%'",
            f"{alias}.k IN ({', '.join(str(self.schema.unique_value()) for _ in range(6))})",
            f"{alias}.n IS NULL", f"{alias}.b IS NOT NULL", f"{alias}.a::text > '3'", f"lower({alias}.s) = 'b0'",
            f"CASE WHEN {alias}.n > {n} THEN {alias}.x ELSE 9 END > 6", f"({alias}.n {operator} {n}) IS NOT TRUE",
            f"CASE {alias}.n WHEN {n} THEN true END", f"greatest({alias}.n, {alias}.x) {operator} {n}",
            f"nullif({alias}.n, {n}) IS NULL", f"{alias}.s COLLATE \"C\" < 'b'", f"ARRAY[{alias}.n, 3] @> '{{{n}}}'")

    def simple(self, alias):
        return self.on_key(alias) if self.dice.chance(0.65) else self.off_key(alias)

    def with_subquery(self, alias):
        source = f"FROM {self.schema.table().name} i WHERE {self.simple('i')}"
        column = self.pick("a", "a", "b", "n", "k")
        return self.pick(f"{alias}.{column} {self.pick('IN', 'NOT IN', '> ALL', '< ANY')} (SELECT i.{column} {source})",
                         f"({alias}.a, {alias}.b) IN (SELECT i.a, i.b {source})",
                         f"{self.pick('', 'NOT')} EXISTS (SELECT {source} AND i.{column} = {alias}.{column})",
                         f"EXISTS (SELECT {source})",
                         f"{alias}.a >= (SELECT i.a {source} ORDER BY 1 LIMIT 1)",
                         f"{alias}.n = ANY (ARRAY(SELECT i.n {source}))",
                         f"{alias}.n > (SELECT count(*) {source} AND i.{column} = {alias}.{column})")

    def any(self, alias):
        def simple():
            return self.simple(alias)

        return self.pick(*[simple] * 5, lambda: f"{simple()} AND {simple()}", lambda: f"({simple()} OR {simple()})",
                         lambda: f"NOT ({simple()} OR {simple()})", lambda: self.with_subquery(alias),
                         lambda: f"({simple()} {self.pick('AND', 'OR')} {self.with_subquery(alias)})")
