"""Triggers, rules, views, temporary tables and inheritance work on split tables as on one server."""
import pytest


@pytest.fixture
def stock(oracle):
    oracle.run("""CREATE TABLE stock (id int PRIMARY KEY, n int NOT NULL);
                  INSERT INTO stock SELECT g * 10, g FROM generate_series(1, 90) g;
                  CREATE TABLE log (what text)""")
    oracle.spread("stock")
    return oracle


def writes_to(target):
    return [f"INSERT INTO {target} VALUES (5, 1), (455, 2), (905, 3) RETURNING *",
            f"UPDATE {target} SET id = 913 - id, n = n + 1 WHERE id % 150 = 5 RETURNING *",
            f"DELETE FROM {target} WHERE id % 200 = 0 RETURNING *"]


MERGE = """MERGE INTO stock USING generate_series(30, 900, 95) g ON id = g WHEN MATCHED AND n > 50 THEN DELETE
           WHEN MATCHED THEN UPDATE SET id = 899 - id WHEN NOT MATCHED THEN INSERT VALUES (g, 0)"""
UPSERT = "INSERT INTO stock SELECT g, 7 FROM generate_series(10, 900, 85) g ON CONFLICT (id) DO UPDATE SET n = 8"
CHAIN = """WITH gone AS (DELETE FROM stock WHERE id % 310 = 0 RETURNING *),
                unread AS (INSERT INTO stock VALUES (2, 2), (902, 2))
           INSERT INTO stock SELECT 907 - id, n FROM gone"""


def run_in_turn(oracle, statements):
    for turn, sql in enumerate(statements):
        oracle.run(sql, site=turn % 3 + 1)
    return [oracle.run(f"SELECT * FROM {table}", site=2) for table in ("stock", "log")][1]


def test_triggers_of_every_kind(stock):
    stock.run("""
        CREATE FUNCTION of_row() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN
          INSERT INTO log VALUES (concat_ws(' ', TG_WHEN, TG_LEVEL, TG_OP, OLD, NEW));
          RETURN CASE WHEN OLD.id IS DISTINCT FROM 400 THEN COALESCE(NEW, OLD) END; END $$;
        CREATE FUNCTION of_set() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN
          INSERT INTO log SELECT concat_ws(' ', TG_NAME, changed, stock) FROM changed LEFT JOIN stock USING (id);
          RETURN NULL; END $$;
        CREATE TRIGGER a BEFORE UPDATE OR DELETE ON stock FOR EACH ROW EXECUTE FUNCTION of_row();
        CREATE TRIGGER b AFTER INSERT OR UPDATE OF id ON stock FOR EACH ROW WHEN (NEW.n > 0) EXECUTE FUNCTION of_row();
        CREATE TRIGGER c BEFORE INSERT OR UPDATE OR DELETE OR TRUNCATE ON stock EXECUTE FUNCTION of_row();
        CREATE TRIGGER d AFTER INSERT ON stock REFERENCING NEW TABLE changed EXECUTE FUNCTION of_set();
        CREATE TRIGGER e AFTER UPDATE ON stock REFERENCING OLD TABLE changed EXECUTE FUNCTION of_set();
        CREATE TRIGGER f AFTER DELETE ON stock REFERENCING OLD TABLE changed EXECUTE FUNCTION of_set()""")
    assert len(run_in_turn(stock, [*writes_to("stock"), MERGE, UPSERT, CHAIN, "TRUNCATE stock"])) > 80


def test_rules_and_views(stock):
    stock.run("""
        CREATE VIEW small AS SELECT * FROM stock WHERE n < 85 WITH CHECK OPTION;
        CREATE VIEW mirror AS SELECT -id AS id, n FROM stock;
        CREATE FUNCTION reflect() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN
          DELETE FROM stock WHERE id = -OLD.id;
          INSERT INTO stock SELECT -NEW.id, NEW.n WHERE TG_OP <> 'DELETE';
          RETURN COALESCE(NEW, OLD); END $$;
        CREATE TRIGGER reflect INSTEAD OF INSERT OR UPDATE OR DELETE ON mirror FOR EACH ROW EXECUTE FUNCTION reflect();
        CREATE RULE noted AS ON UPDATE TO stock DO ALSO INSERT INTO log VALUES (OLD.id || '>' || NEW.id);
        CREATE MATERIALIZED VIEW sums AS SELECT id / 100 AS hundred, sum(n) FROM stock GROUP BY 1;
        CREATE UNIQUE INDEX ON sums (hundred)""")
    assert stock.fails("UPDATE small SET n = 85 WHERE id = 450", site=3) == "44000"
    keep = "CREATE RULE kept AS ON DELETE TO stock DO INSTEAD UPDATE stock SET n = 0 WHERE id = OLD.id"
    assert run_in_turn(stock, [*writes_to("small"), *writes_to("mirror"), keep,
                               "DELETE FROM small WHERE id % 70 = 0", "REFRESH MATERIALIZED VIEW CONCURRENTLY sums"])
    stock.everywhere("SELECT * FROM sums LEFT JOIN stock ON id = hundred * 100 + 10")


def test_temporary_tables(stock):
    for sql in ["CREATE TEMP TABLE wanted (id int NOT NULL, n int)",
                "INSERT INTO wanted SELECT id, -n FROM stock WHERE id % 40 = 0",
                "UPDATE stock SET n = wanted.n FROM wanted WHERE wanted.id = stock.id + 10",
                "DELETE FROM wanted USING stock WHERE stock.id = wanted.id AND stock.n > 60",
                "CREATE FUNCTION held(wanted) RETURNS int LANGUAGE sql AS 'SELECT n FROM stock WHERE id = $1.id - 10'",
                "SELECT held(wanted), * FROM wanted JOIN stock USING (id)", "DROP FUNCTION held",
                "CREATE TABLE lasting (LIKE wanted)", "INSERT INTO lasting TABLE wanted"]:
        stock.run(sql, site=2)
    assert len(stock.everywhere("SELECT * FROM lasting")) == 15
    assert stock.fails("INSERT INTO lasting VALUES (NULL)", site=3) == "23502"


def test_inheritance(stock):
    stock.run("""CREATE TABLE heir (note text, n int NOT NULL, id int PRIMARY KEY); ALTER TABLE heir INHERIT stock;
                 INSERT INTO heir SELECT 'heir', g, g * 15 FROM generate_series(1, 60) g""", site=3)
    stock.spread("heir")
    run_in_turn(stock, [*writes_to("stock"), MERGE, CHAIN, "UPDATE ONLY stock SET n = 0 WHERE id > 700",
                        "SELECT tableoid::regclass::text, * FROM stock ORDER BY id, 1 LIMIT 50 FOR UPDATE",
                        """DO $$ DECLARE c CURSOR FOR SELECT * FROM stock WHERE id % 90 = 0 FOR UPDATE; BEGIN
                           FOR each IN c LOOP UPDATE stock SET n = -n WHERE CURRENT OF c; END LOOP; END $$"""])
    stock.everywhere("SELECT * FROM heir")


def test_rows_without_a_key_keep_their_order_through_a_split(oracle):
    oracle.run("CREATE TABLE lines AS SELECT generate_series(1, 90) AS line", site=2)
    oracle.spread("lines")
    oracle.everywhere("SELECT * FROM lines", ordered=True)
