"""Tables that split, merge and move by themselves."""
import concurrent.futures
import threading
import time
import uuid

import psycopg
import pytest
from psycopg import errors

from support import column, rows, value, wait_until

SITES = {"site1", "site2", "site3"}


def segments(connection, table):
    return rows(connection, "SELECT node, rows FROM sd.segments WHERE table_name = %s::regclass ORDER BY position",
                [table])


def sizes(connection, table):
    return [size for _, size in segments(connection, table)]


def nodes(connection, table):
    return {node for node, _ in segments(connection, table)}


def settle(connection):
    connection.execute("SELECT sd_settle()")


def load(connection, table, count, capacity=20, key="PRIMARY KEY", width=1):
    """Ids 1 to `count`, in one transaction."""
    with connection.transaction():
        connection.execute(f"SET LOCAL sd.segment_capacity = {capacity}")
        connection.execute(f"CREATE TABLE {table} (id int {key}, n int NOT NULL DEFAULT 0, pad text)")
        connection.execute(f"INSERT INTO {table} SELECT g, 0, repeat('x', {width}) FROM generate_series(1, {count}) g")


def is_plain(connection, table):
    return value(connection, "SELECT plain FROM sd.table_entry WHERE relid = %s::regclass", [table])


def assert_stored_as_placed(cluster, table):
    """Each site's heap holds as many rows as its segments have, so none lies outside them."""
    placed = segments(cluster.connect(), table)
    for site in cluster.sites:
        local = cluster.connect(site, options="-c sd.local_only=on")
        assert value(local, f"SELECT count(*) FROM {table}") == sum(n for node, n in placed if node == f"site{site}")


@pytest.fixture
def db(oracle):
    return oracle.connection()


@pytest.fixture
def role(oracle, db):
    """An ordinary role that may create tables in the test's schema."""
    name = f"role_{uuid.uuid4().hex[:8]}"
    db.execute(f"CREATE ROLE {name}; GRANT ALL ON SCHEMA {oracle.schema} TO {name}")
    yield name
    db.execute(f"RESET ROLE; DROP OWNED BY {name} CASCADE; DROP ROLE {name}")


def test_a_load_splits_evenly_without_being_asked(db):
    load(db, "t", 50)
    wait_until(lambda: nodes(db, "t") == SITES and sizes(db, "t") == [17, 17, 16], "the split")
    assert rows(db, "SELECT lower, upper FROM sd.segments WHERE table_name = 't'::regclass ORDER BY position") == \
        [(None, "18"), ("18", "35"), ("35", None)]


def test_the_views_agree_at_every_site(oracle, db):
    load(db, "t", 50)
    settle(oracle.connection(3))
    for site in oracle.cluster.sites:
        there = oracle.connection(site)
        assert rows(there, "SELECT home, key, capacity, segments, why_not_split FROM sd.tables "
                           "WHERE table_name = 't'::regclass") == [("site1", ["id"], 20, 3, None)]
        assert segments(there, "t") == segments(db, "t")
        assert rows(there, "SELECT reason, source, lower, upper, rows, finished >= started FROM sd.moves "
                           "WHERE table_name = 't'::regclass") == \
            [("split", "site1", "18", "35", 17, True), ("split", "site1", "35", None, 16, True)]


def test_an_image_stays_stale_until_a_query_finds_it_so(oracle, db):
    load(db, "t", 40)
    settle(db)
    (bystander,) = (oracle.connection(int(node[-1])) for node in SITES - nodes(db, "t"))
    image = "SELECT count(*) FROM sd.images WHERE table_name = 't'::regclass"
    assert sizes(bystander, "t") == [20, 20]
    assert value(bystander, image) == 1
    assert value(bystander, "SELECT count(*) FROM t") == 40
    assert value(bystander, image) == 2


def test_one_insert_splits_several_segments_several_ways(db):
    db.execute("CREATE TABLE t (id int PRIMARY KEY); INSERT INTO t SELECT g * 100 FROM generate_series(0, 39) g")
    settle(db)
    db.execute("INSERT INTO t SELECT generate_series(1, 16) UNION ALL SELECT generate_series(2001, 2034)")
    settle(db)
    assert sizes(db, "t") == [18] * 5


def test_lowering_the_capacity_splits_evenly(oracle, db):
    db.execute("CREATE TABLE t (id int PRIMARY KEY)")
    for key in range(18):
        db.execute("INSERT INTO t VALUES (%s)", [key])
    oracle.connection(2).execute("SELECT sd_alter_table('t', capacity => 16)")
    settle(db)
    assert sizes(db, "t") == [9, 9]
    db.execute("SELECT sd_alter_table('t', capacity => 2)")
    settle(db)
    assert sizes(db, "t") == [2, 2, 2, 2, 1] * 2


def test_ascending_keys_open_a_segment_at_the_tail(db):
    db.execute("CREATE TABLE t (id int PRIMARY KEY)")
    for key in range(90):
        db.execute("INSERT INTO t VALUES (%s)", [key])
        settle(db)
    assert sizes(db, "t") == [20, 20, 20, 20, 10]
    assert nodes(db, "t") == SITES
    assert value(db, "SELECT sum(rows) FROM sd.moves WHERE table_name = 't'::regclass") <= 4


@pytest.mark.parametrize("key", ["PRIMARY KEY", ""])
def test_a_shrunken_table_merges_and_becomes_plain_once_no_snapshot_objects(oracle, db, key):
    load(db, "t", 100, key=key)
    settle(db)
    assert not is_plain(db, "t")
    old = oracle.cluster.connect(1)
    old.execute("BEGIN ISOLATION LEVEL REPEATABLE READ; SELECT 1")
    db.execute("DELETE FROM t WHERE id % 20 <> 0")
    settle(db)
    assert segments(db, "t") == [("site1", 5)]
    time.sleep(0.4)
    assert not is_plain(db, "t")
    old.execute("COMMIT")
    wait_until(lambda: is_plain(db, "t"), "the table to become plain")


def test_segments_stay_few(db):
    load(db, "t", 3000, capacity=2)
    settle(db)
    assert 24 <= len(sizes(db, "t")) <= 48
    assert sum(sizes(db, "t")) == 3000


KEYS = {
    "text": ("text COLLATE \"C\"", "md5(g::text) || E'\\\\ \"'''"),
    "varchar": ("varchar(9)", "g::text"),
    "name": ("name", "g::text"),
    "numeric": ("numeric", "CASE g WHEN 1 THEN 'NaN' ELSE g / 7.0 END"),
    "float": ("float8", "1 + g * 2.3e-16"),
    "timestamptz": ("timestamptz", "'2020-03-01'::timestamptz + g * interval '1 day 1 microsecond'"),
    "uuid": ("uuid", "md5(g::text)::uuid"),
    "bytea": ("bytea", "int4send(g * 1000003)"),
    "array": ("int[]", "ARRAY[g % 3, NULL, g]"),
    "jsonb": ("jsonb", "jsonb_build_object('a', g)"),
    "record": ("pair", "((enum_range(NULL::mood))[g % 2 + 1], g)::pair"),
    "domain": ("positive", "g"),
}


def test_any_key_type_splits(oracle):
    oracle.run("CREATE TYPE mood AS ENUM ('sad', 'glad'); CREATE TYPE pair AS (m mood, n int); "
               "CREATE DOMAIN positive AS int CHECK (VALUE > 0)")
    for name, (declared, expression) in KEYS.items():
        oracle.run(f"CREATE TABLE by_{name} (k {declared} PRIMARY KEY); "
                   f"INSERT INTO by_{name} SELECT {expression} FROM generate_series(1, 60) g")
    settle(oracle.connection())
    for name in KEYS:
        assert sizes(oracle.connection(), f"by_{name}") == [20, 20, 20], name
        oracle.run(f"SELECT k::text FROM by_{name} ORDER BY k", site=2, ordered=True)


@pytest.mark.parametrize("index", ["(a, b, n)", "(b)"])
def test_a_declared_key_may_have_nulls_and_duplicates(oracle, db, index):
    oracle.run(f"CREATE TABLE t (a int, b text, n int); CREATE INDEX ON t {index}")
    db.execute("SELECT sd_alter_table('t', key => '{a,b}', capacity => 300)")
    oracle.run("INSERT INTO t SELECT nullif(g % 3, 0), nullif(g % 41, 0), g FROM generate_series(1, 3000) g "
               "UNION ALL SELECT 1, NULL, g FROM generate_series(1, 700) g "
               "UNION ALL SELECT NULL, NULL, g FROM generate_series(1, 700) g")
    oracle.spread("t")
    assert len([size for size in sizes(db, "t") if size > 300]) == 2
    assert_stored_as_placed(oracle.cluster, f"{oracle.schema}.t")
    oracle.everywhere("SELECT a, b, count(*), sum(n) FROM t GROUP BY 1, 2")
    oracle.everywhere("SELECT count(*) FROM t WHERE a = 2 AND b = '7'")


def test_a_table_without_a_key_waits_for_one_unless_settled(oracle, db):
    load(db, "t", 90, key="")
    time.sleep(0.6)
    assert sizes(db, "t") == [90]
    settle(db)
    assert sizes(db, "t") == [30, 30, 30]
    db.execute("ALTER TABLE t ADD PRIMARY KEY (id)")
    settle(db)
    assert sizes(db, "t") == [18] * 5
    assert_stored_as_placed(oracle.cluster, f"{oracle.schema}.t")


def test_a_key_that_sorts_differently_at_each_node_keeps_the_table_whole(db):
    db.execute("CREATE TABLE t (id regclass PRIMARY KEY); INSERT INTO t SELECT generate_series(1, 40)")
    settle(db)
    assert sizes(db, "t") == [40]
    assert '"id"' in value(db, "SELECT why_not_split FROM sd.tables WHERE table_name = 't'::regclass")


def test_options_of_a_partitioned_table_go_to_its_partitions(db):
    db.execute("CREATE TABLE p (id int PRIMARY KEY) PARTITION BY RANGE (id); "
               "CREATE TABLE t PARTITION OF p DEFAULT; INSERT INTO p SELECT generate_series(1, 12)")
    db.execute("SELECT sd_alter_table('p', capacity => 6)")
    settle(db)
    assert sizes(db, "t") == [6, 6]


def test_growth_is_noticed_without_statistics(db):
    load(db, "t", 10)
    settle(db)
    db.execute("SET track_counts = off; INSERT INTO t SELECT generate_series(-29, 0)")
    settle(db)
    assert sizes(db, "t") == [20, 20]


def test_a_move_that_fails_is_reported_and_loses_nothing(db):
    function = "FUNCTION f(n int) RETURNS int IMMUTABLE LANGUAGE plpgsql AS"
    db.execute(f"CREATE {function} 'BEGIN RETURN n; END'")
    load(db, "t", 40, capacity=100)
    db.execute("CREATE INDEX broken ON t (f(id))")
    db.execute(f"CREATE OR REPLACE {function} 'BEGIN RETURN n / 0; END'")
    db.execute("SELECT sd_alter_table('t', capacity => 20)")
    with pytest.raises(errors.DivisionByZero, match='"t" cannot settle'):
        settle(db)
    assert value(db, "SELECT count(*) FROM t") == 40
    db.execute("DROP INDEX broken")
    settle(db)
    assert len(nodes(db, "t")) == 2


def test_large_values_move_intact(oracle):
    oracle.run("CREATE TABLE t (id int PRIMARY KEY, gone int, body text); ALTER TABLE t DROP gone; "
               "ALTER TABLE t ALTER body SET STORAGE EXTERNAL; "
               "INSERT INTO t SELECT g, repeat(md5(g::text), 10000) FROM generate_series(1, 30) g; "
               "ALTER TABLE t ADD later int DEFAULT 7")
    oracle.spread("t")
    oracle.everywhere("SELECT id, md5(body), later FROM t")


def test_moves_fire_nothing_and_run_index_expressions_as_the_owner(oracle, db, role):
    db.execute(f"""
        SET ROLE {role};
        CREATE FUNCTION helper(n int) RETURNS int IMMUTABLE LANGUAGE sql RETURN n;
        CREATE FUNCTION checked(n int) RETURNS int IMMUTABLE LANGUAGE plpgsql
          AS $$BEGIN ASSERT current_user = '{role}'; RETURN helper(n); END$$;
        CREATE FUNCTION refuse() RETURNS trigger LANGUAGE plpgsql AS $$BEGIN RAISE 'fired'; END$$;
        CREATE TABLE t (id int PRIMARY KEY);
        CREATE INDEX ON t (checked(id));
        INSERT INTO t SELECT generate_series(1, 60);
        CREATE TRIGGER refuse BEFORE INSERT OR DELETE ON t FOR EACH ROW EXECUTE FUNCTION refuse();
        ALTER TABLE t ADD CHECK (id < 0) NOT VALID, ENABLE ROW LEVEL SECURITY, FORCE ROW LEVEL SECURITY""")
    settle(db)
    assert sizes(db, "t") == [20, 20, 20]


def test_bounds_and_changes_need_privileges(db, role):
    load(db, "t", 40)
    db.execute(f"SET ROLE {role}")
    settle(db)
    bounds = ("SELECT count(lower) FROM (SELECT table_name, lower FROM sd.segments UNION ALL SELECT table_name, lower "
              "FROM sd.images UNION ALL SELECT table_name, lower FROM sd.moves) s WHERE table_name = 't'::regclass")
    assert sizes(db, "t") == [20, 20]
    assert value(db, bounds) == 0
    with pytest.raises(errors.InsufficientPrivilege):
        db.execute("SELECT sd_alter_table('t', capacity => 5)")
    db.execute(f"RESET ROLE; GRANT SELECT ON t TO {role}; SET ROLE {role}")
    assert value(db, bounds) == 3
    db.execute(f"RESET ROLE; ALTER TABLE t ENABLE ROW LEVEL SECURITY; SET ROLE {role}")
    assert value(db, bounds) == 0


def test_bad_options_change_nothing(db):
    db.execute("CREATE TABLE t (id int PRIMARY KEY, doc json); CREATE VIEW v AS TABLE t")
    for arguments, sqlstate in {
            "NULL": "22004", "'v', 5": "42809", "'t', 1": "22023", "'t', 5, '{nothing}'": "42703",
            "'t', 5, '{ctid}'": "42703", "'t', 5, '{doc}'": "42883", "'t', 5, '{id,id}'": "22023",
            "'t', 5, '{NULL}'": "22023", "'t', 5, copies => 2": "0A000", "'t', 5, copies => 0": "22023",
            "'t', 5, parity => 1": "0A000", "'t', 5, parity => -1": "22023"}.items():
        with pytest.raises(psycopg.Error) as refusal:
            db.execute(f"SELECT sd_alter_table({arguments})")
        assert refusal.value.sqlstate == sqlstate, arguments
    db.execute("SELECT sd_alter_table('t', copies => 1, parity => 0)")
    assert rows(db, "SELECT key, capacity FROM sd.tables WHERE table_name = 't'::regclass") == [(["id"], 20)]


def test_a_new_key_is_undone_by_rollback(oracle, db):
    load(db, "t", 60)
    settle(db)
    before = segments(db, "t")
    with oracle.connection(2).transaction(force_rollback=True) as change:
        change.connection.execute("SELECT sd_alter_table('t', key => '{n}')")
        assert sizes(change.connection, "t") == [60]
        assert value(change.connection, "SELECT count(*) FROM t") == 60
    assert segments(db, "t") == before


def test_a_new_key_gives_way_to_a_reader_at_another_site(oracle, db):
    load(db, "t", 60)
    settle(db)
    reader = oracle.connection(3)
    with concurrent.futures.ThreadPoolExecutor() as pool, reader.transaction():
        reader.execute("SELECT FROM t LIMIT 0")
        change = pool.submit(db.execute, "SELECT sd_alter_table('t', key => '{n}')")
        wait_until(lambda: value(reader, "SELECT count(*) FROM pg_locks WHERE NOT granted"), "the change to wait")
        assert value(reader, "SELECT count(*) FROM t") == 60
    change.result()
    assert sizes(db, "t") == [60]


def test_the_mover_gives_way_to_a_long_transaction_and_serves_other_tables(oracle, db):
    load(db, "t", 40)
    settle(db)
    long = oracle.connection(2)
    long.execute("BEGIN; UPDATE t SET n = 1 WHERE id IN (1, 40)")
    db.execute("SELECT sd_alter_table('t', capacity => 5)")
    db.execute("INSERT INTO t SELECT generate_series(41, 100)")
    load(db, "other", 60)
    wait_until(lambda: nodes(db, "other") == SITES, "the other table to split")
    db.execute("SET lock_timeout = '5s'; UPDATE t SET n = 2 WHERE id IN (2, 39)")
    with pytest.raises(errors.QueryCanceled):
        db.execute("SET LOCAL statement_timeout = '300ms'; SELECT sd_settle()")
    with pytest.raises(errors.ObjectInUse, match="this transaction is using it"), long.transaction():
        settle(long)
    long.execute("COMMIT")
    settle(db)
    assert sizes(db, "t") == [5] * 20
    assert value(db, "SELECT sum(n) FROM t") == 6


def test_rows_leave_a_plain_table_only_after_its_readers_are_done(oracle, db):
    load(db, "t", 60, capacity=100)
    reader = oracle.cluster.connect(1)
    reader.execute(f"BEGIN; SELECT count(*) FROM {oracle.schema}.t")
    db.execute("SELECT sd_alter_table('t', capacity => 20)")
    wait_until(lambda: not is_plain(db, "t"), "the table to stop being plain")
    time.sleep(0.3)
    assert nodes(db, "t") == {"site1"}
    reader.execute("COMMIT")
    settle(db)
    assert nodes(db, "t") == SITES


def test_settling_passes_over_a_table_that_the_caller_has_locked(db):
    load(db, "t", 10)
    with db.transaction():
        db.execute("TRUNCATE t; INSERT INTO t SELECT generate_series(1, 60)")
        settle(db)
    settle(db)
    assert sizes(db, "t") == [20, 20, 20]


def test_a_repeatable_read_writer_never_skips_rows_that_moved(oracle, db):
    load(db, "t", 60, capacity=100)
    writer = oracle.cluster.connect(1)
    writer.execute("BEGIN ISOLATION LEVEL REPEATABLE READ; SELECT 1")
    db.execute("SELECT sd_alter_table('t', capacity => 20)")
    settle(db)
    with pytest.raises((errors.SerializationFailure, errors.FeatureNotSupported)):
        writer.execute(f"UPDATE {oracle.schema}.t SET n = 1")
    writer.execute("ROLLBACK")


def test_writers_lose_nothing_while_rows_move(oracle, db):
    load(db, "t", 2000, capacity=2000)
    stop = threading.Event()

    def write(site):
        connection, count = oracle.cluster.connect(site), 0
        while not stop.is_set():
            count += 1
            key = count * 37 % 2000 + 1
            assert connection.execute(f"UPDATE {oracle.schema}.t SET n = n + 1 WHERE id = %s", [key]).rowcount == 1
        return count

    with concurrent.futures.ThreadPoolExecutor() as pool:
        writers = [pool.submit(write, site) for site in oracle.cluster.sites]
        try:
            for capacity in 300, 5000, 100, 5000, 700:
                db.execute("SELECT sd_alter_table('t', capacity => %s)", [capacity])
                settle(db)
        finally:
            stop.set()
    assert rows(db, "SELECT count(*), sum(n) FROM t") == [(2000, sum(writer.result() for writer in writers))]


def test_a_big_move_leaves_statistics(oracle, db):
    load(db, "t", 6000, capacity=2000)
    settle(db)
    for site in oracle.cluster.sites:
        assert value(oracle.connection(site), "SELECT reltuples FROM pg_class WHERE oid = 't'::regclass") == 6000


def test_a_filter_on_the_table_spares_the_others(oracle, db):
    db.execute("CREATE TABLE locked (id int); CREATE TABLE t (id int)")
    with oracle.connection(2).transaction() as locker:
        locker.connection.execute("LOCK locked")
        assert sizes(db, "t") == [0]


def test_five_nodes_take_a_share_each_and_give_it_back(make_cluster):
    cluster = make_cluster(sites=5)
    db = cluster.connect()
    for parts, capacity in enumerate([800, 540, 400, 320], start=2):
        load(db, f"t{parts}", 1600, capacity)
        settle(db)
        assert len(nodes(db, f"t{parts}")) == len(sizes(db, f"t{parts}")) == parts

    db.execute("SELECT sd_alter_node('site5', role => 'client')")
    client = cluster.connect(5)
    load(client, "keyless", 400, key="")
    db.execute("CREATE TABLE whole (id regclass PRIMARY KEY); INSERT INTO whole SELECT generate_series(1, 100)")
    db.execute("CREATE MATERIALIZED VIEW summary AS SELECT id FROM t2")
    client.execute("SELECT sd_drop_node('site1')")
    settle(client)
    assert set(column(client, "SELECT node FROM sd.segments UNION SELECT home FROM sd.tables")) == \
        {"site2", "site3", "site4"}
    for table, count in {"t2": 1600, "t5": 1600, "keyless": 400, "whole": 100, "summary": 1600}.items():
        assert value(client, f"SELECT count(DISTINCT id) FROM {table}") == sum(sizes(client, table)) == count

    client.execute("SELECT sd_alter_node('site5', role => 'peer')")
    settle(client)
    assert "site5" in nodes(client, "t5")
    assert sizes(client, "keyless") == [100] * 4

    client.execute("SELECT sd_create_scalable_database('shop', nodes => '{site2}')")
    shop = cluster.connect(2, dbname="shop")
    load(shop, "t", 60)
    settle(shop)
    assert len(nodes(shop, "t")) == value(client, "SELECT count(*) FROM sd.databases WHERE database = 'shop'") == 3


def test_growth_survives_nodes_that_are_down_or_killed(make_cluster):
    cluster = make_cluster()
    db = cluster.connect()
    load(db, "t", 60)
    load(db, "later", 60, capacity=100)
    settle(db)
    cluster.stop(3)
    assert {node: size for node, size in segments(db, "t")} == {"site1": 20, "site2": 20, "site3": None}
    with pytest.raises(psycopg.OperationalError, match='"t" cannot settle.*site3'):
        settle(db)
    db.execute("SELECT sd_alter_table('later', capacity => 20)")
    wait_until(lambda: nodes(db, "later") == {"site1", "site2"}, "a split among the nodes that are up")
    db.execute("SELECT sd_alter_table('later', capacity => 10)")
    wait_until(lambda: sizes(db, "later") == [10] * 6, "another split")
    cluster.start()
    wait_until(lambda: nodes(db, "later") == SITES, "the node to get its share")

    count = 150_000
    load(db, "big", count, capacity=count, width=100)
    for victim, capacity in (1, count // 3), (2, count * 2), (3, count // 3):
        moved = "SELECT coalesce(sum(rows), 0) FROM sd.moves WHERE table_name = 'big'::regclass"
        before = value(db, moved)
        db.execute("SELECT sd_alter_table('big', capacity => %s)", [capacity])
        while value(db, moved) < before + 10_000:
            pass
        cluster.kill(victim)
        cluster.start()
        db = cluster.connect()
        settle(db)
        assert sizes(db, "big") == ([count // 3] * 3 if capacity < count else [count])
        assert value(db, "SELECT sum(id) FROM big") == count * (count + 1) // 2
        assert_stored_as_placed(cluster, "big")
