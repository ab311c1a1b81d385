"""What reads tables without the planner. These are small enough for ANALYZE to read every row."""
import pytest
from psycopg import errors

from support import rows, value, wait_until

STATISTICS = """
  SELECT tablename, attname, inherited, null_frac, avg_width, n_distinct, most_common_vals::text, most_common_freqs,
         histogram_bounds::text, most_common_elems::text
  FROM pg_stats WHERE schemaname = current_schema"""
ROW_COUNTS = "SELECT relname, reltuples FROM pg_class WHERE relnamespace = current_schema::regnamespace"
COUNT_OF_T = "SELECT reltuples FROM pg_class WHERE oid = 't'::regclass"
PLAIN_TABLE = "CREATE TABLE t (id int PRIMARY KEY, v int); INSERT INTO t SELECT n, n % 3 FROM generate_series(1, 90) n"


def estimate(connection, sql):
    return value(connection, f"EXPLAIN (FORMAT JSON) {sql}")[0]["Plan"]["Plan Rows"]


def own_values(oracle, sql):
    def at(site):
        options = f"-c sd.local_only=on -c search_path={oracle.schema}"
        return rows(oracle.cluster.connect(site, options=options), sql)[0]

    return [at(site) for site in oracle.cluster.sites]


def test_analyze_gives_every_site_the_statistics_of_one_server(oracle):
    oracle.run("""
        CREATE TYPE mood AS ENUM ('sad', 'glad');
        CREATE TABLE t (gone int, id int PRIMARY KEY, v int, w int, m mood, tags text[]);
        ALTER TABLE t DROP gone;
        INSERT INTO t SELECT n, nullif(n / 10, 2), n / 30, (enum_range(NULL::mood))[1 + n / 61], ARRAY['a', n % 4 || '']
          FROM generate_series(1, 90) n;
        CREATE INDEX sums ON t ((v + w));
        CREATE INDEX few ON t (v) WHERE id > 80;
        CREATE STATISTICS pairs ON v, w FROM t""")
    oracle.spread("t")
    oracle.run("ANALYZE t", site=2)
    assert len(oracle.everywhere(STATISTICS)) == 6
    assert dict(oracle.everywhere(ROW_COUNTS)) == {"t": 90, "t_pkey": 90, "sums": 90, "few": 10}
    oracle.everywhere("SELECT n_distinct::text, dependencies::text FROM pg_stats_ext WHERE schemaname = current_schema")
    for site in oracle.cluster.sites:
        assert [estimate(oracle.connection(site), f"SELECT * FROM t WHERE {condition}")
                for condition in ("true", "m = 'glad'", "v IS NULL")] == [90, 30, 10]

    oracle.run("BEGIN; UPDATE t SET v = 1, w = 1; ANALYZE t (v)", site=3)
    oracle.run(STATISTICS, site=3)
    oracle.run("ROLLBACK", site=3)
    oracle.everywhere(STATISTICS)

    oracle.run("DELETE FROM t WHERE id % 3 = 0")
    oracle.run("VACUUM t", site=3)
    assert oracle.everywhere(COUNT_OF_T) == [(60,)]


def test_analyze_covers_partitions_and_heirs(oracle):
    oracle.run("""
        CREATE TABLE p (id int PRIMARY KEY, v int) PARTITION BY RANGE (id);
        CREATE TABLE low PARTITION OF p FOR VALUES FROM (0) TO (50);
        CREATE TABLE high PARTITION OF p DEFAULT;
        INSERT INTO p SELECT n, n / 40 FROM generate_series(1, 90) n;
        CREATE TABLE t (id int PRIMARY KEY, v int);
        CREATE TABLE heir (extra text, PRIMARY KEY (id)) INHERITS (t);
        INSERT INTO t TABLE low;
        INSERT INTO heir TABLE high""")
    oracle.spread("low", "high", "t", "heir")
    oracle.run("ANALYZE p, heir, t", site=2)
    assert ("p", 90) in oracle.everywhere(ROW_COUNTS)
    assert len(oracle.everywhere(STATISTICS)) == 13


def test_only_the_owner_analyzes_and_policies_hide_no_rows_from_that(oracle, role):
    oracle.run(PLAIN_TABLE)
    oracle.spread("t")
    oracle.run(f"GRANT SELECT ON t TO {role}; SET ROLE {role}", site=2)
    oracle.run("ANALYZE t", site=2)
    assert oracle.everywhere(STATISTICS) == []
    oracle.run(f"ALTER TABLE t OWNER TO {role}, ENABLE ROW LEVEL SECURITY, FORCE ROW LEVEL SECURITY")
    oracle.run("VACUUM ANALYZE t", site=2)
    assert len(oracle.everywhere(STATISTICS)) == 2


def test_statistics_are_kept_up_unasked(oracle):
    def set_naptime(setting):
        for site in oracle.cluster.sites:
            oracle.connection(site).execute(f"ALTER SYSTEM SET autovacuum_naptime = {setting}")
            oracle.connection(site).execute("SELECT pg_reload_conf()")

    def counts():
        return {value(oracle.connection(site), COUNT_OF_T) for site in oracle.cluster.sites}

    oracle.run(PLAIN_TABLE)
    oracle.spread("t")
    oracle.run("CREATE INDEX ON t (v)")  # Each node counts its own rows for that.
    set_naptime("5")
    try:
        wait_until(lambda: counts() == {90}, "the analysis")
    finally:
        set_naptime("DEFAULT")
    assert len(rows(oracle.connection(3), STATISTICS)) == 2


def test_sizes_counts_and_index_upkeep_add_up(oracle):
    oracle.run("""
        CREATE TABLE t (id int PRIMARY KEY, tags int[], body text) WITH (autovacuum_enabled = off);
        ALTER TABLE t ALTER body SET STORAGE EXTERNAL;
        CREATE INDEX tagged ON t USING gin (tags);
        INSERT INTO t SELECT n, ARRAY[n], repeat('x', 3000) FROM generate_series(1, 60) n""")
    oracle.spread("t")
    oracle.run("ANALYZE t")
    oracle.everywhere(STATISTICS)
    sizes = """SELECT pg_relation_size(reltoastrelid), pg_relation_size(indexrelid)
               FROM pg_class JOIN pg_index ON indrelid = reltoastrelid WHERE oid = 't'::regclass"""
    assert rows(oracle.connection(2), sizes) == [tuple(map(sum, zip(*own_values(oracle, sizes))))]

    database = "SELECT pg_database_size(current_database())"
    assert value(oracle.connection(2), database) > 2 * min(own_values(oracle, database))[0]

    oracle.run("UPDATE t SET tags = tags || 0")
    clean = "SELECT gin_clean_pending_list('tagged')"
    assert value(oracle.connection(3), clean) >= 3
    assert own_values(oracle, clean) == 3 * [(0,)]

    def counts_live_rows():  # Backends report their counts late, and on top of what ANALYZE has found.
        oracle.connection(2).execute("ANALYZE t")
        return rows(oracle.connection(3), "SELECT n_live_tup FROM pg_stat_user_tables WHERE relid = 't'::regclass")

    wait_until(lambda: counts_live_rows() == [(60,)], "the count")


def test_a_constraint_that_reads_tables_is_validated_against_all_their_rows(oracle):
    oracle.run(f"""{PLAIN_TABLE};
        CREATE DOMAIN code AS int;
        CREATE TABLE u (id int PRIMARY KEY, code code);
        INSERT INTO u SELECT n, 91 - n FROM generate_series(1, 90) n;
        CREATE FUNCTION known(int) RETURNS bool IMMUTABLE LANGUAGE sql
          RETURN EXISTS (SELECT FROM t WHERE id = $1)""")
    oracle.spread("t", "u")
    for sql in "CREATE INDEX ON u (known(code))", "ALTER DOMAIN code ADD CHECK (known(VALUE))":
        with pytest.raises(errors.FeatureNotSupported):
            oracle.connection().execute(sql)
    assert oracle.fails("ALTER TABLE u ADD CHECK (NOT known(code + 89))", site=2) == "23514"
    oracle.run("ALTER TABLE u ADD CHECK (known(code))", site=2)
    oracle.spread("u")


def test_what_only_one_site_could_answer_is_refused(oracle):
    oracle.run(f"{PLAIN_TABLE}; CREATE TYPE mood AS ENUM ('sad')")
    oracle.spread("t")
    large_object = value(oracle.connection(2), "SELECT lo_from_bytea(0, 'abc')")
    try:
        for sql in ("SELECT currtid2('t', '(0,1)')", "CREATE TABLE h (m mood) PARTITION BY HASH (m)",
                    f"SELECT lo_get({large_object})", "SELECT lo_create(0)", "TABLE pg_largeobject_metadata"):
            with pytest.raises(errors.FeatureNotSupported):
                oracle.connection(3).execute(sql)
        assert value(oracle.connection(2), f"SELECT lo_get({large_object})") == b"abc"
    finally:
        oracle.connection(2).execute(f"SELECT lo_unlink({large_object})")


def test_a_table_that_a_rule_may_turn_into_a_view_is_listed_only_as_a_table(oracle):
    oracle.run("CREATE TABLE t (a int)")
    oracle.compare('CREATE RULE "_RETURN" AS ON SELECT TO t DO INSTEAD SELECT 1 AS a', site=2)
    oracle.everywhere("TABLE t")
    for site in oracle.cluster.sites:
        assert value(oracle.connection(site), """SELECT (relkind = 'r') = (oid IN (SELECT relid FROM sd.table_entry))
                                                 FROM pg_class WHERE oid = 't'::regclass""")


def test_emptying_every_table_spares_the_dictionary(cluster):
    with pytest.raises(errors.InsufficientPrivilege):
        cluster.connect(2).execute("BEGIN; TRUNCATE sd.table_entry; ROLLBACK")
