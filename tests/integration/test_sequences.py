"""Sequences, serial and identity columns, used from every site. Site 1 creates them, and so is their home."""
import concurrent.futures
import itertools
import uuid

import psycopg
import pytest

from support import column, value


def in_turns(oracle, sql, times):
    for site in itertools.islice(itertools.cycle(oracle.cluster.sites), times):
        oracle.compare(sql, site=site)


@pytest.mark.parametrize("options", [
    "", "START 10 INCREMENT 5", "INCREMENT -3", "MAXVALUE 4", "MAXVALUE 4 CYCLE", "INCREMENT -2 MINVALUE -5 CYCLE",
    "INCREMENT -1 MINVALUE -3", "CACHE 3", "CACHE 4 MAXVALUE 10", "CACHE 4 MAXVALUE 6 CYCLE", "AS smallint START 32763",
    "START 9223372036854775800 INCREMENT 2"])
def test_sites_that_take_turns_count_as_one_server(oracle, options):
    oracle.run(f"CREATE SEQUENCE s {options}")
    in_turns(oracle, "SELECT nextval('s')", 14)
    oracle.everywhere("SELECT currval('s'), lastval(), last_value, is_called FROM s")


@pytest.mark.parametrize("options", ["", "CACHE 7", "INCREMENT -2", "MAXVALUE 300 CYCLE"])
def test_a_bulk_statement_leaves_no_gap(oracle, options):
    oracle.run(f"CREATE SEQUENCE s {options}")
    in_turns(oracle, "SELECT nextval('s') FROM generate_series(1, 1000)", 3)
    oracle.run("DO $$ BEGIN FOR i IN 1..100 LOOP PERFORM nextval('s'); END LOOP; END $$", site=2)
    oracle.run("BEGIN", site=3)
    oracle.run("SELECT max(nextval('s')) FROM generate_series(1, 100)", site=3)
    in_turns(oracle, "SELECT nextval('s')", 3)
    oracle.run("ROLLBACK", site=3)
    oracle.run("SELECT nextval('s'), pg_sequence_last_value('s') FROM generate_series(1, 40)", site=2)


def test_a_failed_bulk_statement_leaves_its_session_no_gap(oracle):
    oracle.run("CREATE SEQUENCE s")
    assert oracle.fails("SELECT 1 / (nextval('s') - 100) FROM generate_series(1, 200)", site=2) == "22012"
    assert oracle.run("SELECT nextval('s')", site=2) == [(101,)]
    assert oracle.run("SELECT nextval('s')", site=3) == [(102,)]


def test_concurrent_sessions_get_distinct_rising_values(oracle):
    oracle.run("CREATE SEQUENCE s")

    def draw(connection):
        sql = f"SELECT nextval('{oracle.schema}.s') FROM generate_series(1, %s::int)"
        return [drawn for count in [1, 20, 300] * 15 for drawn in column(connection, sql, [count])]

    connections = [oracle.cluster.connect(site) for site in (1, 2, 2, 3)]
    with concurrent.futures.ThreadPoolExecutor(len(connections)) as pool:
        draws = list(pool.map(draw, connections))
    assert all(values == sorted(values) for values in draws)
    assert len(set().union(*draws)) == sum(map(len, draws))


def test_currval_and_lastval_follow_the_session(oracle):
    oracle.run("CREATE SEQUENCE far")
    oracle.run("CREATE SEQUENCE near", site=2)
    oracle.run("CREATE SEQUENCE nearer", site=2)
    oracle.run("CREATE TEMP SEQUENCE brief START 70", site=2)
    for sql in ["SELECT lastval()", "SELECT currval('far')", "SELECT nextval('near')", "SELECT setval('far', 40)",
                "SELECT nextval('far')", "SELECT nextval('nearer')", "SELECT nextval('far')", "SELECT setval('far', 9)",
                "SELECT setval('far', 20, false)", "SELECT setval('near', 5)", "SELECT nextval('brief')",
                "SELECT nextval(name::regclass) FROM unnest('{near,far}'::text[]) name", "DISCARD SEQUENCES",
                "SELECT nextval('far')", "DROP SEQUENCE far", "DISCARD TEMP"]:
        for step in [sql, "SELECT lastval()", "SELECT currval('far')", "SELECT currval('near')"]:
            oracle.compare(step, site=2)


def test_setval_and_the_views(oracle):
    oracle.run("CREATE SEQUENCE s MAXVALUE 100 CACHE 2")
    oracle.run("CREATE VIEW v AS SELECT last_value + 1 AS next FROM s WHERE is_called")
    for sql in ["SELECT", "SELECT nextval('s')", "SELECT setval('s', 50)", "SELECT setval('s', 60, false)",
                "SELECT nextval('s')", "SELECT setval('s', 101)", "SELECT setval('s', NULL)", "SELECT nextval('v')"]:
        oracle.compare(sql, site=2)
        oracle.compare("SELECT * FROM pg_get_sequence_data('s')", site=3)  # What pg_dump calls, where it exists.
        oracle.everywhere("SELECT last_value, is_called, tableoid::regclass::text FROM s")
        oracle.everywhere("SELECT * FROM generate_series(1, 2) n, LATERAL (SELECT next + n FROM v OFFSET 0) later")
        oracle.everywhere("SELECT sequencename, last_value FROM pg_sequences WHERE schemaname = current_schema()")


def test_alter_sequence(oracle):
    oracle.run("CREATE SEQUENCE s CACHE 2")
    for change in ["RESTART", "RESTART 50", "MAXVALUE 10", "MAXVALUE 1000", "INCREMENT -1", "AS smallint", "CACHE 1",
                   "INCREMENT 10 NO MAXVALUE", "OWNED BY NONE", "SET UNLOGGED", "SET LOGGED"]:
        oracle.compare(f"ALTER SEQUENCE s {change}", site=3)
        in_turns(oracle, "SELECT nextval('s')", 3)
    for sql in ["BEGIN", "ALTER SEQUENCE s RESTART 5", "SELECT nextval('s')", "ROLLBACK", "SELECT nextval('s')",
                "ALTER SEQUENCE s RENAME TO r", "SELECT nextval('r')", "ALTER SEQUENCE IF EXISTS s CACHE 2"]:
        oracle.run(sql, site=2)


def test_a_sequence_serves_the_transaction_that_creates_it(oracle):
    for ending in ["ROLLBACK", "COMMIT"]:
        for sql in ["BEGIN", "CREATE SEQUENCE s", "SELECT nextval('s'), nextval('s')", ending]:
            oracle.run(sql, site=2)
    assert oracle.run("SELECT nextval('s')") == [(3,)]
    oracle.run("DO $$ BEGIN PERFORM nextval('s') FROM generate_series(1, 40); DROP SEQUENCE s; END $$")
    orphans = "SELECT count(*) FROM sd.sequence_entry WHERE relid NOT IN (SELECT oid FROM pg_class)"
    assert [value(oracle.connection(site), orphans) for site in oracle.cluster.sites] == [0, 0, 0]


def test_calls_reach_the_home_wherever_they_stand(oracle):
    oracle.run("""
        CREATE SEQUENCE s;
        CREATE FUNCTION inlined() RETURNS bigint LANGUAGE sql AS $$ SELECT nextval('s') $$;
        CREATE FUNCTION defaulted(n bigint DEFAULT nextval('s')) RETURNS bigint LANGUAGE plpgsql
          AS 'BEGIN RETURN n; END';
        CREATE FUNCTION simple() RETURNS bigint LANGUAGE plpgsql AS $$ BEGIN RETURN nextval('s'); END $$;
        CREATE PROCEDURE echo(INOUT n bigint) LANGUAGE sql AS 'SELECT n';
        CREATE DOMAIN counted AS int CHECK (nextval('s') > 0);
        CREATE OPERATOR @# (RIGHTARG = regclass, FUNCTION = nextval)""")
    oracle.everywhere("PREPARE echo(bigint) AS SELECT $1")
    for sql in ["SELECT inlined()", "SELECT defaulted()", "SELECT simple()", "CALL echo(nextval('s'))",
                "EXECUTE echo(nextval('s'))", "SELECT 1::counted", "SELECT @# 's'::regclass",
                "SELECT * FROM nextval('s')", "SELECT nextval('s'::text)", "EXECUTE echo(setval('s', lastval() + 5))"]:
        oracle.everywhere(sql)


def test_a_call_that_bypasses_the_planner_fails(oracle):
    oracle.run("CREATE SEQUENCE s; CREATE TABLE t (id serial)")
    oracle.run("CREATE FUNCTION raw(regclass) RETURNS bigint STRICT LANGUAGE internal AS 'nextval_oid'")
    for sql in ["SELECT", "ALTER SEQUENCE s RESTART", "ALTER SEQUENCE s MAXVALUE 9", "TRUNCATE t RESTART IDENTITY"]:
        oracle.run(sql, site=3)
        for site, sequence in itertools.product((2, 3), ("s", "t_id_seq")):
            with pytest.raises(psycopg.errors.SequenceGeneratorLimitExceeded):
                oracle.connection(site).execute("SELECT raw(%s)", [sequence])


def test_the_home_runs_postgresql_s_own_function(oracle):
    oracle.run("CREATE SEQUENCE s")
    oracle.run("EXPLAIN (VERBOSE, COSTS OFF) SELECT nextval('s'), currval('s'), last_value FROM s")


def test_drawing_is_no_write_at_the_home(oracle):
    oracle.run("CREATE SEQUENCE s")
    locks = "SELECT count(*), count(a.backend_xid) FROM pg_locks JOIN pg_stat_activity a USING (pid) " \
            "WHERE relation = 's'::regclass"
    with oracle.connection(2).transaction():
        assert value(oracle.connection(2), "SELECT nextval('s')") == 1
        assert value(oracle.connection(2), "SELECT pg_current_xact_id_if_assigned()") is None
        assert oracle.connection(1).execute(locks).fetchone() == (1, 0)


def test_privileges_and_read_only_transactions(oracle, role):
    oracle.run("CREATE SEQUENCE s")
    uses = ["SELECT nextval('s')", "SELECT currval('s')", "SELECT lastval()", "SELECT setval('s', 7)",
            "SELECT last_value FROM s", "SELECT pg_sequence_last_value('s')", "SELECT pg_get_sequence_data('s')"]
    oracle.run(f"SET ROLE {role}", site=2)
    for privilege in ["UPDATE", "SELECT", "USAGE", None]:
        oracle.run(f"REVOKE ALL ON s FROM {role}" + (f"; GRANT {privilege} ON s TO {role}" if privilege else ""))
        for sql in uses:
            oracle.compare(sql, site=2)
    with pytest.raises(psycopg.errors.InsufficientPrivilege):
        oracle.connection(2).execute("SELECT sd.nextval('s')")
    oracle.run("SET default_transaction_read_only = on", site=3)
    for sql in uses:
        oracle.compare(sql, site=3)


@pytest.mark.parametrize("definition", [
    "serial", "smallint GENERATED ALWAYS AS IDENTITY", "bigint GENERATED BY DEFAULT AS IDENTITY (START 50 CACHE 3)"])
def test_columns_number_their_rows_from_any_site(oracle, role, definition):
    oracle.run(f"CREATE TABLE t (id {definition} PRIMARY KEY, note text)")
    in_turns(oracle, "INSERT INTO t (note) VALUES ('one') RETURNING id, lastval()", 6)
    in_turns(oracle, "INSERT INTO t (note) SELECT 'many' FROM generate_series(1, 50) RETURNING id", 3)
    oracle.spread("t")
    in_turns(oracle, "INSERT INTO t VALUES (DEFAULT, 'a'), (DEFAULT, 'b') RETURNING id", 3)
    in_turns(oracle, "WITH new AS (INSERT INTO t DEFAULT VALUES RETURNING id) TABLE new", 3)
    in_turns(oracle, "UPDATE t SET id = DEFAULT WHERE id = (SELECT min(id) FROM t) RETURNING id", 3)
    oracle.everywhere("TABLE t")
    oracle.run("TRUNCATE t RESTART IDENTITY", site=2)
    oracle.run(f"GRANT INSERT ON t TO {role}")
    oracle.run(f"SET ROLE {role}", site=3)
    in_turns(oracle, "INSERT INTO t DEFAULT VALUES", 6)
    oracle.run("TABLE t")


def test_columns_gain_and_change_their_sequences(oracle):
    oracle.run("CREATE TABLE t (k int PRIMARY KEY); INSERT INTO t SELECT generate_series(1, 60)")
    oracle.spread("t")
    oracle.run("ALTER TABLE t ALTER k ADD GENERATED ALWAYS AS IDENTITY (START 100)", site=2)
    for change in ["SET INCREMENT 2", "RESTART 500", "TYPE smallint", "SET GENERATED BY DEFAULT"]:
        oracle.run(f"ALTER TABLE t ALTER k {change}", site=3)
        in_turns(oracle, "INSERT INTO t DEFAULT VALUES RETURNING k", 3)
    oracle.run("ALTER TABLE t ADD a serial, ADD b int GENERATED ALWAYS AS IDENTITY", site=3)
    in_turns(oracle, "INSERT INTO t DEFAULT VALUES RETURNING *", 3)
    oracle.everywhere("SELECT count(DISTINCT a), max(a), count(DISTINCT b), max(b) FROM t")


def test_no_value_repeats_after_the_home_is_killed(make_cluster):
    cluster = make_cluster(sites=2, settings={"wal_writer_delay": "10s"})
    cluster.connect(1).execute("CREATE SEQUENCE s")
    highest = 0
    for count in (1, 40, 5):
        with cluster.connect(2) as away:
            away.execute("BEGIN")
            drawn = column(away, "SELECT nextval('s') FROM generate_series(1, %s::int)", [count])
            assert min(drawn) > highest
            highest = max(drawn)
            cluster.kill(1)
            with pytest.raises(psycopg.OperationalError, match="site1"):
                away.execute("SELECT nextval('s')")
            away.execute("ROLLBACK")
        cluster.start()

    # The second draw is covered by a log record of the first, whose transaction flushes nothing.
    undecided, finished = cluster.connect(1), cluster.connect(1)
    undecided.execute("BEGIN")
    assert value(undecided, "SELECT nextval('s')") > highest
    highest = value(finished, "SELECT nextval('s')")
    cluster.kill(1)
    cluster.start()
    assert value(cluster.connect(2), "SELECT nextval('s')") > highest


def test_homes_follow_nodes_that_join_and_leave(make_cluster):
    cluster = make_cluster(sites=2)
    insert = "INSERT INTO t DEFAULT VALUES RETURNING id"
    sessions = [cluster.connect(1), cluster.connect(2)]
    sessions[1].execute("CREATE TABLE t (id int GENERATED ALWAYS AS IDENTITY PRIMARY KEY)")
    cluster.up(sites=3)
    sessions.append(cluster.connect(3))

    def insert_at(*sites):
        return [sessions[site - 1].execute(insert, prepare=True).fetchone()[0] for site in sites]

    assert insert_at(3, 2, 1) == [1, 2, 3]
    sessions[2].execute("SELECT sd_drop_node('site2')")
    cluster.stop(2)
    assert value(sessions[0], "SELECT currval('t_id_seq')") == 3
    assert insert_at(3, 1, 3, 1) == [4, 5, 6, 7]
    assert value(sessions[0], "SELECT currval('t_id_seq')") == 7


def test_dropping_the_extension_restores_the_sequence_functions(cluster):
    server = cluster.connect(dbname="postgres")
    name = f"database_{uuid.uuid4().hex[:12]}"
    server.execute(f"CREATE DATABASE {name}")
    with cluster.connect(dbname=name) as connection:
        connection.execute("CREATE EXTENSION spindle; CREATE SEQUENCE s")
        assert value(connection, "SELECT nextval('s')") == 1
        connection.execute("DROP EXTENSION spindle")
        assert value(connection, "SELECT nextval('s'::text) + lastval()") == 4
    server.execute(f"DROP DATABASE {name} WITH (FORCE)")
