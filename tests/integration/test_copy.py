"""COPY into and out of tables whose rows lie at several sites."""
import psycopg
import pytest

from support import value

TABLE = """
    CREATE TABLE t (id int PRIMARY KEY, gone int, "Note" text DEFAULT 'none', tags text[],
                    twice int GENERATED ALWAYS AS (id * 2) STORED CHECK (twice <> 1332));
    ALTER TABLE t DROP gone;
    INSERT INTO t SELECT n, nullif(repeat(E'a,"\\t', n % 3), ''), ARRAY[n::text, NULL]
    FROM generate_series(0, 890, 10) n"""


def copy(connection, sql, data):
    """The SQLSTATE of the failure, or else the row count and what was written."""
    try:
        with connection.cursor() as cursor:
            with cursor.copy(sql) as stream:
                written = [bytes(row) for row in stream] if data is None else stream.write(data)
            return cursor.rowcount, written
    except psycopg.Error as error:
        assert error.sqlstate is not None, error
        return error.sqlstate


def compare_copy(oracle, sql, data=None, site=1):
    outcomes = [copy(session, sql, data) for session in oracle.sessions(site)]
    actual, expected = (each if isinstance(each, str) else (each[0], sorted(each[1] or [])) for each in outcomes)
    assert actual == expected, f"site{site} differs from plain PostgreSQL on: {sql}"
    return actual if isinstance(actual, str) else actual[0]


def lines(keys, pattern="{}"):
    return "".join(pattern.format(key) + "\n" for key in keys)


@pytest.fixture
def table(oracle):
    oracle.run(TABLE)
    oracle.spread("t")


@pytest.mark.usefixtures("table")
def test_copy_to_sees_the_whole_table(oracle):
    for site in oracle.cluster.sites:
        assert compare_copy(oracle, "COPY t TO STDOUT", site=site) == 90
        for sql in ["COPY t (tags, id) TO STDOUT (FORMAT csv, HEADER, FORCE_QUOTE (id), NULL 'nil')",
                    "COPY t TO STDOUT (FORMAT csv, FORCE_QUOTE *, ENCODING 'latin1')", "COPY t (twice) TO STDOUT",
                    "COPY t (id, id) TO STDOUT", "COPY t (gone) TO STDOUT", "COPY t (ctid) TO STDOUT",
                    "COPY t (id) TO STDOUT (FORMAT csv, FORCE_QUOTE (tags))", "COPY t TO STDOUT (FORMAT nonsense)",
                    "COPY absent TO STDOUT", "COPY (SELECT twice FROM t WHERE id > 300) TO STDOUT"]:
            compare_copy(oracle, sql, site=site)


@pytest.mark.usefixtures("table")
def test_local_only_copies_the_rows_stored_here(oracle):
    counts = []
    for site in oracle.cluster.sites:
        oracle.connection(site).execute("SET sd.local_only = on")
        counts.append(copy(oracle.connection(site), "COPY t TO STDOUT", None)[0])
    assert sum(counts) == 90


@pytest.mark.usefixtures("table")
def test_copy_to_obeys_privileges_and_policies(oracle, role):
    oracle.run(f"SET ROLE {role}", site=2)
    for change in ["SELECT", f"GRANT SELECT (id) ON t TO {role}", f"GRANT SELECT ON t TO {role}",
                   "ALTER TABLE t ENABLE ROW LEVEL SECURITY", "CREATE POLICY some_rows ON t USING (id % 30 = 0)"]:
        oracle.run(change)
        compare_copy(oracle, "COPY t TO STDOUT", site=2)
        compare_copy(oracle, "COPY t (id) TO STDOUT", site=2)
    assert oracle.fails("COPY t TO '/dev/null'", site=2) == "42501"
    oracle.run("SET row_security = off", site=2)
    assert compare_copy(oracle, "COPY t TO STDOUT", site=2) == "42501"


@pytest.mark.usefixtures("table")
def test_copy_from_sends_rows_to_their_owners(oracle):
    compare_copy(oracle, "COPY t (id) FROM STDIN", lines(range(1, 900, 10)), site=1)
    compare_copy(oracle, "COPY t FROM STDIN (FORMAT csv, HEADER)", lines(range(2, 900, 10), '{},"a\nb",'), site=2)
    compare_copy(oracle, "COPY t (id) FROM STDIN WHERE id % 3 = 0", lines(range(3, 900, 10)), site=3)
    shifted = 'SELECT id + 4, "Note", tags FROM t WHERE id % 10 = 0'
    _, binary = copy(oracle.connection(2), f"COPY ({shifted}) TO STDOUT BINARY", None)
    assert compare_copy(oracle, "COPY t FROM STDIN BINARY", b"".join(binary), site=3) == 90
    oracle.everywhere("TABLE t")
    for key in (1, 452, 894):
        oracle.everywhere("SELECT * FROM t WHERE id = %s", [key])


@pytest.mark.usefixtures("table")
@pytest.mark.parametrize("bad, sqlstate", [("0", "23505"), ("890", "23505"), ("x", "22P02"), ("666", "23514")])
def test_a_bad_row_leaves_nothing_anywhere(oracle, bad, sqlstate):
    for site in oracle.cluster.sites:
        assert compare_copy(oracle, "COPY t (id) FROM STDIN", lines([*range(1, 900, 10), bad]), site) == sqlstate
    assert oracle.everywhere("SELECT count(*) FROM t") == [(90,)]


@pytest.mark.usefixtures("table")
def test_triggers_and_foreign_keys_fire_once(oracle):
    oracle.run("""
        CREATE TABLE child (id int PRIMARY KEY, parent int REFERENCES t, seen bigint);
        CREATE TABLE log (total bigint);
        CREATE FUNCTION count_rows() RETURNS trigger LANGUAGE plpgsql AS
          'BEGIN NEW.seen := count(*) FROM child; RETURN NEW; END';
        CREATE FUNCTION log_rows() RETURNS trigger LANGUAGE plpgsql AS
          'BEGIN INSERT INTO log SELECT sum(id) FROM added; RETURN NULL; END';
        CREATE TRIGGER a BEFORE INSERT ON child FOR EACH ROW EXECUTE FUNCTION count_rows();
        CREATE TRIGGER b AFTER INSERT ON child REFERENCING NEW TABLE added EXECUTE FUNCTION log_rows()""")
    for site in oracle.cluster.sites:
        data = lines(range(0, 900, 30), f"{{0}}{site}\t{{0}}")
        assert compare_copy(oracle, "COPY child (id, parent) FROM STDIN", data, site) == 30
        assert compare_copy(oracle, "COPY child (id, parent) FROM STDIN", "7\t7\n", site) == "23503"
        oracle.cluster.settle()
    oracle.everywhere("TABLE child")
    oracle.everywhere("TABLE log")


def test_partitioned_tables(oracle):
    oracle.run("""
        CREATE TABLE p (id int PRIMARY KEY, n int GENERATED ALWAYS AS IDENTITY) PARTITION BY RANGE (id);
        CREATE TABLE low PARTITION OF p FOR VALUES FROM (0) TO (500);
        CREATE TABLE high PARTITION OF p DEFAULT""")
    for site in oracle.cluster.sites:
        assert compare_copy(oracle, "COPY p (id) FROM STDIN", lines(range(site, 1000, 10)), site) == 100
        oracle.spread("low", "high")
    oracle.everywhere("TABLE p")
    compare_copy(oracle, "COPY p TO STDOUT", site=2)
    compare_copy(oracle, "COPY low TO STDOUT", site=2)


@pytest.mark.usefixtures("table")
def test_freeze_works_from_any_site(oracle):
    for site in oracle.cluster.sites:
        assert compare_copy(oracle, "COPY t (id) FROM STDIN (FREEZE)", "5\n", site) == "55000"
        oracle.run("BEGIN", site=site)
        oracle.run("TRUNCATE t", site=site)
        assert compare_copy(oracle, "COPY t (id) FROM STDIN (FREEZE)", lines(range(site, 900, 10)), site) == 90
        oracle.run("COMMIT", site=site)
        oracle.everywhere("TABLE t")


def test_defaults_draw_from_the_home_of_their_sequence(oracle, role):
    oracle.run("""CREATE TABLE t (id int GENERATED ALWAYS AS IDENTITY PRIMARY KEY, n bigserial, k int,
                                  twice int GENERATED ALWAYS AS (k * 2) STORED)""")
    for site in oracle.cluster.sites:
        assert compare_copy(oracle, "COPY t (k) FROM STDIN", lines(range(100)), site) == 100
        assert compare_copy(oracle, "COPY t (k) FROM STDIN WHERE k > 1 AND n > 0", lines(range(5)), site) == 3
        for condition in ["k", "twice > 0", "t IS NULL", "k IN (SELECT 1)", "false"]:
            compare_copy(oracle, f"COPY t (k) FROM STDIN WHERE {condition}", "", site)
    oracle.everywhere("TABLE t")

    oracle.run("SET default_transaction_read_only = on", site=3)
    assert compare_copy(oracle, "COPY t (k) FROM STDIN", "1\n", site=3) == "25006"
    oracle.run(f"SET ROLE {role}", site=2)
    for change in ["SELECT", f"GRANT INSERT (k) ON t TO {role}", f"GRANT USAGE ON t_n_seq TO {role}",
                   "ALTER TABLE t ENABLE ROW LEVEL SECURITY"]:
        oracle.run(change)
        compare_copy(oracle, "COPY t (k) FROM STDIN", "1\n", site=2)
        compare_copy(oracle, "COPY t (k, n) FROM STDIN", "1\t1\n", site=2)
        assert oracle.fails("COPY t (k) FROM '/dev/null'", site=2) == "42501"
        assert oracle.fails("COPY t (k) FROM PROGRAM 'true'", site=2) == "42501"
    assert value(oracle.connection(), "SELECT count(*) FROM t") == 310
