"""Cycles of waits across sites get exactly one victim, and sd.activity shows who waits for whom."""
import concurrent.futures
import contextlib
import os
import re
import signal
import time

import psycopg
import pytest
from psycopg.rows import namedtuple_row

from support import Cluster, column, value, wait_until
from support.cluster import children_of

TIMEOUT_S = 0.5
SETTINGS = {"sd.segment_capacity": 20, "deadlock_timeout": f"{int(TIMEOUT_S * 1000)}ms"}


class Stage:
    """A table `t` with rows at three sites, and clients that run statements in the background."""

    def __init__(self, cluster):
        self.cluster = cluster
        self.admin = cluster.connect(1)
        self.admin.execute("CREATE TABLE t (id int PRIMARY KEY, n int NOT NULL DEFAULT 0)")
        self.admin.execute("INSERT INTO t SELECT generate_series(1, 55)")
        cluster.settle()
        self.first_key = {}
        for site in cluster.sites:
            with cluster.connect(site) as connection:
                connection.execute("TABLE t; SET sd.local_only = on")  # A stale image would send waits astray.
                self.first_key[site] = value(connection, "SELECT min(id) FROM t")
        self.threads = concurrent.futures.ThreadPoolExecutor(8)

    def update(self, site, row=0):
        """A statement that changes a row stored at that site."""
        return f"UPDATE t SET n = n + 1 WHERE id = {self.first_key[site] + row}"

    def begin(self, site, *statements):
        client = self.cluster.connect(site, timeout_s=20)
        client.name = f"site{site}/{client.info.backend_pid}"
        for sql in "BEGIN", *statements:
            client.execute(sql)
        return client

    def finish(self, client, sql):
        """Runs the statement and commits, in the background. The result is the deadlock error, if there was one."""
        def run():
            try:
                client.execute(sql)
                client.execute("COMMIT")
            except psycopg.errors.DeadlockDetected as error:
                client.execute("ROLLBACK")
                assert value(client, "SELECT 1") == 1
                return error
            return None
        return self.threads.submit(run)

    def blocked(self, client, sql):
        """The same, but returns only when the statement waits."""
        result = self.finish(client, sql)
        wait_until(lambda: any(row.transaction == client.name and row.waits_for for row in activity(self.admin)),
                   f"{sql} to wait")
        return result


def lock_here(table):
    """A statement that locks the table at the client's site alone."""
    return f"SET LOCAL sd.propagate_ddl = off; LOCK {table}"


def activity(connection):
    return connection.cursor(row_factory=namedtuple_row).execute("SELECT * FROM sd.activity").fetchall()


def victims(*results):
    return [position for position, result in enumerate(results) if result.result()]


@contextlib.contextmanager
def frozen(cluster, site):
    postmaster = cluster.postmaster(site)
    os.kill(postmaster, signal.SIGSTOP)
    children = children_of(postmaster)
    try:
        for pid in children:
            os.kill(pid, signal.SIGSTOP)
        yield
    finally:
        for pid in *children, postmaster:
            os.kill(pid, signal.SIGCONT)


@pytest.fixture(scope="module")
def own_cluster():
    cluster = Cluster()
    try:
        yield cluster.up(sites=3, settings=SETTINGS)
    finally:
        cluster.destroy()


@pytest.fixture
def stage(own_cluster):
    own_cluster.start()
    with own_cluster.connect(1) as admin:
        admin.execute("DROP SCHEMA public CASCADE; CREATE SCHEMA public")
    stage = Stage(own_cluster)
    yield stage
    own_cluster.end_test()
    stage.threads.shutdown()


@pytest.mark.parametrize("origins", [(1, 2), (2, 1), (3, 3)], ids=["waits away", "waits at origin", "one origin"])
def test_the_transaction_that_closes_a_cycle_is_its_victim(stage, origins):
    one, two = stage.begin(origins[0], stage.update(1)), stage.begin(origins[1], stage.update(2))
    first = stage.blocked(one, stage.update(2))
    start = time.monotonic()
    error = stage.finish(two, stage.update(1)).result()
    assert TIMEOUT_S <= time.monotonic() - start < 10 * TIMEOUT_S
    assert first.result() is None
    assert error.diag.message_primary == "deadlock detected"
    assert re.fullmatch(
        f'Transaction {two.name} waits in process \\d+ at node "site1" for .*; blocked by transaction {one.name}.\n'
        f'Transaction {one.name} waits in process \\d+ at node "site2" for .*; blocked by transaction {two.name}.',
        error.diag.message_detail)
    assert value(two, "SELECT sum(n) FROM t") == 2
    log = stage.cluster.directory / "site1.log"
    wait_until(lambda: f"Transaction {one.name}: {stage.update(2)}" in log.read_text(), "the statements in the log")


def test_three_transactions_and_a_bystander(stage):
    clients = [stage.begin(site, stage.update(site), stage.update(site, row=1)) for site in (1, 2, 3)]
    results = [stage.blocked(clients[0], stage.update(2)), stage.blocked(clients[1], stage.update(3)),
               stage.finish(clients[2], stage.update(1)), stage.finish(stage.begin(2), stage.update(1, row=1))]
    assert victims(*results) == [2]


def test_separate_cycles_get_a_victim_each(stage):
    clients = {(row, site): stage.begin(site, stage.update(site, row)) for row in range(3) for site in (1, 2)}
    results = {(row, site): stage.finish(client, stage.update(3 - site, row))
               for (row, site), client in clients.items()}
    assert [len(victims(results[row, 1], results[row, 2])) for row in range(3)] == [1, 1, 1]


def test_a_victim_stops_waiting_everywhere(stage):
    idle, one, two = stage.begin(1, lock_here("t")), stage.begin(2, lock_here("t")), stage.begin(3, stage.update(3))
    first = stage.blocked(one, stage.update(3))
    assert victims(first, stage.finish(two, "SELECT count(*) FROM t")) == [1]
    idle.execute("COMMIT")


def test_a_victim_goes_on_from_its_savepoint(stage):
    one, two = stage.begin(1, stage.update(1)), stage.begin(2, stage.update(2), "SAVEPOINT s")
    first = stage.blocked(one, stage.update(2))
    for _ in range(2):
        with pytest.raises(psycopg.errors.DeadlockDetected, match=f"blocked by transaction {one.name}"):
            two.execute(stage.update(1))
        two.execute("ROLLBACK TO s")
    two.execute(stage.update(3))
    two.execute("COMMIT")
    assert first.result() is None
    assert value(two, "SELECT sum(n) FROM t") == 4


@pytest.mark.parametrize("site", [1, 2], ids=["waits at origin", "waits away"])
def test_plpgsql_catches_it(stage, site):
    one, two = stage.begin(3, stage.update(1)), stage.begin(site)
    with pytest.raises(psycopg.errors.DivisionByZero):  # An earlier error must not cost the detail.
        two.execute("SELECT 1 / 0")
    two.execute("ROLLBACK AND CHAIN")
    two.execute(stage.update(2))
    first = stage.blocked(one, stage.update(2))
    two.execute(f"""
        DO $$ DECLARE detail text; BEGIN
          {stage.update(1)};
        EXCEPTION WHEN deadlock_detected THEN
          GET STACKED DIAGNOSTICS detail = PG_EXCEPTION_DETAIL;
          PERFORM set_config('test.detail', detail, false);
        END $$""")
    two.execute("COMMIT")
    assert first.result() is None
    assert f"blocked by transaction {one.name}" in value(two, "SHOW test.detail")
    assert value(two, "SELECT sum(n) FROM t") == 3


@pytest.mark.parametrize("sites", [(1, 2), (1, 1)])
@pytest.mark.parametrize("wants", [("LOCK b", "LOCK a"), ("TABLE b", "LOCK a"), ("TABLE b", "TRUNCATE a")], ids=str)
def test_table_locks(stage, sites, wants):
    stage.admin.execute("CREATE TABLE a (); CREATE TABLE b ()")
    one, two = stage.begin(sites[0], "LOCK a"), stage.begin(sites[1], "LOCK b")
    assert len(victims(stage.finish(one, wants[0]), stage.finish(two, wants[1]))) == 1


def test_a_table_lock_and_a_row_lock(stage):
    stage.admin.execute("CREATE TABLE a ()")
    one, two = stage.begin(1, "LOCK a IN SHARE MODE"), stage.begin(2, stage.update(3))
    assert victims(stage.blocked(one, stage.update(3)), stage.finish(two, "LOCK a")) == [1]


def test_a_schema_change_in_a_cycle_of_its_own_making_only_tries_again(stage):
    stage.admin.execute("CREATE TABLE a ()")
    reader = stage.begin(2, "TABLE a")
    change = stage.blocked(stage.begin(1), "LOCK t, a")
    end = time.monotonic() + 4 * TIMEOUT_S
    while time.monotonic() < end:
        reader.execute("SAVEPOINT s; SELECT count(*) FROM t; ROLLBACK TO s")
    reader.execute("COMMIT")
    assert change.result() is None


def test_placement_locks(stage):
    for site, table in (1, "a"), (2, "b"):
        stage.cluster.connect(site).execute(f"CREATE TABLE {table} (id int PRIMARY KEY)")
    alter = "SELECT sd_alter_table('{}', capacity => 30)".format
    one, two = stage.begin(1, alter("a")), stage.begin(2, alter("b"))
    results = stage.finish(one, alter("b")), stage.finish(two, alter("a"))
    (victim,) = victims(*results)
    assert 'the placement of relation "a"' in results[victim].result().diag.message_detail


def test_a_wait_behind_a_queued_locker(stage):
    reader = stage.begin(1, "SELECT pg_advisory_xact_lock_shared(1)")
    writer, latecomer = stage.begin(1), stage.begin(1, stage.update(2))
    assert victims(stage.blocked(writer, "SELECT pg_advisory_xact_lock(1)"),
                   stage.blocked(latecomer, "SELECT pg_advisory_xact_lock_shared(1)"),
                   stage.finish(reader, stage.update(2))) == [2]


def test_a_queue_within_one_site_is_reordered_without_a_victim(stage):
    reader = stage.begin(1, "SELECT pg_advisory_xact_lock_shared(1)")
    writer, latecomer = stage.begin(1), stage.begin(1, stage.update(1), stage.update(2))
    assert victims(stage.blocked(writer, "SELECT pg_advisory_xact_lock(1)"),
                   stage.blocked(latecomer, "SELECT pg_advisory_xact_lock_shared(1)"),
                   stage.finish(reader, stage.update(1))) == []


def stall_after_prepare(stage):
    """A transaction from site 1 is prepared at site 2, and waits to record its decision. Returns who holds it up."""
    committer, obstacle = stage.begin(1, stage.update(1), stage.update(2)), stage.begin(1, "LOCK sd.decision")
    commit = stage.blocked(committer, "COMMIT")
    wait_until(lambda: any(row.part == "prepared" for row in activity(stage.admin)), "the prepare")
    return committer, commit, obstacle


def test_a_lock_held_by_a_prepared_transaction(stage):
    stage.cluster.connect(2).execute("CREATE TABLE a ()")
    committer, commit, obstacle = stall_after_prepare(stage)
    (prepared,) = [row for row in activity(stage.admin) if row.part == "prepared"]
    assert (prepared.transaction, prepared.node, prepared.state) == (committer.name, "site2", "prepared")
    locker = stage.blocked(stage.begin(2, lock_here("a")), lock_here("t"))
    assert victims(commit, locker, stage.finish(obstacle, "TABLE a")) == [2]


def test_long_waits_are_left_alone(stage):
    holder = stage.begin(1, stage.update(1))
    one, two = stage.begin(2, stage.update(2)), stage.begin(3, stage.update(3))
    results = stage.blocked(one, stage.update(1)), stage.blocked(two, stage.update(2))
    time.sleep(4 * TIMEOUT_S)
    holder.execute("COMMIT")
    assert victims(*results) == []


def test_short_waits_cause_no_messages(stage):
    watcher = stage.cluster.connect(2)
    asked = "SELECT count(*) FROM pg_stat_activity WHERE query = 'SELECT sd.site_report()'"
    wait_until(lambda: value(watcher, asked) == 0, "earlier surveys to end")
    holder = stage.begin(1, stage.update(1))
    impatient = stage.cluster.connect(1, options=f"-c lock_timeout={int(TIMEOUT_S * 250)}")
    for _ in range(8):
        with pytest.raises(psycopg.errors.LockNotAvailable):
            impatient.execute(stage.update(1))
        assert value(watcher, asked) == 0
    patient = stage.begin(1)
    result = stage.finish(patient, stage.update(1))
    wait_until(lambda: value(watcher, asked) == 1, "a long wait to be looked into")
    holder.execute("COMMIT")
    assert result.result() is None


@pytest.mark.parametrize("mishap", ["down", "frozen"])
def test_a_silent_site_does_not_stop_detection(stage, mishap):
    one, two = stage.begin(1, stage.update(1)), stage.begin(2, stage.update(2))
    first = stage.blocked(one, stage.update(2))
    if mishap == "down":
        stage.cluster.stop(3)
    with frozen(stage.cluster, 3) if mishap == "frozen" else contextlib.nullcontext():
        start = time.monotonic()
        assert victims(first, stage.finish(two, stage.update(1))) == [1]
        assert time.monotonic() - start < 7 * TIMEOUT_S  # Less than it takes to give up on a connection.
        assert [row.node for row in activity(one) if row.state == "unreachable"] == ["site3"]


def test_activity_is_the_same_from_every_site(stage):
    holder, waiter = stage.begin(1, stage.update(2)), stage.begin(3)
    unrelated = stage.begin(1, "SELECT 1")
    result = stage.blocked(waiter, stage.update(2))
    views = [activity(stage.cluster.connect(site)) for site in stage.cluster.sites]
    ours = [[row for row in view if row.transaction in (holder.name, waiter.name, unrelated.name)] for view in views]
    assert ours[0] == ours[1] == ours[2]
    assert [(row.transaction, row.origin, row.node, row.part, row.state, row.blocked_by) for row in ours[0]] == [
        (holder.name, "site1", "site1", "origin", "idle in transaction", None),
        (holder.name, "site1", "site2", "participant", "idle in transaction", None),
        (waiter.name, "site3", "site2", "participant", "active", [holder.name]),
        (waiter.name, "site3", "site3", "origin", "active", None)]
    waiting = ours[0][2]
    assert waiting.query == stage.update(2) and waiting.waits_for.startswith("ShareLock on transaction")
    assert waiting.xact_start < waiting.wait_start
    holder.execute("COMMIT")
    assert result.result() is None
    wait_until(lambda: not activity(unrelated), "the view to empty, within one transaction")


def test_activity_hides_what_pg_stat_activity_hides(stage):
    stage.admin.execute("CREATE ROLE ann LOGIN PASSWORD 'a'; CREATE ROLE bob; CREATE ROLE eye IN ROLE pg_monitor;"
                        "GRANT USAGE ON SCHEMA public TO ann; GRANT ALL ON t TO ann")
    ann = stage.cluster.connect(1, user="ann", password="a")
    ann.execute("BEGIN")
    ann.execute(stage.update(2))

    def seen_by(role):
        watcher = stage.cluster.connect(3, options=f"-c role={role}")
        return [(row.state, row.xact_start is not None, row.query) for row in activity(watcher) if row.usename == "ann"]
    assert seen_by("ann") == seen_by("eye") == [("idle in transaction", True, stage.update(2))] * 2
    assert seen_by("bob") == [(None, False, "<insufficient privilege>")] * 2
    ann.execute("ROLLBACK")
    for sql in "SELECT sd.site_report()", "SELECT sd.end_waits('')":
        with pytest.raises(psycopg.errors.InsufficientPrivilege):
            ann.execute(sql)


def test_activity_shows_what_is_in_doubt(stage):
    stall_after_prepare(stage)
    watcher, waiter = stage.cluster.connect(3), stage.begin(2)
    result = stage.blocked(waiter, lock_here("t"))
    stage.cluster.kill(1)
    rows = activity(watcher)
    (doubt,) = [row for row in rows if row.state == "in doubt"]
    assert (doubt.origin, doubt.node) == ("site1", "site2")
    assert [doubt.gid] == column(stage.cluster.connect(2), "SELECT gid FROM pg_prepared_xacts")
    assert [row.blocked_by for row in rows if row.transaction == waiter.name] == [[doubt.gid]]
    assert [row.node for row in rows if row.state == "unreachable"] == ["site1"]
    stage.cluster.start()
    assert result.result() is None


def test_a_victim_at_one_site_stops_waiting_at_another(stage):
    """The first is site 3's own victim while it also waits at site 2. Its lock at site 1 must not make a second."""
    keys = stage.first_key
    stage.admin.execute(f"DELETE FROM t WHERE id IN ({keys[2] + 5}, {keys[3] + 5})")
    insert = f"INSERT INTO t VALUES ({keys[2] + 5}), ({keys[3] + 5})"
    first, second = stage.begin(1, stage.update(1), stage.update(3)), stage.begin(2, insert)
    results = stage.blocked(first, insert), stage.finish(second, f"{stage.update(3)}; {stage.update(1)}")
    assert len(victims(*results)) == 1
