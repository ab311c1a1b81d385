"""A row stays the same row to a waiting writer, a cursor and a version check, whichever node it is at."""
import concurrent.futures

import psycopg
import pytest

from support import rows, value, wait_until

KEYS = (10, 450, 900)


@pytest.fixture
def stock(oracle):
    oracle.run("CREATE TABLE stock (id int PRIMARY KEY, name int NOT NULL, n int NOT NULL)")
    oracle.run("INSERT INTO stock SELECT g * 10, g * 10, 0 FROM generate_series(1, 90) g")
    oracle.spread("stock")
    return oracle


def race(oracle, first, second, site):
    """Compares `second`, when it has to wait for the transaction `first`."""
    watchers = [oracle.cluster.connect(each) for each in oracle.cluster.sites]
    waits = "SELECT count(*) FROM pg_stat_activity WHERE wait_event = 'transactionid' AND datname = %s"
    holders = oracle.sessions(site % 3 + 1)
    for holder in holders:
        holder.execute(f"BEGIN; {first}")
    with concurrent.futures.ThreadPoolExecutor(1) as pool:
        waiting = pool.submit(oracle.compare, second, site=site)
        for holder in holders:
            wait_until(lambda: any(value(each, waits, [holder.info.dbname]) for each in watchers), "the writer to wait")
            holder.execute("COMMIT")
        return waiting.result()


@pytest.mark.parametrize("writers", [
    ["UPDATE stock SET n = n + 1 WHERE name = {key} RETURNING *", "UPDATE stock SET n = n + 1 WHERE id = {key}",
     "SELECT * FROM stock WHERE id = {key} FOR UPDATE", "DELETE FROM stock WHERE name = {key} RETURNING *"],
    ["UPDATE stock SET n = n + 1 + 0 * random() WHERE name = {key} RETURNING *",
     "UPDATE stock SET n = n + 1 FROM (VALUES (1), (2)) twice WHERE name = {key}",
     "SELECT * FROM stock WHERE name = {key} FOR UPDATE",
     "MERGE INTO stock USING (SELECT {key} AS k) s ON name = k WHEN MATCHED THEN UPDATE SET n = n + 1",
     "DELETE FROM stock USING (SELECT {key} AS k OFFSET 0) s WHERE name = k RETURNING stock.*"],
], ids=["shipped", "general"])
def test_a_writer_follows_a_row_to_another_node(stock, writers):
    for turn, writer in enumerate(writers):
        key = 10 * (turn + 1) if turn % 2 else 900 - 10 * turn
        # Changed in place, taken to the middle, then to the far end, and changed there.
        journey = "; ".join(f"UPDATE stock SET {change} WHERE name = {key}"
                            for change in ["n = 5", f"id = {451 + turn}", f"id = {911 - key}", "n = n * 2"])
        assert race(stock, journey, writer.format(key=key), site=turn % 3 + 1).sqlstate is None
    stock.everywhere("SELECT * FROM stock")


def test_a_row_that_left_may_be_gone_or_out_of_reach(stock):
    move = "UPDATE stock SET id = 911 - id WHERE id = {}"
    gone = race(stock, move.format(10) + "; DELETE FROM stock WHERE id = 901", "UPDATE stock SET n = 1", site=1)
    assert gone.tag == "UPDATE 89"
    undone = f"SAVEPOINT s; {move.format(20)}; ROLLBACK TO s; UPDATE stock SET id = 455 WHERE id = 20"
    assert race(stock, undone, "DELETE FROM stock WHERE name = 20 RETURNING id", site=2).rows == [(455,)]
    stock.run("BEGIN ISOLATION LEVEL REPEATABLE READ", site=3)
    assert race(stock, move.format(30), "UPDATE stock SET n = 2 WHERE name = 30", site=3).sqlstate == "40001"
    stock.run("ROLLBACK", site=3)


def test_a_foreign_key_finds_that_its_parent_has_left(stock):
    stock.run("CREATE TABLE part (stock int REFERENCES stock)")
    outcome = race(stock, "UPDATE stock SET id = 905 WHERE id = 10", "INSERT INTO part VALUES (10)", site=2)
    assert outcome.sqlstate == "23503"


@pytest.mark.parametrize("locking", ["", "FOR UPDATE"])
def test_where_current_of(stock, locking):
    for site in stock.cluster.sites:
        for sql in ["BEGIN", "SET LOCAL enable_sort = off",
                    f"DECLARE c CURSOR FOR SELECT name FROM stock WHERE n >= 0 ORDER BY id {locking}"]:
            stock.run(sql, site=site)
        for step in "NEXT", "RELATIVE 40", "RELATIVE 40":
            for sql in [f"FETCH {step} c", "UPDATE stock SET n = n + 1 WHERE CURRENT OF c RETURNING *",
                        f"UPDATE stock SET id = {910 + site} - id WHERE CURRENT OF c",
                        "UPDATE stock SET n = n + 1 WHERE CURRENT OF c RETURNING *", "FETCH c",
                        "DELETE FROM stock WHERE CURRENT OF c RETURNING *", "DELETE FROM stock WHERE CURRENT OF c"]:
                stock.run(sql, site=site)
        stock.run("SELECT * FROM stock; MOVE ALL c", site=site)
        assert stock.fails("DELETE FROM stock WHERE CURRENT OF c", site=site) == "24000"
        stock.run("ROLLBACK", site=site)


def test_a_cursor_that_scrolls_names_its_row(stock):
    stock.run("BEGIN; SET LOCAL enable_sort = off; DECLARE c SCROLL CURSOR FOR SELECT * FROM stock ORDER BY id", site=2)
    for step in ["3", "PRIOR", "RELATIVE 60", "BACKWARD 30", "LAST", "FIRST", "ALL", "BACKWARD 2", "ABSOLUTE 45"]:
        stock.run(f"FETCH {step} c", site=2, ordered=True)
        if step != "ALL":
            stock.run("UPDATE stock SET n = n + 1 WHERE CURRENT OF c RETURNING *", site=2)
    stock.run("COMMIT", site=2)
    stock.run("""DO $$ DECLARE c CURSOR FOR SELECT * FROM stock; BEGIN
                 FOR each IN c LOOP UPDATE stock SET n = n + each.id WHERE CURRENT OF c; END LOOP; END $$""", site=3)
    stock.everywhere("SELECT * FROM stock")


def test_a_cursor_does_not_pass_over_a_row_that_the_mover_took(stock):
    client, mover = stock.connection(2), stock.connection(1)
    client.execute("BEGIN; DECLARE c SCROLL CURSOR FOR SELECT id FROM stock; MOVE ALL c")
    mover.execute("SELECT sd_alter_table('stock', capacity => 3)")
    mover.execute("SELECT sd_settle()")
    for _ in range(90):
        client.execute("MOVE PRIOR c; SAVEPOINT s")
        try:
            assert client.execute("DELETE FROM stock WHERE CURRENT OF c").rowcount == 1
        except psycopg.errors.SerializationFailure:
            client.execute("ROLLBACK TO s")
    client.execute("ROLLBACK")


@pytest.mark.parametrize("more", ["", "AND random() < 2"], ids=["shipped", "general"])
def test_xmin_serves_as_a_version(stock, more):
    change = f"UPDATE stock SET n = n + 1 WHERE id = %s AND xmin = %s::xid {more} RETURNING xmin"
    for site in stock.cluster.sites:
        writer, reader = stock.connection(site), stock.connection(site % 3 + 1)
        for key in (key + site for key in KEYS):
            ((place, first),) = rows(writer, "INSERT INTO stock VALUES (%s, 0, 0) RETURNING ctid, xmin", [key])
            assert value(writer, "SELECT ctid FROM stock WHERE id = %s", [key]) == place
            assert value(reader, f"SELECT xmin FROM stock WHERE id = %s {more}", [key]) == first
            second = value(writer, change, [key, first])
            assert second != first and rows(reader, change, [key, first]) == []
            gone = f"DELETE FROM stock WHERE id = %s AND xmin = %s::xid {more} RETURNING xmin"
            assert value(reader, gone, [key, second]) == second


def test_a_waiting_writer_rechecks_xmin(stock):
    for site, key in zip(stock.cluster.sites, (900, 10, 450)):
        outcome = race(stock, f"UPDATE stock SET n = 1 WHERE id = {key}",
                       f"UPDATE stock SET n = 2 WHERE id = {key} AND xmin = (SELECT xmin FROM stock WHERE id = {key})",
                       site)
        assert outcome.tag == "UPDATE 0"


def test_xmax_and_cmin(stock):
    stock.run("BEGIN; SELECT FROM stock WHERE id % 300 = 0 FOR UPDATE", site=2)
    for key in KEYS:
        stock.run(f"INSERT INTO stock VALUES ({key + 1}, 0, 0)", site=2)
    assert stock.run("SELECT id FROM stock WHERE xmax <> 0", site=3) == [(300,), (600,), (900,)]
    newest = "SELECT id FROM stock WHERE name = 0 AND cmin = cmax ORDER BY cmin::text::int DESC"
    stock.run(newest, site=2, ordered=True)
    stock.run("ROLLBACK", site=2)
