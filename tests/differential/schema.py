"""A round's tables, and values for them.

Every table has the same columns: a and b, which keys are made of; k, which may be unique; and n, x and s.
"""
import dataclasses

from .key_types import DISTINCT_KEYS, KEY_TYPES, USER_TYPES, word

COLUMNS = "a, b, k, n, x, s"
ROWS = 50
ROLE = "pg_read_all_data"  # Any that every server has, and that row security applies to.
ACTIONS = ["NO ACTION", "RESTRICT", "CASCADE", "CASCADE", "CASCADE", "SET NULL"]
INDEXES = ["(a)", "(b, a)", "(n DESC)", "(lower(s))", "(a) WHERE n > 4", "USING hash (b)", "(n) INCLUDE (x)",
           "USING brin (x)"]
UNIQUE_INDEXES = ["(k)", "(k)", "(k, n)", "(k) WHERE n > 2", "((k / 2))"]
CONSTRAINTS = ["UNIQUE NULLS NOT DISTINCT (k, b)", "EXCLUDE USING gist (int4range(k, k + 2) WITH &&) WHERE (k >= 0)",
               "UNIQUE (k) DEFERRABLE", "UNIQUE (k) INITIALLY DEFERRED", "EXCLUDE (k WITH =) INITIALLY DEFERRED"]
TRIGGER_FUNCTIONS = """
    CREATE TABLE journal (source name, event text, n bigint);
    CREATE FUNCTION adjust() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN
        IF NEW.n = 7 THEN RETURN NULL; END IF;
        NEW.x = NEW.x + 0.5;
        RETURN NEW; END $$;
    CREATE FUNCTION note_row() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN
        INSERT INTO journal VALUES (TG_TABLE_NAME, TG_OP, coalesce(NEW.n, OLD.n));
        RETURN NULL; END $$;
    CREATE FUNCTION note_statement() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN
        INSERT INTO journal SELECT TG_TABLE_NAME, TG_OP, sum(n) FROM changed HAVING count(*) > 0;
        RETURN NULL; END $$"""
TRIGGERS = ["BEFORE INSERT OR UPDATE ON {} FOR EACH ROW EXECUTE FUNCTION adjust()",
            "AFTER INSERT OR UPDATE OR DELETE ON {} FOR EACH ROW EXECUTE FUNCTION note_row()",
            "AFTER UPDATE OF n ON {} FOR EACH ROW WHEN (NEW.n > OLD.n) EXECUTE FUNCTION note_row()",
            "AFTER INSERT ON {} REFERENCING NEW TABLE AS changed EXECUTE FUNCTION note_statement()",
            "AFTER DELETE ON {} REFERENCING OLD TABLE AS changed EXECUTE FUNCTION note_statement()"]
POLICIES = ["n IS NULL OR n > current_setting('app.floor')::int", "k % 3 IS DISTINCT FROM 1",
            "a NOT IN (SELECT a FROM hidden)"]


@dataclasses.dataclass
class Table:
    name: str
    key: str | None
    partitioning: str | None = None
    unique: str | None = None  # A target for ON CONFLICT.
    constraint: str | None = None  # Another one on k.
    parent: "Table | None" = None  # Whose key the columns of the same names refer to.

    @property
    def defers(self):
        return "DEFERR" in (self.constraint or "")


class Schema:
    def __init__(self, dice, seed):
        self.dice = dice
        self.types = {"a": KEY_TYPES[seed % len(KEY_TYPES)], "b": dice.choice(KEY_TYPES)}
        self.tables = [Table("t", dice.pick("a", "a", "a, b")), Table("u", dice.pick("a", "a, b", "b, a")),
                       Table("v", dice.pick("b", "b, a", None, None))]
        for position, table in enumerate(self.tables):
            if dice.chance(0.2):
                table.partitioning = "HASH" if self.leading_type(table).hashes_alike and dice.chance(0.5) else "RANGE"
            elif dice.chance(0.3):
                table.unique = dice.choice(UNIQUE_INDEXES)
            elif dice.chance(0.4):
                table.constraint = dice.choice(CONSTRAINTS)
            if position > 0 and self.tables[0].key == "a" and dice.chance(0.4):
                table.parent = self.tables[0]

    @staticmethod
    def leading_column(table):
        return (table.key or "a")[0]

    def leading_type(self, table):
        return self.types[self.leading_column(table)]

    def table(self):
        return self.dice.choice(self.tables)

    def text(self, column):
        return self.types[column].text(self.dice.randrange(DISTINCT_KEYS if column == "a" else DISTINCT_KEYS // 2))

    def literal(self, column):
        return f"'{self.text(column)}'::{self.types[column].cast}"

    def unique_value(self):
        return self.dice.pick("NULL::int", *[self.dice.randrange(400)] * 9)

    def row(self):
        n = self.dice.randrange(10)
        text = self.dice.pick("NULL", f"'{word(n)}'")
        return (f"({self.literal('a')}, {self.literal('b')}, {self.unique_value()}, {n or 'NULL::int'}, "
                f"{n * 1.25}::numeric(12, 2), {text})")

    def rows(self, count):
        return f"VALUES {', '.join(self.row() for _ in range(count))}"

    def fill(self, table):
        has_parent = f"WHERE a IN (SELECT a FROM {table.parent.name})" if table.parent else ""
        return (f"INSERT INTO {table.name} ({COLUMNS}) SELECT * FROM ({self.rows(ROWS)}) r ({COLUMNS}) {has_parent} "
                f"ORDER BY {COLUMNS} ON CONFLICT DO NOTHING")

    def index(self, table):
        return f"ON {table.name} {self.dice.choice(INDEXES)}"

    def create_partitions(self, table):
        if table.partitioning == "HASH":
            bounds = [f"FOR VALUES WITH (MODULUS 2, REMAINDER {remainder})" for remainder in range(2)]
        else:
            bounds = [f"FOR VALUES FROM (MINVALUE) TO ({self.literal(self.leading_column(table))})", "DEFAULT"]
        for number, bound in enumerate(bounds):
            yield f"CREATE TABLE {table.name}{number} PARTITION OF {table.name} {bound}"

    def create_table(self, table):
        dice, name = self.dice, table.name
        parts = [dice.maybe("gone text,", 0.3) + f"a {self.types['a'].name}", f"b {self.types['b'].name}", "k int",
                 f"n int {dice.maybe('CHECK (n < 14)', 0.3)}", "x numeric(12, 2)", "s text DEFAULT 'new'",
                 dice.maybe("g int GENERATED ALWAYS AS (n * 2) STORED", 0.2),
                 table.key and f"PRIMARY KEY ({table.key})"]
        partitioning = table.partitioning and f"PARTITION BY {table.partitioning} ({self.leading_column(table)})"
        yield f"CREATE TABLE {name} ({', '.join(filter(None, parts))}) {partitioning or ''}"
        if parts[0].startswith("gone"):
            yield f"ALTER TABLE {name} DROP gone"
        if table.partitioning:
            yield from self.create_partitions(table)
        if table.unique:
            yield f"CREATE UNIQUE INDEX ON {name} {table.unique}"
        if table.constraint and not table.defers:
            yield f"ALTER TABLE {name} ADD {table.constraint}"
        yield self.fill(table)
        if table.defers:
            yield f"UPDATE {name} SET k = NULL WHERE k IN (SELECT k FROM {name} GROUP BY k HAVING count(*) > 1)"
            yield f"ALTER TABLE {name} ADD {table.constraint}"
        if table.parent:
            yield (f"ALTER TABLE {name} ADD FOREIGN KEY (a) REFERENCES {table.parent.name} "
                   f"ON DELETE {dice.choice(ACTIONS)} ON UPDATE {dice.choice(ACTIONS)} "
                   f"{dice.maybe('DEFERRABLE INITIALLY DEFERRED', 0.3)}")
        for _ in range(dice.randrange(3)):
            yield f"CREATE INDEX {self.index(table)}"
        for number, trigger in enumerate(dice.sample(TRIGGERS, dice.pick(0, 0, 0, 1, 2))):
            yield f"CREATE TRIGGER trigger{number} {trigger.format(name)}"
        if not table.key and not table.partitioning and dice.chance(0.3):
            yield f"CREATE TABLE heir (own int) INHERITS ({name})"
            yield self.fill(Table("heir", None))
        yield (f"CREATE POLICY own ON {name} USING ({dice.choice(POLICIES)}); "
               f"ALTER TABLE {name} ENABLE ROW LEVEL SECURITY")
        yield (f"CREATE VIEW {name}_view {dice.maybe('WITH (security_barrier)', 0.3)} AS "
               f"SELECT {COLUMNS} FROM {name} WHERE n IS DISTINCT FROM 5 {dice.maybe('WITH CHECK OPTION')}")
        yield (f"CREATE FUNCTION {name}_from(int) RETURNS SETOF {name} LANGUAGE sql {dice.pick('STABLE', 'VOLATILE')} "
               f"AS 'SELECT * FROM {name} WHERE n >= $1'")

    def create(self):
        yield USER_TYPES
        yield TRIGGER_FUNCTIONS
        yield f"CREATE TABLE hidden AS SELECT a FROM ({self.rows(25)}) r (a)"
        for table in self.tables:
            yield from self.create_table(table)
        yield f"GRANT ALL ON t, u, v, t_view, u_view, v_view, journal TO {ROLE}"
