"""Foreign keys hold between tables at different nodes, and a bulk load checks them in batches."""
import pytest


@pytest.fixture
def shelf(oracle):
    oracle.run("CREATE TABLE shelf (room text, id bigint, PRIMARY KEY (room, id))")
    oracle.run("INSERT INTO shelf SELECT 'r' || g % 3, g FROM generate_series(0, 59) g")
    oracle.run("CREATE TABLE book (id int PRIMARY KEY, shelf int DEFAULT 0, room varchar(5) DEFAULT 'r0')", site=2)
    oracle.run("INSERT INTO book SELECT g * 100, g, 'r' || g % 3 FROM generate_series(0, 59) g")
    oracle.spread("shelf", "book")
    return oracle


def refer(oracle, options="", table="book"):
    oracle.run(f"ALTER TABLE {table} ADD CONSTRAINT stands "
               f"FOREIGN KEY (shelf, room) REFERENCES shelf (id, room) {options}")


def load(table="book", odd_one="g % 60"):
    return (f"INSERT INTO {table} SELECT g * 19 % 59 * 100 + g / 59 + 1, "
            f"CASE g WHEN 250 THEN {odd_one} ELSE g % 60 END, 'r' || g % 3 FROM generate_series(1, 300) g")


def queries_run_by(connection, sql):
    plans = []
    connection.add_notice_handler(plans.append)
    connection.execute("LOAD 'auto_explain'; SET auto_explain.log_level = notice; "
                       "SET auto_explain.log_nested_statements = on; SET auto_explain.log_min_duration = 0")
    connection.execute(sql)
    connection.remove_notice_handler(plans.append)
    return len(plans)


def test_every_action(shelf):
    for turn, action in enumerate(["NO ACTION", "RESTRICT", "CASCADE", "SET NULL", "SET DEFAULT"]):
        site = turn % 3 + 1
        refer(shelf, f"ON DELETE {action} ON UPDATE {action}")
        for change in ["DELETE FROM shelf WHERE id % 7 = 1", "UPDATE shelf SET room = 'a', id = -id WHERE id % 7 = 1"]:
            shelf.run("BEGIN", site=site)
            if shelf.compare(change, site=site).constraint is None:
                assert turn > 1 and shelf.run("SELECT * FROM book", site=site)
            shelf.run("ROLLBACK", site=site)
        shelf.run("ALTER TABLE book DROP CONSTRAINT stands")


@pytest.mark.parametrize("options", ["", "MATCH FULL INITIALLY DEFERRED"])
def test_a_load_is_checked_in_batches(shelf, options):
    refer(shelf, options)
    shelf.run("CREATE TABLE whole (LIKE book)", site=3)
    refer(shelf, options, "whole")
    for site, table in (1, "book"), (3, "whole"):
        outcome = shelf.compare(load(table, odd_one="60"), site=site)
        assert (outcome.sqlstate, outcome.constraint) == ("23503", "stands")
        shelf.run("BEGIN", site=site)
        shelf.compare(load(table, odd_one="NULL") + "; SET CONSTRAINTS ALL IMMEDIATE", site=site)
        shelf.run("ROLLBACK", site=site)
        assert queries_run_by(shelf.connection(site), load(table)) < 5


def test_a_load_locks_its_parents_and_heeds_its_snapshot(shelf):
    refer(shelf, "DEFERRABLE")
    shelf.run("BEGIN ISOLATION LEVEL REPEATABLE READ; SET CONSTRAINTS ALL DEFERRED", site=2)
    shelf.run(load(), site=2)
    shelf.run("SAVEPOINT s; SET CONSTRAINTS ALL IMMEDIATE; ROLLBACK TO s; SET CONSTRAINTS ALL IMMEDIATE", site=2)
    shelf.run("INSERT INTO shelf VALUES ('r1', 61)")
    assert shelf.run("SELECT id FROM shelf FOR UPDATE SKIP LOCKED") == [(61,)]
    assert shelf.fails("INSERT INTO book SELECT -g, 61, 'r1' FROM generate_series(1, 9) g", site=2) == "23503"
    shelf.run("ROLLBACK", site=2)


def test_a_load_may_refer_to_itself_and_to_partitions(oracle):
    oracle.run("""CREATE TABLE part (id int PRIMARY KEY, of int REFERENCES part) PARTITION BY HASH (id);
                  CREATE TABLE part0 PARTITION OF part FOR VALUES WITH (MODULUS 2, REMAINDER 0);
                  CREATE TABLE part1 PARTITION OF part FOR VALUES WITH (MODULUS 2, REMAINDER 1);
                  INSERT INTO part SELECT g * 10 FROM generate_series(1, 90) g""")
    oracle.spread("part0", "part1")
    pairs = "INSERT INTO part SELECT g * 10 + 1, {} - g * 10 FROM generate_series(1, 90) g"
    assert oracle.fails(pairs.format(921), site=2) == "23503"
    oracle.run(pairs.format(911), site=2)
    assert oracle.fails("DELETE FROM part WHERE id = 11", site=3) == "23503"
