"""Schema changes from any site, judged by plain PostgreSQL and by the catalogs of every site."""
import concurrent.futures
import contextlib
import threading

import psycopg
import pytest
from psycopg import errors

from support import column, rows, value, wait_until

CATALOG = """
  WITH here AS (SELECT * FROM pg_class WHERE relnamespace = current_schema::regnamespace)
  SELECT relname::text, concat_ws(' ', relkind, relpersistence, relowner::regrole, relacl, reloptions, relispopulated,
                                  relrowsecurity, obj_description(oid), pg_get_viewdef(oid)) FROM here
  UNION ALL SELECT relname || '.' || attname,
      concat_ws(' ', format_type(atttypid, atttypmod), attnotnull, attidentity, attcollation::regcollation,
                (SELECT pg_get_expr(adbin, adrelid) FROM pg_attrdef WHERE (adrelid, adnum) = (attrelid, attnum)))
    FROM pg_attribute JOIN here ON oid = attrelid WHERE attnum > 0 AND NOT attisdropped
  UNION ALL SELECT relname, concat(pg_get_indexdef(oid), indisvalid, indisclustered)
    FROM pg_index JOIN here ON oid = indexrelid
  UNION ALL SELECT conname, concat(pg_get_constraintdef(oid), convalidated)
    FROM pg_constraint WHERE connamespace = current_schema::regnamespace
  UNION ALL SELECT tgname, pg_get_triggerdef(t.oid) FROM pg_trigger t JOIN here ON here.oid = tgrelid
    WHERE NOT tgisinternal
  UNION ALL SELECT polname, pg_get_expr(polqual, polrelid) FROM pg_policy JOIN here ON here.oid = polrelid
  UNION ALL SELECT proname, concat(prosrc, proconfig, proowner::regrole)
    FROM pg_proc WHERE pronamespace = current_schema::regnamespace
  UNION ALL SELECT typname, concat(typtype, ARRAY(SELECT enumlabel FROM pg_enum WHERE enumtypid = t.oid ORDER BY 1))
    FROM pg_type t WHERE typnamespace = current_schema::regnamespace"""


def run_in_turn(oracle, *statements):
    """Each statement at the next site. Afterwards every site must have plain PostgreSQL's schema."""
    for turn, statement in enumerate(statements):
        oracle.run(statement, site=turn % 3 + 1)
    oracle.everywhere(CATALOG)


def split_table(oracle, name="t", columns="id int PRIMARY KEY, v int", values="n, n"):
    oracle.run(f"CREATE TABLE {name} ({columns})")
    oracle.run(f"INSERT INTO {name} SELECT {values} FROM generate_series(1, 60) n")
    oracle.spread(name)


def key_of(oracle, table):
    return value(oracle.connection(), "SELECT key FROM sd.tables WHERE table_name = %s::regclass", [table]) or []


def notices_of(connection, sql):
    heard = []

    def hear(notice):
        heard.append(notice.message_primary)

    connection.add_notice_handler(hear)
    connection.execute(sql)
    connection.remove_notice_handler(hear)
    return heard


def test_every_kind_of_object_reaches_every_site(oracle, role):
    run_in_turn(
        oracle,
        "CREATE TYPE mood AS ENUM ('sad', 'glad')",
        "ALTER TYPE mood ADD VALUE 'calm' BEFORE 'glad'",
        "CREATE TYPE pair AS (a int, b text)",
        "CREATE DOMAIN positive AS int CHECK (VALUE > 0)",
        "CREATE TABLE t (id serial PRIMARY KEY, m mood, p positive CHECK (p < 9), g int GENERATED ALWAYS AS IDENTITY)",
        "CREATE INDEX ON t (m); CREATE INDEX ON t (m); SELECT 1",
        "CREATE UNLOGGED TABLE copy (LIKE t INCLUDING ALL)",
        "CREATE VIEW v AS SELECT id, session_user AS who, 'session_user' AS word FROM t",
        "CREATE FUNCTION f() RETURNS trigger LANGUAGE plpgsql AS 'BEGIN RETURN NEW; END'",
        "CREATE TRIGGER g BEFORE INSERT ON t FOR EACH ROW EXECUTE FUNCTION f()",
        "CREATE POLICY mine ON t USING (id > 0)",
        "ALTER TABLE t ENABLE ROW LEVEL SECURITY, SET (fillfactor = 70)",
        f"GRANT SELECT ON t, v TO {role}",
        "COMMENT ON TABLE t IS 'it''s; here'",
        "DO $$ BEGIN CREATE SEQUENCE s; EXECUTE 'ALTER TABLE t RENAME m TO feeling'; END $$",
        "CREATE FUNCTION maker() RETURNS int LANGUAGE sql AS 'SELECT 1; CREATE TABLE made (a int); SELECT 2'",
        "SELECT maker()",
        f"ALTER TABLE made OWNER TO {role}",
        "CREATE SCHEMA inner_schema CREATE TABLE t (a int); SET LOCAL search_path = inner_schema; DROP TABLE t",
        "DROP SCHEMA inner_schema",
        "CLUSTER t USING t_pkey",
        "DROP TYPE pair",
    )
    assert oracle.fails("CREATE TABLE t ()", site=2) == "42P07"
    assert oracle.fails("DROP TYPE mood", site=3) == "2BP01"
    run_in_turn(oracle, "DROP TYPE mood CASCADE", "DROP TABLE t CASCADE")


def test_a_table_is_recorded_until_it_is_dropped(oracle):
    oracle.run("CREATE TABLE t (a int) PARTITION BY LIST (a); CREATE TABLE leaf PARTITION OF t DEFAULT", site=2)
    assert oracle.nodes_of("leaf") == {"site2"}
    oracle.run("DROP TABLE t", site=3)
    orphans = "SELECT relid FROM sd.table_entry EXCEPT SELECT oid FROM pg_class"
    for site in oracle.cluster.sites:
        assert not rows(oracle.connection(site), orphans)


def test_transactions_and_savepoints(oracle):
    for statement in ["BEGIN", "CREATE TABLE kept (a int)", "SAVEPOINT s", "CREATE TABLE undone (a int)",
                      "ALTER TABLE kept ADD b int", "ROLLBACK TO s", "ALTER TABLE kept ADD c int", "COMMIT",
                      "BEGIN", "DROP TABLE kept", "ROLLBACK"]:
        oracle.run(statement, site=2)
    oracle.run("BEGIN READ ONLY")
    assert oracle.fails("DROP TABLE kept") == "25006"
    run_in_turn(oracle, "ROLLBACK")


def test_the_callers_role_and_settings_apply_everywhere(oracle, role):
    oracle.run("SET datestyle = 'ISO, DMY'; SET timezone = 'Asia/Tokyo'; SET work_mem = '7MB'")
    oracle.run("CREATE TABLE t (a timestamptz DEFAULT '01/02/2020 10:00')")
    oracle.run("CREATE FUNCTION f() RETURNS int LANGUAGE sql SET work_mem FROM CURRENT AS 'SELECT 1'")
    oracle.run("RESET datestyle; RESET timezone")
    run_in_turn(oracle, f"GRANT CREATE ON SCHEMA {oracle.schema} TO {role}; SET ROLE {role}; CREATE TABLE mine (a int)")
    assert oracle.fails("ALTER TABLE t ADD b int") == "42501"
    assert oracle.fails("TRUNCATE t") == "42501"
    oracle.run("RESET ROLE")

    oracle.connection(3).execute(f"ALTER ROLE {role} LOGIN PASSWORD 'second'")
    sessions = [oracle.cluster.connect(site, user=role, password="second") for site in oracle.cluster.sites]
    sessions[0].execute("ALTER ROLE session_user SET search_path = 'session_user'")
    for session in sessions:
        assert value(session, "SELECT useconfig FROM pg_user WHERE usename = user") == ['search_path="session_user"']


def test_temporary_and_local_objects_stay_at_their_site(oracle):
    oracle.run("CREATE TABLE t (a int); CREATE TABLE shadowed (a int); CREATE TABLE doomed (a int)")
    for statement in [
        "CREATE TEMP TABLE shadowed (a serial PRIMARY KEY)", "CREATE TABLE pg_temp.other AS SELECT 1 AS a",
        "CREATE VIEW becomes_temporary AS TABLE shadowed", "CREATE OR REPLACE VIEW becomes_temporary AS TABLE shadowed",
        "CREATE INDEX i ON shadowed (a)", "ALTER INDEX i RENAME TO j", "ALTER TABLE shadowed ADD b int",
        "COMMENT ON COLUMN shadowed.a IS 'x'", "GRANT SELECT ON shadowed, t TO PUBLIC", "TRUNCATE other, t",
        "CREATE FUNCTION pg_temp.f() RETURNS int RETURN 1", "ALTER FUNCTION pg_temp.f STABLE",
        "COMMENT ON FUNCTION pg_temp.f IS 'x'", "DROP FUNCTION pg_temp.f", "CREATE TYPE pg_temp.e AS ENUM ('a')",
        "ALTER TYPE pg_temp.e ADD VALUE 'b'", "GRANT USAGE ON TYPE pg_temp.e TO PUBLIC", "VACUUM other, t",
        "CREATE FUNCTION reads() RETURNS int LANGUAGE sql AS 'SELECT a FROM other'", "CREATE TEMP VIEW w AS TABLE t",
        "DROP TABLE shadowed, doomed CASCADE", "DISCARD TEMP",
    ]:
        oracle.run(statement)
    oracle.everywhere(CATALOG)

    own = oracle.connection(2)
    own.execute("SET sd.local_only = on; CREATE TABLE own (a serial); RESET sd.local_only")
    own.execute("CREATE INDEX ON own (a); INSERT INTO own DEFAULT VALUES")
    assert value(oracle.connection(1), "SELECT to_regclass('own')") is None
    with pytest.raises(errors.FeatureNotSupported):
        own.execute("CREATE TABLE alike (LIKE own INCLUDING ALL)")
    own.execute("DROP TABLE own")


def test_notices_and_event_triggers_come_once(oracle):
    here = oracle.connection(2)
    assert notices_of(here, "DROP TABLE IF EXISTS nothing") == ['table "nothing" does not exist, skipping']
    here.execute("""
      CREATE FUNCTION on_ddl() RETURNS event_trigger LANGUAGE plpgsql AS $$ BEGIN
        EXECUTE (SELECT format('ALTER TABLE %s ADD added int', object_identity) FROM pg_event_trigger_ddl_commands());
        RAISE NOTICE 'fired';
      END $$;
      CREATE EVENT TRIGGER on_ddl ON ddl_command_end WHEN TAG IN ('CREATE TABLE') EXECUTE FUNCTION on_ddl();
      ALTER EVENT TRIGGER on_ddl ENABLE ALWAYS""")
    assert notices_of(oracle.connection(3), "CREATE TABLE t (a int)") == ["fired"]
    assert rows(here, "SELECT added FROM t") == []
    here.execute("DROP EVENT TRIGGER on_ddl")


def test_extensions_and_database_settings(oracle):
    oracle.connection(2).execute("CREATE EXTENSION citext")
    database = oracle.connection().info.dbname
    oracle.connection(3).execute(f"ALTER DATABASE {database} SET app.greeting = 'hello'")
    for site in oracle.cluster.sites:
        assert value(oracle.connection(site), "SELECT 'a'::citext = 'A'")
        assert value(oracle.cluster.connect(site), "SHOW app.greeting") == "hello"
    oracle.connection().execute(f"DROP EXTENSION citext; ALTER DATABASE {database} RESET app.greeting")


def test_the_key_follows_the_primary_key(oracle):
    split_table(oracle, columns="id int, v int", values="n, n % 59")
    assert oracle.fails("ALTER TABLE t ADD PRIMARY KEY (v)", site=2) == "23505"
    for change, key in [("ADD PRIMARY KEY (id)", ["id"]), ("RENAME id TO k", ["k"]), ("ALTER k TYPE bigint", ["k"]),
                        ("ALTER k TYPE text", ["k"]), ('ALTER k TYPE text COLLATE "C" USING k || v', ["k"]),
                        ("DROP CONSTRAINT t_pkey", []), ("ADD n serial PRIMARY KEY", ["n"]), ("DROP n", [])]:
        oracle.run(f"ALTER TABLE t {change}", site=2)
        assert key_of(oracle, "t") == key, change
        oracle.spread("t")
        oracle.everywhere("SELECT v FROM t")
    oracle.everywhere("SELECT * FROM t WHERE k >= '3'")


def test_bounds_follow_the_types_in_the_key(oracle):
    oracle.run("CREATE TYPE e AS ENUM ('a', 'b')")
    split_table(oracle, columns="e e, id int, PRIMARY KEY (e, id)", values="(ARRAY['a', 'b'])[n % 2 + 1]::e, n")
    oracle.run("ALTER TYPE e RENAME VALUE 'a' TO 'y'; ALTER TYPE e RENAME VALUE 'b' TO 'x'", site=3)
    oracle.everywhere("SELECT id FROM t WHERE e = 'x' AND id > 9")
    oracle.run("DROP TYPE e CASCADE", site=2)
    oracle.everywhere("TABLE t")


def test_constraints_are_validated_over_all_rows(oracle, role):
    split_table(oracle, "parent")
    split_table(oracle, "child", values="n, 62 - n")
    assert oracle.fails("ALTER TABLE child ADD CHECK (id < 60)") == "23514"
    assert oracle.fails("ALTER TABLE child ADD FOREIGN KEY (v) REFERENCES parent", site=2) == "23503"
    oracle.run("ALTER TABLE child ADD CONSTRAINT fk FOREIGN KEY (v) REFERENCES parent NOT VALID")
    assert oracle.fails("ALTER TABLE child VALIDATE CONSTRAINT fk", site=3) == "23503"
    assert oracle.fails("ALTER TABLE child ADD w int DEFAULT 99 REFERENCES parent") == "23503"
    run_in_turn(oracle, "INSERT INTO parent VALUES (61)", "ALTER TABLE child VALIDATE CONSTRAINT fk",
                "ALTER TABLE child ADD w int DEFAULT 1 REFERENCES parent", "ALTER TABLE child ALTER v TYPE bigint",
                "CREATE TABLE whole (id int, v int REFERENCES parent) PARTITION BY RANGE (id)")
    split_table(oracle, "part", values="n, n + 2")
    assert oracle.fails("ALTER TABLE whole ATTACH PARTITION part DEFAULT") == "23503"
    run_in_turn(oracle, "INSERT INTO parent VALUES (62)",
                "ALTER TABLE whole ATTACH PARTITION part FOR VALUES FROM (0) TO (99)")

    # Without the right to read the parent, PostgreSQL checks row by row.
    oracle.run(f"ALTER TABLE child OWNER TO {role}, ADD x int DEFAULT 99; GRANT REFERENCES ON parent TO {role}")
    oracle.run(f"SET ROLE {role}", site=2)
    assert oracle.fails("ALTER TABLE child ADD FOREIGN KEY (x) REFERENCES parent", site=2) == "23503"
    oracle.run("ALTER TABLE child ADD FOREIGN KEY (v) REFERENCES parent", site=2)
    run_in_turn(oracle)


def test_new_columns_get_values_that_one_server_could_give(oracle):
    split_table(oracle)
    oracle.run("BEGIN; ALTER TABLE t ADD at timestamptz NOT NULL DEFAULT now(), ADD r float DEFAULT random()", site=2)
    assert oracle.run("SELECT bool_and(at = now()), count(DISTINCT r) FROM t", site=2) == [(True, 60)]
    oracle.run("COMMIT", site=2)
    assert len(oracle.nodes_of("t")) > 1
    oracle.run("CREATE FUNCTION total() RETURNS bigint LANGUAGE sql STABLE AS 'SELECT count(*) FROM t'")
    split_table(oracle, "u")
    run_in_turn(oracle, "ALTER TABLE u ALTER v TYPE bigint USING v + total()", "ALTER TABLE t ADD s serial",
                "ALTER TABLE t ADD i int GENERATED ALWAYS AS IDENTITY", "INSERT INTO t (id) VALUES (0)")
    oracle.everywhere("SELECT count(DISTINCT s), max(s), count(DISTINCT i), max(i), (SELECT sum(v) FROM u) FROM t")


def test_truncate(oracle):
    split_table(oracle, columns="id int PRIMARY KEY, s serial, big text", values="n")
    split_table(oracle, "child", "id int PRIMARY KEY, v int REFERENCES t")
    oracle.run("""
      CREATE TABLE log (moment text, seen bigint);
      CREATE FUNCTION note() RETURNS trigger LANGUAGE plpgsql AS
        'BEGIN INSERT INTO log SELECT tg_when, count(*) FROM t; RETURN NULL; END';
      CREATE TRIGGER a BEFORE TRUNCATE ON t EXECUTE FUNCTION note();
      CREATE TRIGGER b AFTER TRUNCATE ON t EXECUTE FUNCTION note();
      ALTER TABLE t ENABLE ALWAYS TRIGGER b""", site=2)
    assert oracle.fails("TRUNCATE t", site=2) == "0A000"
    oracle.run("BEGIN; TRUNCATE child; ROLLBACK", site=3)
    oracle.everywhere("TABLE child")
    oracle.run("TRUNCATE t RESTART IDENTITY CASCADE", site=2)
    oracle.run("INSERT INTO t VALUES (60)", site=3)
    for table in ["t", "child", "log"]:
        oracle.everywhere(f"TABLE {table}")


def test_tables_and_views_filled_by_a_query(oracle):
    split_table(oracle)
    oracle.run("PREPARE q(int) AS SELECT id FROM t WHERE id > $1; CREATE TEMP TABLE scratch AS TABLE t")
    oracle.run("CREATE TABLE bound AS SELECT * FROM t WHERE v > %s", [5], site=2)
    oracle.run("CREATE TABLE executed AS EXECUTE q(3)")
    oracle.run("SELECT * INTO selected FROM scratch")
    oracle.run("DO $$ BEGIN EXECUTE 'EXPLAIN ANALYZE CREATE TABLE explained AS TABLE t'; END $$", site=3)
    run_in_turn(oracle, 'CREATE UNLOGGED TABLE empty (a) WITH (fillfactor = 50, toast.autovacuum_enabled = off) '
                        'AS SELECT v::varchar(9) COLLATE "C" FROM t WITH NO DATA',
                "CREATE TABLE IF NOT EXISTS bound AS SELECT 1", "CREATE MATERIALIZED VIEW m AS TABLE t")
    oracle.spread("bound")
    for table in ["bound", "executed", "selected", "explained", "empty", "m"]:
        oracle.everywhere(f"TABLE {table}")

    assert oracle.fails("REFRESH MATERIALIZED VIEW CONCURRENTLY m") == "55000"
    oracle.run("CREATE UNIQUE INDEX ON m (id)")
    for turn, (site, how) in enumerate([(1, ""), (2, "CONCURRENTLY"), (2, "CONCURRENTLY"), (3, "")]):
        oracle.run(f"INSERT INTO t VALUES ({100 + turn})")
        oracle.run(f"REFRESH MATERIALIZED VIEW {how} m", site=site)
        oracle.everywhere("TABLE m")
    oracle.run("REFRESH MATERIALIZED VIEW m WITH NO DATA")
    assert {oracle.fails("TABLE m", site=site) for site in oracle.cluster.sites} == {"55000"}


def test_maintenance_runs_at_every_site(oracle):
    split_table(oracle)
    run_in_turn(oracle, "CREATE INDEX CONCURRENTLY ON t (v)", "CREATE UNIQUE INDEX CONCURRENTLY ON t (v, id)",
                "REINDEX TABLE CONCURRENTLY t", "DROP INDEX CONCURRENTLY t_v_idx", "REINDEX TABLE t",
                "VACUUM (ANALYZE, INDEX_CLEANUP off, PARALLEL 0) t (v)", "VACUUM FULL t", "ANALYZE t",
                "BEGIN; CREATE TABLE u (a int); ANALYZE u; COMMIT")
    for site in oracle.cluster.sites:
        wait_until(lambda: value(oracle.connection(site), "SELECT pg_stat_get_vacuum_count('t'::regclass)"), "VACUUM")
    assert oracle.fails("DO 'BEGIN CREATE INDEX CONCURRENTLY ON t (v); END'") == "25001"
    assert oracle.fails("DO 'BEGIN VACUUM t; END'") == "25001"
    for site in oracle.cluster.sites:
        assert oracle.fails("CREATE INDEX CONCURRENTLY broken ON t ((1 / (v - 60)))", site=site) == "22012"
        run_in_turn(oracle)
        run_in_turn(oracle, "DROP INDEX broken")
    assert oracle.fails("CREATE INDEX CONCURRENTLY mended ON t ((1 / (v - 60)))") == "22012"
    run_in_turn(oracle, "DELETE FROM t WHERE v = 60", "REINDEX INDEX CONCURRENTLY mended")


def test_a_cancelled_concurrent_build_leaves_an_invalid_index_everywhere(oracle):
    oracle.run("CREATE TABLE t (a int)")
    builder, writer = oracle.connection(1), oracle.connection(2)
    waiting = "SELECT count(*) FROM pg_stat_progress_create_index WHERE phase LIKE 'waiting for writers%'"
    with writer.transaction(), concurrent.futures.ThreadPoolExecutor(1) as pool:
        writer.execute("LOCK t IN ROW EXCLUSIVE MODE")
        build = pool.submit(builder.execute, "CREATE INDEX CONCURRENTLY i ON t (a)")
        watcher = oracle.cluster.connect(2)
        wait_until(lambda: value(watcher, waiting), "the build to reach site2")
        builder.cancel()
        assert isinstance(build.exception(), errors.QueryCanceled)
    for site in oracle.cluster.sites:
        assert not value(oracle.connection(site), "SELECT indisvalid FROM pg_index WHERE indexrelid = 'i'::regclass")


def test_a_role_that_a_node_already_has_is_kept(oracle):
    name = f"known_{oracle.schema}"
    oracle.cluster.connect(3, dbname="postgres").execute(f"CREATE ROLE {name} CONNECTION LIMIT 7")
    oracle.connection(2).execute(f"CREATE ROLE {name}")
    limit = f"SELECT rolconnlimit FROM pg_roles WHERE rolname = '{name}'"
    assert [value(oracle.connection(site), limit) for site in oracle.cluster.sites] == [-1, -1, 7]
    oracle.connection(1).execute(f"DROP ROLE {name}")
    assert not rows(oracle.connection(3), limit)


def test_locks_hold_at_every_site(oracle):
    oracle.run("CREATE TABLE t (a int)")
    assert oracle.fails("LOCK t") == "25P01"
    holder, other = oracle.connection(1), oracle.connection(3)
    with holder.transaction():
        holder.execute("LOCK t")
        with pytest.raises(errors.LockNotAvailable):
            other.execute("DO 'BEGIN LOCK t IN ACCESS SHARE MODE NOWAIT; END'")
    with holder.transaction():
        holder.execute("LOCK t IN ACCESS SHARE MODE")
        with pytest.raises(errors.LockNotAvailable):
            other.execute("DO 'BEGIN LOCK t NOWAIT; END'")
        with pytest.raises(errors.LockNotAvailable):
            other.execute("SET lock_timeout = 200; ALTER TABLE t ADD b int")
    run_in_turn(oracle)


def test_a_true_deadlock_is_reported(oracle):
    oracle.run("CREATE TABLE t (a int)")
    both_read = threading.Barrier(2)

    def read_then_alter(name):
        connection = oracle.cluster.connect(2, options=f"-c search_path={oracle.schema}")
        with contextlib.suppress(errors.DeadlockDetected), connection.transaction():
            connection.execute("TABLE t")
            both_read.wait()
            connection.execute(f"ALTER TABLE t ADD {name} int")
            return True
        return False

    with concurrent.futures.ThreadPoolExecutor(2) as pool:
        assert sorted(pool.map(read_then_alter, ["b", "c"])) == [False, True]


def test_schema_changes_meet_each_other_and_running_queries(oracle):
    split_table(oracle)
    done = threading.Event()

    def session(site):
        return oracle.cluster.connect(site, options=f"-c search_path={oracle.schema}")

    def update(site):
        connection, count = session(site), 0
        while not done.is_set():
            count += connection.execute("UPDATE t SET v = v + 1 WHERE id = %s", [count * 7 % 60 + 1]).rowcount
        return count

    def change(site):
        connection = session(site)
        for step in range(3):
            with contextlib.suppress(errors.DuplicateTable, errors.UniqueViolation, errors.DuplicateObject):
                connection.execute(f"CREATE TABLE contested{step} (a int DEFAULT {site})")
            connection.execute(f"ALTER TABLE t ADD c{site}{step} int")
            connection.execute(f"CREATE INDEX ON t (c{site}{step})")

    with concurrent.futures.ThreadPoolExecutor(6) as pool:
        updates = pool.map(update, oracle.cluster.sites)
        try:
            list(pool.map(change, oracle.cluster.sites))
        finally:
            done.set()
        updated = sum(updates)
    assert value(oracle.connection(), "SELECT sum(v - id) FROM t") == updated
    first, *others = (sorted(rows(oracle.connection(site), CATALOG)) for site in oracle.cluster.sites)
    assert others == [first, first]


def test_clients_and_nodes_that_are_down(make_cluster):
    cluster = make_cluster(sites=2)
    peer, client = cluster.connect(1), cluster.connect(2)
    peer.execute("SELECT sd_alter_node('site2', role => 'client')")
    client.execute("CREATE TABLE t AS SELECT generate_series(1, 9) AS a")
    client.execute("ALTER TABLE t ADD s serial")
    assert cluster.nodes_of("t") == {"site1"}
    assert column(client, "SELECT s FROM t ORDER BY s") == list(range(1, 10))

    cluster.stop(2)
    for statement in ["CREATE TABLE u (a int)", "DROP TABLE t", "TRUNCATE t", "CREATE INDEX CONCURRENTLY u ON t (a)"]:
        with pytest.raises(psycopg.OperationalError, match="site2"):
            peer.execute(statement)
    peer.execute("CREATE TEMP TABLE scratch (a int); CREATE VIEW v AS TABLE scratch")
    assert rows(peer, "SELECT to_regclass('u'), count(*) FROM t") == [(None, 9)]
