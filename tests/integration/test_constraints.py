"""Unique and exclusion constraints whose conflicting rows lie at different nodes."""
import concurrent.futures
import contextlib
import itertools
import random
import re

import psycopg
import pytest
from psycopg import errors

from support import column, value, wait_until

LEVELS = ["READ COMMITTED", "REPEATABLE READ", "SERIALIZABLE"]


def make(oracle, columns, values, key="PRIMARY KEY"):
    """Table t, with ids 10, 20, ... 600 at three nodes."""
    oracle.run(f"CREATE TABLE t (id int {key}, {columns}); "
               f"INSERT INTO t SELECT n * 10, {values} FROM generate_series(1, 60) n")
    oracle.spread("t")


def agree(oracle, *statements):
    """From every site, each rolled back: the same outcome and rows, and the same constraint, message and detail."""
    for sql in statements:
        for site in oracle.cluster.sites:
            outcomes = []
            for session in oracle.sessions(site):
                with session.transaction(force_rollback=True):
                    try:
                        cursor = session.execute(sql)
                        returned = cursor.description and sorted(cursor.fetchall(), key=repr)
                        session.execute("SET CONSTRAINTS ALL IMMEDIATE")
                        outcomes.append((cursor.rowcount, returned, sorted(session.execute("TABLE t"), key=repr)))
                    except psycopg.Error as error:
                        said = error.diag
                        outcomes.append((type(error), said.constraint_name, said.message_primary, said.message_detail))
            assert outcomes[0] == outcomes[1], f"site{site} differs on: {sql}"


def sites_visited(session, sql):
    plan = "\n".join(column(session, f"EXPLAIN ANALYZE {sql}"))
    return set(re.findall(r"site\d", plan))


def test_unique_indexes_of_every_kind_hold(oracle):
    make(oracle, "u int UNIQUE, s text, a int, b int, UNIQUE NULLS NOT DISTINCT (a, b)",
         "n, 'Name' || n, n, nullif(n, 60)")
    oracle.run("CREATE UNIQUE INDEX named ON t (lower(s)) WHERE u > 5", site=2)
    agree(oracle,
          "INSERT INTO t VALUES (5, 60, 'x', 0, 0)",
          "INSERT INTO t VALUES (5, NULL, 'x', 0, 0), (605, NULL, 'x', 0, 1)",
          "INSERT INTO t VALUES (5, 99, 'NAME60', 0, 0)",
          "INSERT INTO t VALUES (5, 0, 'NAME60', 0, 0), (605, 99, 'NAME1', 0, 1)",
          "INSERT INTO t VALUES (5, 99, 'x', 60, NULL)",
          "INSERT INTO t VALUES (5, 99, 'x', 0, 0), (605, 99, 'y', 0, 1)",
          "UPDATE t SET u = 60 WHERE id = 10",
          "UPDATE t SET u = u + 100, s = s || '!'",
          "UPDATE t SET s = 'name60' WHERE id = 10; UPDATE t SET u = 99 WHERE id = 10",
          "UPDATE t SET id = 605, u = u WHERE id = 10",
          "UPDATE t SET id = 605, u = 30 WHERE id = 10",
          "DELETE FROM t WHERE u = 60; INSERT INTO t VALUES (5, 60, 'x', 0, 0)",
          "MERGE INTO t USING (VALUES (60), (61)) s (u) ON t.u = s.u WHEN MATCHED THEN UPDATE SET s = 'x' "
          "WHEN NOT MATCHED THEN INSERT VALUES (5, s.u, 'y', 0, 0)",
          "MERGE INTO t USING (VALUES (5)) s (id) ON t.id = s.id WHEN NOT MATCHED THEN INSERT VALUES (5, 60)",
          "WITH w AS (INSERT INTO t VALUES (5, 60)) SELECT 1",
          """DO $$ BEGIN FOR n IN 59..62 LOOP
                 BEGIN INSERT INTO t VALUES (n - 60, n, NULL, -n); EXCEPTION WHEN unique_violation THEN NULL; END;
             END LOOP; END $$""")


def test_exclusion_constraints_hold(oracle):
    make(oracle, "r int4range, EXCLUDE USING gist (r WITH &&)", "int4range(n * 10, n * 10 + 5)")
    agree(oracle,
          "INSERT INTO t VALUES (5, '[603, 700)')",
          "INSERT INTO t VALUES (5, '[605, 700)'), (6, 'empty'), (605, 'empty'), (606, NULL)",
          "INSERT INTO t VALUES (5, '[700, 710)'), (605, '[705, 720)')",
          "UPDATE t SET r = '[300, 301)' WHERE id = 600",
          "UPDATE t SET r = int4range(lower(r), upper(r) + 5)",
          "INSERT INTO t VALUES (5, '[603, 700)'), (6, '[700, 710)'), (605, '[705, 720)') ON CONFLICT DO NOTHING",
          "INSERT INTO t VALUES (600, '[10, 11)') ON CONFLICT (id) DO NOTHING",
          "INSERT INTO t VALUES (605, '[10, 11)') ON CONFLICT (id) DO NOTHING")


@pytest.mark.parametrize("constraint", ["UNIQUE (u)", "EXCLUDE (u WITH =)"])
def test_deferrable_constraints_let_duplicates_pass(oracle, constraint):
    make(oracle, f"u int, note text, {constraint} DEFERRABLE", "n", key="PRIMARY KEY DEFERRABLE")
    deferred = "SET CONSTRAINTS ALL DEFERRED; "
    agree(oracle,
          "UPDATE t SET u = 61 - u",
          "UPDATE t SET id = id + 10",
          "UPDATE t SET u = 60 WHERE id = 10",
          "INSERT INTO t VALUES (600, 0)",
          "WITH w AS (INSERT INTO t VALUES (5, 60)) SELECT 1",
          "WITH w AS (DELETE FROM t WHERE u = 60) INSERT INTO t VALUES (5, 60)",
          "INSERT INTO t SELECT -n, 60 + n % 1200 FROM generate_series(1, 1200) n",
          "INSERT INTO t VALUES (5, 60) ON CONFLICT DO NOTHING",
          deferred + "INSERT INTO t VALUES (5, 60), (300, 0); DELETE FROM t WHERE id = 600 OR u = 30",
          deferred + "INSERT INTO t VALUES (5, 60); UPDATE t SET note = 'again' WHERE id = 5",
          deferred + "INSERT INTO t VALUES (5, 60); UPDATE t SET id = 305 WHERE id = 5",
          deferred + "INSERT INTO t VALUES (5, 0); ALTER TABLE t ADD later int")
    for site in oracle.cluster.sites:
        assert oracle.fails(f"BEGIN; {deferred} INSERT INTO t VALUES (5, 60); COMMIT", site=site) in ("23505", "23P01")


def test_on_conflict_finds_the_row_at_any_node(oracle):
    make(oracle, "u int UNIQUE, s text UNIQUE, hits int DEFAULT 0", "n, n")
    upsert = "ON CONFLICT (u) DO UPDATE SET hits = t.hits + 1"
    agree(oracle,
          f"INSERT INTO t VALUES (5, 60), (305, 1), (605, 30), (606, 61) {upsert} RETURNING *",
          f"INSERT INTO t VALUES (5, 99), (605, 99) {upsert}",
          f"INSERT INTO t VALUES (10, 60, '30') {upsert} WHERE t.id > 0 RETURNING *",
          f"INSERT INTO t VALUES (5, 99, '60') {upsert}",
          f"INSERT INTO t VALUES (5, 60) {upsert}, id = excluded.id RETURNING *",
          f"INSERT INTO t VALUES (5, 60) {upsert}, s = '1'",
          "INSERT INTO t VALUES (600, 1, '1') ON CONFLICT (id) DO UPDATE SET hits = 1",
          "INSERT INTO t VALUES (5, 60, 'a'), (6, 98, '60'), (7, 99, 'b'), (605, 99, 'c') ON CONFLICT DO NOTHING")


def test_foreign_keys_refer_to_a_unique_column(oracle):
    make(oracle, "u int UNIQUE, boss int REFERENCES t (u) ON UPDATE CASCADE ON DELETE SET NULL", "n, 61 - n")
    agree(oracle, "INSERT INTO t VALUES (5, 0, 60), (605, 99, 0)", "INSERT INTO t VALUES (5, 0, 61)",
          "UPDATE t SET u = 99 WHERE u = 60", "DELETE FROM t WHERE u = 1", "UPDATE t SET id = 5 WHERE u = 60")


def test_a_table_without_a_key_splits_and_stays_unique(oracle):
    make(oracle, "u int", "n", key="UNIQUE")
    agree(oracle, "INSERT INTO t VALUES (10)", "INSERT INTO t VALUES (600)", "UPDATE t SET id = 300 WHERE u = 1")


@pytest.mark.parametrize("timing", ["", "DEFERRABLE"])
def test_copy_checks_its_rows(oracle, timing):
    make(oracle, f"u int UNIQUE {timing}", "n")
    session = oracle.connection(2)
    with pytest.raises(errors.UniqueViolation, match=r"\(u\)=\(100\)"):
        with session.cursor().copy("COPY t FROM STDIN") as copy:
            for n in range(2500):
                copy.write_row((1000 + n, 100 + n))
            copy.write_row((5, 100))
    assert value(session, "SELECT count(*) FROM t") == 60


def test_new_constraints_are_validated_across_nodes(oracle):
    make(oracle, "u int, x numeric", "n % 59, CASE n WHEN 60 THEN 1.1 ELSE n END")
    oracle.run("ALTER TABLE t ADD UNIQUE (x)", site=2)
    for site, sql in enumerate(["ALTER TABLE t ADD UNIQUE (u)", "ALTER TABLE t ADD EXCLUDE (u WITH =) DEFERRABLE",
                                "CREATE UNIQUE INDEX ON t ((u + 1)) WHERE u < 2", "ALTER TABLE t ALTER x TYPE int"]):
        assert oracle.fails(sql, site=site % 3 + 1) in ("23505", "23P01")
    agree(oracle, "ALTER TABLE t ADD UNIQUE (u)", "CREATE UNIQUE INDEX ON t (u) WHERE u > 1")
    assert oracle.fails("CREATE UNIQUE INDEX CONCURRENTLY one ON t (u)", site=3) == "23505"
    oracle.everywhere("SELECT indisvalid, indisready FROM pg_index WHERE indexrelid = 'one'::regclass")
    assert oracle.fails("REINDEX TABLE t") == oracle.fails("REINDEX INDEX CONCURRENTLY one", site=2) == "23505"
    oracle.run("DELETE FROM t WHERE id = 600")
    oracle.run("REINDEX INDEX one")
    oracle.run("CREATE UNIQUE INDEX CONCURRENTLY ON t ((-u))")
    agree(oracle, "INSERT INTO t VALUES (605, 1)")
    oracle.spread("t")


@pytest.mark.parametrize("constraint", ["UNIQUE (u)", "EXCLUDE (u WITH =)", "UNIQUE (u) INITIALLY DEFERRED"])
def test_the_second_writer_waits_for_the_first(oracle, constraint):
    make(oracle, f"u int, CONSTRAINT one {constraint}", "n")
    first, second = oracle.connection(2), oracle.connection(3)
    waiting = "SELECT count(*) FROM sd.activity WHERE waits_for LIKE '%transaction%'"
    cases = [(level, "COMMIT") for level in LEVELS] + [(LEVELS[0], "ROLLBACK")]
    with concurrent.futures.ThreadPoolExecutor(1) as pool:
        for n, (level, end) in enumerate(cases, start=1):
            first.execute(f"BEGIN ISOLATION LEVEL {level}; INSERT INTO t VALUES ({n}, {-n})")
            rival = pool.submit(second.execute,
                                f"BEGIN ISOLATION LEVEL {level}; INSERT INTO t VALUES ({600 + n}, {-n}); COMMIT")
            wait_until(lambda: value(oracle.connection(1), waiting), "the second to wait")
            first.execute(end)
            error = rival.exception()
            assert (error and error.diag.constraint_name) == ("one" if end == "COMMIT" else None)
            second.rollback()


@pytest.mark.parametrize("constraint", ["UNIQUE (u)", "EXCLUDE (u WITH =)"])
def test_a_writer_that_is_waited_for_does_not_wait_in_turn(oracle, constraint):
    make(oracle, f"u int, {constraint}", "n")
    waiting = "SELECT count(*) FROM sd.activity WHERE waits_for LIKE '%transaction%'"
    watcher, second = oracle.cluster.connect(), oracle.cluster.connect(options=f"-c search_path={oracle.schema}")
    with concurrent.futures.ThreadPoolExecutor(1) as pool:
        for u, (site, tail) in enumerate(itertools.product(oracle.cluster.sites, ["", "ON CONFLICT DO NOTHING"]), 1):
            first = oracle.connection(site)
            first.execute(f"BEGIN; DELETE FROM t WHERE u = {u}")
            rival = pool.submit(second.execute, f"INSERT INTO t VALUES ({700 + u}, {u})")
            wait_until(lambda: value(watcher, waiting), "the second to wait")
            assert first.execute(f"INSERT INTO t VALUES ({800 + u}, {u}) {tail}").rowcount == 1
            first.execute("COMMIT")
            assert rival.exception().sqlstate in ("23505", "23P01")


def test_racing_writers_leave_each_value_once_while_rows_move(oracle):
    make(oracle, "u int UNIQUE, hits int DEFAULT 1", "-n")
    writers, values = 3, 60

    def write(site):
        session, dice, counted = oracle.connection(site), random.Random(site), 0
        for u in range(values):
            tail = "ON CONFLICT (u) DO UPDATE SET hits = t.hits + 1" if u % 2 else ""
            key = dice.randrange(-300, 300) * 10_000 + u * 10 + site
            with contextlib.suppress(errors.UniqueViolation):
                session.execute(f"INSERT INTO t VALUES ({key}, {u}) {tail}")
                counted += 1
        return counted

    for site in oracle.cluster.sites:
        oracle.connection(site)
    oracle.connection().execute("SELECT sd_alter_table('t', capacity => 4)")
    with concurrent.futures.ThreadPoolExecutor(writers) as pool:
        assert sum(pool.map(write, oracle.cluster.sites)) == values // 2 * (writers + 1)
    assert oracle.connection().execute("SELECT u, hits FROM t WHERE u >= 0 ORDER BY u").fetchall() == \
        [(u, writers if u % 2 else 1) for u in range(values)]


def test_a_look_up_by_a_unique_value_visits_its_node_only(oracle):
    make(oracle, "u int UNIQUE, s varchar, x numeric, UNIQUE (s, x)", "n, 'n' || n, n")
    early = oracle.cluster.connect(2)
    early.execute(f"SET search_path = {oracle.schema}; BEGIN ISOLATION LEVEL REPEATABLE READ; SELECT 1")
    oracle.run("INSERT INTO t VALUES (5, 100), (605, 101)")
    oracle.run("UPDATE t SET u = 102 WHERE u = 30; DELETE FROM t WHERE u = 1")
    for site in oracle.cluster.sites:
        for condition in ["u = 2", "60::int8 = u", "u = 100", "u = 101", "u = 102", "x = 31.00 AND s = 'n31'"]:
            for sql in ["SELECT * FROM t WHERE {}", "SELECT count(*) FROM t WHERE {}"]:
                assert len(sites_visited(oracle.connection(site), sql.format(condition))) == 1
                oracle.run(sql.format(condition), site=site)
        assert not sites_visited(oracle.connection(site), "SELECT * FROM t WHERE u = 999")
    oracle.run("UPDATE t SET id = 6 WHERE u = 59", site=3)
    oracle.everywhere("SELECT * FROM t WHERE u = 59")

    oracle.connection().execute("SELECT sd_alter_table('t', capacity => 7)")
    oracle.spread("t")
    assert [value(early, f"SELECT id FROM t WHERE u = {u}") for u in (1, 30, 59)] == [10, 300, 590]
    early.execute("COMMIT")
    assert len(sites_visited(oracle.connection(2), "SELECT * FROM t WHERE u = 59")) == 1
    oracle.everywhere("SELECT (SELECT id FROM t WHERE u = n) FROM generate_series(1, 102) n")


def test_a_look_up_never_misses_a_value_that_passes_between_nodes(oracle):
    make(oracle, "u int UNIQUE", "n")
    mover, reader, passed = oracle.connection(1), oracle.connection(2), [0]

    def pass_on():
        for u in range(1, 21):
            mover.execute(f"DELETE FROM t WHERE u = {u}; INSERT INTO t VALUES ({1000 + u}, {u})")
            passed.append(u)

    with concurrent.futures.ThreadPoolExecutor(1) as pool:
        passing = pool.submit(pass_on)
        while not passing.done():
            assert value(reader, "SELECT u FROM t WHERE u = %s", [passed[-1] + 1])
        passing.result()
