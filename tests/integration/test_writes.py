"""INSERT, UPDATE, DELETE and MERGE do what they do on one server, from any site."""
import concurrent.futures

import psycopg
import psycopg.sql
import pytest

from support import rows, value, wait_until


@pytest.fixture
def stock(oracle):
    oracle.run("CREATE TABLE stock (id int PRIMARY KEY, n int NOT NULL CHECK (n >= 0), note varchar(6), "
               "twice int GENERATED ALWAYS AS (2 * n) STORED)")
    oracle.run("INSERT INTO stock SELECT g * 10, g FROM generate_series(1, 90) g")
    oracle.spread("stock")
    return oracle


def run_from_each_site_in_turn(oracle, statements, table="stock"):
    for turn, sql in enumerate(statements):
        oracle.compare(sql, site=turn % 3 + 1)
        oracle.run(f"SELECT * FROM {table}", site=(turn + 1) % 3 + 1)
    # A row at the wrong node would show in a scan, but not in a look-up.
    oracle.everywhere(f"SELECT (SELECT count(*) FROM {table} t WHERE t.id = every.id) FROM {table} every")


def test_changes(stock):
    run_from_each_site_in_turn(stock, [
        "INSERT INTO stock VALUES (5, 1), (455, 2), (905, 3) RETURNING *",
        "UPDATE stock SET n = n + 1 WHERE id = 450 RETURNING twice",
        "UPDATE stock SET n = n * 2, note = 'even' WHERE n % 2 = 0",
        "UPDATE stock SET note = left(md5(random()::text), 0) WHERE id > 300 RETURNING id, note",
        "UPDATE stock SET id = 1001 - id RETURNING id, twice",
        "UPDATE stock s SET n = o.n FROM stock o WHERE o.id = 1002 - s.id",
        "UPDATE stock SET (n, note) = (SELECT 7, 'sub') WHERE id < 200",
        "DELETE FROM stock WHERE n = 7 RETURNING *",
        "DELETE FROM stock s USING stock o WHERE o.id = s.id + 500",
        "DELETE FROM stock WHERE ctid IN (SELECT ctid FROM stock ORDER BY id DESC LIMIT 3)",
        "INSERT INTO stock SELECT id - 700, n FROM stock WHERE id > 800",
        "WITH gone AS (DELETE FROM stock WHERE id > 900 RETURNING id, n) INSERT INTO stock SELECT -id, n FROM gone",
        """MERGE INTO stock USING generate_series(601, 700, 5) g ON id = g WHEN MATCHED AND n > 40 THEN DELETE
           WHEN MATCHED THEN UPDATE SET id = id - 1000 WHEN NOT MATCHED THEN INSERT VALUES (g, 0)""",
    ])


def test_a_failure_at_one_site_undoes_all(stock):
    for site in stock.cluster.sites:
        for sql, state in [("INSERT INTO stock VALUES (1, 1), (451, 1), (900, 1)", "23505"),
                           ("UPDATE stock SET n = 89 - n", "23514"),
                           ("UPDATE stock SET n = NULLIF(n, 90)", "23502"),
                           ("UPDATE stock SET note = repeat('x', n / 10)", "22001"),
                           ("UPDATE stock SET id = 900 WHERE id = 10", "23505")]:
            assert stock.fails(sql, site=site) == state
    stock.everywhere("SELECT * FROM stock")


def test_a_remote_error_names_its_constraint(stock):
    for site in stock.cluster.sites:
        with pytest.raises(psycopg.errors.UniqueViolation) as caught:
            stock.connection(site).execute("INSERT INTO stock VALUES (900, 1)")
        facts = caught.value.diag
        assert (facts.constraint_name, facts.table_name, facts.message_detail) == \
            ("stock_pkey", "stock", "Key (id)=(900) already exists.")


def test_on_conflict(stock):
    run_from_each_site_in_turn(stock, 3 * [
        "INSERT INTO stock SELECT g, 1 FROM generate_series(0, 900, 25) g ON CONFLICT DO NOTHING RETURNING id",
        """INSERT INTO stock SELECT g, 2 FROM generate_series(0, 990, 33) g
           ON CONFLICT (id) DO UPDATE SET n = stock.n + excluded.n WHERE stock.n < 60 RETURNING *, xmax = 0""",
        "INSERT INTO stock VALUES (888, 1), (888, 2) ON CONFLICT (id) DO UPDATE SET n = 0",
        "INSERT INTO stock VALUES (11, 1), (11, 2), (881, 1), (881, 2) ON CONFLICT DO NOTHING",
    ])


def test_triggers_fire_once_and_see_the_rows(stock):
    stock.run("CREATE TABLE audit (event text, before text, after text, total bigint)")
    stock.run("""CREATE FUNCTION note() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN
                 INSERT INTO audit VALUES (TG_WHEN || TG_OP, OLD::text, NEW::text,
                                           CASE TG_WHEN WHEN 'AFTER' THEN (SELECT sum(n) FROM stock) END);
                 NEW.note := 'seen'; RETURN COALESCE(NEW, OLD); END $$""")
    stock.run("CREATE TRIGGER early BEFORE INSERT OR UPDATE ON stock FOR EACH ROW EXECUTE FUNCTION note()")
    stock.run("CREATE CONSTRAINT TRIGGER late AFTER INSERT OR UPDATE OR DELETE ON stock INITIALLY DEFERRED "
              "FOR EACH ROW EXECUTE FUNCTION note()")
    run_from_each_site_in_turn(stock, ["INSERT INTO stock VALUES (1, 1), (451, 1), (899, 1)",
                                       "UPDATE stock SET id = 903 - id, n = 9 WHERE id IN (1, 451, 899)",
                                       "DELETE FROM stock WHERE id % 300 = 0"])
    for sql in ["BEGIN", "UPDATE stock SET n = 0 WHERE id IN (10, 890)", "ANALYZE stock",
                "SET CONSTRAINTS ALL IMMEDIATE", "ALTER TABLE stock ADD extra int",
                "UPDATE stock SET extra = 1 WHERE id IN (10, 890)", "COMMIT"]:
        stock.run(sql, site=2)
    assert len(stock.everywhere("SELECT * FROM audit")) == 23


def test_foreign_keys(stock):
    stock.run("CREATE TABLE part (id int PRIMARY KEY, of int REFERENCES stock ON DELETE CASCADE ON UPDATE CASCADE "
              "DEFERRABLE)", site=2)
    stock.run("INSERT INTO part SELECT g, 910 - g * 10 FROM generate_series(1, 80) g")
    stock.spread("part")
    run_from_each_site_in_turn(stock, [
        "INSERT INTO part VALUES (81, 15)", "UPDATE part SET of = 895 WHERE id = 3",
        "DELETE FROM stock WHERE id % 70 = 0", "UPDATE stock SET id = 1005 - id WHERE id > 800",
        "BEGIN; SET CONSTRAINTS ALL DEFERRED; INSERT INTO part VALUES (0, 7), (99, 7); UPDATE part SET of = of; COMMIT",
    ], table="part")


def test_local_only_cannot_pass_over_a_foreign_key(stock):
    stock.run("CREATE TABLE part (id int PRIMARY KEY, stock int REFERENCES stock)")
    stock.run("INSERT INTO part SELECT g, 910 - g * 10 FROM generate_series(1, 90) g")
    stock.spread("part")
    for site in stock.cluster.sites:
        alone = stock.cluster.connect(site, options=f"-c sd.local_only=on -c search_path={stock.schema}")
        with pytest.raises(psycopg.errors.FeatureNotSupported):
            alone.execute("DELETE FROM stock WHERE id = (SELECT min(id) FROM stock)")


def test_a_subscription_cannot_store_rows_at_the_wrong_node(make_cluster):
    cluster = make_cluster(sites=2, settings={"sd.segment_capacity": 20, "wal_level": "logical"})
    subscriber, publisher = cluster.connect(), cluster.connect(dbname="postgres")
    for connection in subscriber, publisher:
        connection.execute("CREATE TABLE fed (id int PRIMARY KEY)")
    subscriber.execute("INSERT INTO fed SELECT generate_series(1, 40)")
    cluster.settle()
    publisher.execute("CREATE PUBLICATION feed FOR TABLE fed")
    publisher.execute("SELECT pg_create_logical_replication_slot('feed', 'pgoutput')")
    source = psycopg.conninfo.make_conninfo(cluster.url(), dbname="postgres")
    subscriber.execute(psycopg.sql.SQL("CREATE SUBSCRIPTION feed CONNECTION {} PUBLICATION feed "
                                       "WITH (create_slot = false, copy_data = false)").format(source))
    publisher.execute("INSERT INTO fed VALUES (0), (41)")
    wait_until(lambda: "a subscription is not supported" in "".join(cluster.recent_logs().values()), "the refusal")
    assert value(subscriber, "SELECT count(*) FROM fed") == 40


def test_functions_in_a_definition_run_with_the_callers_settings(stock):
    stock.run("CREATE FUNCTION hour(int) RETURNS text IMMUTABLE LANGUAGE plpgsql "
              "AS $$ BEGIN RETURN to_timestamp($1 * 3600)::text; END $$")
    stock.run("CREATE FUNCTION shown(int) RETURNS text IMMUTABLE LANGUAGE sql AS 'SELECT hour($1)'")
    stock.run("ALTER TABLE stock ADD at text GENERATED ALWAYS AS (shown(n)) STORED")
    stock.run("SET timezone = 'Asia/Tokyo'; SET datestyle = German; UPDATE stock SET n = n + 1", site=2)
    stock.run("SELECT id, at FROM stock")


def test_savepoints(stock):
    for sql in ["BEGIN", "UPDATE stock SET n = 1 WHERE id = 10", "SAVEPOINT a", "SAVEPOINT b",
                "UPDATE stock SET n = 2 WHERE id > 400", "RELEASE b", "SAVEPOINT c", "DELETE FROM stock",
                "ROLLBACK TO c", "SELECT sum(n) FROM stock", "INSERT INTO stock VALUES (900, 0)", "ROLLBACK TO a",
                "INSERT INTO stock VALUES (1, 0), (901, 0)", "RELEASE a", "COMMIT"]:
        stock.compare(sql, site=2)
    stock.run("""DO $$ BEGIN FOR key IN 0..910 BY 5 LOOP
                   BEGIN UPDATE stock SET n = n + 1 WHERE id = 900 - key; INSERT INTO stock VALUES (key, 0);
                   EXCEPTION WHEN unique_violation THEN NULL; END;
                 END LOOP; END $$""", site=3)
    stock.everywhere("SELECT * FROM stock")


def test_queued_rows_outlive_a_savepoint_in_a_function(stock):
    stock.run("""CREATE FUNCTION seen() RETURNS int LANGUAGE plpgsql AS $$ DECLARE total int; BEGIN
                 SELECT count(*) INTO total FROM stock; RAISE division_by_zero;
                 EXCEPTION WHEN division_by_zero THEN RETURN total; END $$""")
    stock.run("INSERT INTO stock SELECT g, seen() FROM generate_series(1, 900, 100) g", site=2)
    stock.everywhere("SELECT * FROM stock")


def test_moved_rows_are_indexed_as_the_owner_alone(oracle, role):
    oracle.run(f"GRANT CREATE ON SCHEMA {oracle.schema} TO {role}")
    oracle.run(f"""SET ROLE {role};
        CREATE FUNCTION one() RETURNS int IMMUTABLE LANGUAGE plpgsql
            AS $$BEGIN ASSERT current_user = '{role}', 'run as ' || current_user; RETURN 1; END$$;
        CREATE TABLE owned (id int PRIMARY KEY);
        CREATE INDEX ON owned ((id + one()));
        INSERT INTO owned SELECT generate_series(1, 60);
        RESET ROLE""")
    oracle.spread("owned")


def test_a_table_without_a_key(oracle):
    oracle.run("CREATE TABLE log (id int, line text)")
    oracle.run("INSERT INTO log SELECT g % 30, 'line' FROM generate_series(1, 90) g", site=2)
    oracle.spread("log")
    run_from_each_site_in_turn(oracle, ["UPDATE log SET id = id + 1", "INSERT INTO log SELECT * FROM log",
                                        "DELETE FROM log WHERE id % 2 = 0 AND random() < 2 RETURNING *"], table="log")


def test_a_foreign_key_follows_a_row_to_another_partition_and_node(oracle):
    oracle.run("CREATE TABLE whole (id int, side int, PRIMARY KEY (id, side)) PARTITION BY LIST (side)")
    for side in 0, 1:
        oracle.run(f"CREATE TABLE side{side} PARTITION OF whole FOR VALUES IN ({side})")
    oracle.run("CREATE TABLE link (id int, side int, FOREIGN KEY (id, side) REFERENCES whole ON UPDATE CASCADE)")
    oracle.run("INSERT INTO whole SELECT g, g % 2 FROM generate_series(1, 100) g; INSERT INTO link TABLE whole")
    oracle.spread("side0", "side1")
    for site in oracle.cluster.sites:
        oracle.run("UPDATE whole SET side = 1 - side, id = id + 1000", site=site)
        oracle.run("TABLE link", site=site)


def test_rows_move_between_partitions(oracle):
    oracle.run("CREATE TABLE event (id int PRIMARY KEY) PARTITION BY RANGE (id)")
    oracle.run("CREATE TABLE past PARTITION OF event FOR VALUES FROM (0) TO (1000)")
    oracle.run("CREATE TABLE future PARTITION OF event DEFAULT", site=2)
    oracle.run("INSERT INTO event SELECT generate_series(1, 2000, 15)", site=3)
    oracle.spread("past", "future")
    run_from_each_site_in_turn(oracle, ["UPDATE event SET id = id + 1001 WHERE id < 500",
                                        "UPDATE event SET id = id - 1003 WHERE id > 1700"], table="event")


@pytest.mark.parametrize("change", [
    "n = n + 1 WHERE n < 600",
    "n = n + 1 + 0 * random() WHERE n < 600",
    "n = stock.n + 1 FROM stock other WHERE other.id = 910 - stock.id AND stock.n < 600 AND other.twice > 0",
], ids=["shipped", "general", "joined"])
def test_a_writer_waits_and_rechecks(stock, cluster, change):
    first, second, watcher = stock.connection(1), stock.connection(2), stock.connection(3)
    first.execute("BEGIN")
    first.execute("UPDATE stock SET n = CASE WHEN id % 20 = 0 THEN 1000 ELSE 500 END")
    with concurrent.futures.ThreadPoolExecutor(1) as pool:
        waiting = pool.submit(second.execute, f"UPDATE stock SET {change}")
        wait_until(lambda: any(value(cluster.connect(site), "SELECT count(*) FROM pg_locks WHERE NOT granted")
                               for site in cluster.sites), "the second writer to wait")
        first.execute("COMMIT")
        assert waiting.result().rowcount == 45
    assert rows(watcher, "SELECT n, count(*) FROM stock GROUP BY 1 ORDER BY 1") == [(501, 45), (1000, 45)]


def test_rows_picked_by_ctid_are_found_though_a_move_is_due(stock):
    deleter, mover = stock.connection(2), stock.cluster.connect(2, options=f"-c search_path={stock.schema}")
    mover.execute("SELECT pg_advisory_lock(41)")
    with concurrent.futures.ThreadPoolExecutor(1) as pool:
        deleting = pool.submit(deleter.execute, """DELETE FROM stock WHERE ctid IN (SELECT ctid FROM stock)
                                                   AND (SELECT pg_advisory_xact_lock(41) IS NOT NULL)""")
        wait_until(lambda: value(mover, "SELECT count(*) FROM sd.activity WHERE waits_for LIKE '%advisory%'"))
        mover.execute("SELECT sd_alter_table('stock', capacity => 5)")
        concurrent.futures.wait([deleting], timeout=1)  # Enough for the rows to move, if they could.
        mover.execute("SELECT pg_advisory_unlock(41)")
        assert deleting.result().rowcount == 90


def test_row_locks_hold_across_sites(stock):
    holder, other = stock.connection(1), stock.connection(2)
    holder.execute("BEGIN")
    holder.execute("SELECT FROM stock WHERE id > 30 FOR UPDATE")
    assert rows(other, "SELECT id FROM stock ORDER BY id DESC LIMIT 2 FOR UPDATE SKIP LOCKED") == [(30,), (20,)]
    for key in 40, 450, 900:
        with pytest.raises(psycopg.errors.LockNotAvailable):
            other.execute(f"SELECT FROM stock WHERE id = {key} FOR SHARE NOWAIT")
    holder.execute("ROLLBACK")


def test_no_write_is_lost_while_rows_move(oracle, cluster):
    oracle.run("CREATE TABLE tally (id int PRIMARY KEY, n int NOT NULL)")
    oracle.run("INSERT INTO tally SELECT g * 1000, 0 FROM generate_series(0, 9) g")
    rounds = 150

    def work(site):
        connection = oracle.connection(site)
        for turn in range(rounds):
            key = turn % 10 * 1000
            connection.execute(f"INSERT INTO tally VALUES ({key + 1 + turn * 3 + site}, 0)")
            general = " + 0 * random()" if turn % 2 else ""
            assert connection.execute(f"UPDATE tally SET n = n + 1{general} WHERE id = {key}").rowcount == 1
            assert value(connection, "SELECT count(*) FROM tally WHERE id % 1000 = 0") == 10
            if turn % 30 == 0:
                connection.execute("SELECT sd_settle()")

    with concurrent.futures.ThreadPoolExecutor(3) as pool:
        list(pool.map(work, cluster.sites))
    oracle.spread("tally")
    assert rows(oracle.connection(), "SELECT count(*), sum(n) FROM tally") == [(10 + 3 * rounds, 3 * rounds)]


def test_a_parallel_safe_function_sees_the_whole_table(stock):
    stock.run("CREATE FUNCTION total() RETURNS bigint STABLE PARALLEL SAFE LANGUAGE plpgsql "
              "AS $$ BEGIN RETURN (SELECT sum(n) FROM stock); END $$")
    stock.run("SELECT set_config(name, 'on', false) FROM pg_settings "
              "WHERE name IN ('force_parallel_mode', 'debug_parallel_query')")
    assert stock.run("SELECT total() FROM generate_series(1, 2)") == [(4095,), (4095,)]


def test_a_constant_part_fails_only_if_a_row_reaches_it(stock):
    stock.run("CREATE FUNCTION refuse() RETURNS int STABLE LANGUAGE plpgsql AS $$ BEGIN RAISE 'no'; END $$")
    for site in stock.cluster.sites:
        for sql in ["UPDATE stock SET n = refuse() WHERE id = {}", "SELECT refuse() FROM stock WHERE id = {}",
                    "DELETE FROM stock WHERE n = {} / 10.0 AND n + refuse() > 0",
                    "SELECT count(*) FROM stock WHERE n = {} / 10.0 AND id + 1 > (SELECT n FROM stock) + 1",
                    "SELECT * FROM stock WHERE n * 10 <> {} OR twice = (SELECT g FROM generate_series(1, 2) g)",
                    "UPDATE stock SET n = 1 WHERE {} <> 451 AND id = 1 / 0"]:
            stock.run(sql.format(451), site=site)
            assert stock.fails(sql.format(450), site=site) in ("P0001", "21000", "22012")
    assert stock.everywhere("SELECT id FROM stock WHERE n = (SELECT max(n) FROM stock) - 1") == [(890,)]
