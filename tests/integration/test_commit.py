"""A transaction ends the same way at every site, whatever fails."""
import contextlib
import os
import signal
import time

import psycopg
import pytest
from psycopg import errors

from support.bank import BALANCE, SUM, TOTAL, Bank
from support.cluster import Cluster, children_of
from support.queries import value, wait_until

PREPARED = "SELECT count(*) FROM pg_prepared_xacts"


@pytest.fixture(scope="module")
def own_cluster():
    cluster = Cluster()
    try:
        yield cluster.up(sites=3, settings={"sd.segment_capacity": 20})
    finally:
        cluster.destroy()


@pytest.fixture
def bank(own_cluster):
    with contextlib.closing(Bank(own_cluster)) as made:
        try:
            yield made
        finally:
            own_cluster.start()
            for site in own_cluster.sites:
                arm(made, site, "pause_at", "")
                arm(made, site, "fail_at", "")
        await_nothing_prepared(made)
    own_cluster.end_test()


def arm(bank, site, setting, point):
    with bank.connect(site) as session:
        if value(session, f"SHOW sd.{setting}") != point:
            session.execute(f"ALTER SYSTEM SET sd.{setting} = '{point}'")
            session.execute("SELECT pg_reload_conf()")
            wait_until(lambda: value(session, f"SHOW sd.{setting}") == point, "the setting to change")


def await_pause(bank, point):
    wait_until(lambda: any(f'paused at fault point "{point}"' in log for log in bank.cluster.recent_logs().values()),
               point)


def await_nothing_prepared(bank):
    for site in bank.cluster.sites:
        with bank.connect(site) as session:
            wait_until(lambda: value(session, PREPARED) == 0, f"site{site} to have nothing prepared")


def assert_gains(bank, expected):
    for site in bank.cluster.sites:
        assert bank.gains(bank.connect(site)) == expected


def kill_origin_at(bank, point):
    """Leaves a transfer from site 2 to site 3 in doubt at both."""
    origin = bank.connect(1)
    origin.execute(f"SET sd.pause_at = '{point}'")
    running = bank.start(bank.transfer, origin, 2, 3)
    await_pause(bank, point)
    bank.cluster.kill(1)
    with pytest.raises(psycopg.OperationalError):
        running.result()


@contextlib.contextmanager
def frozen(cluster, site):
    postmaster = cluster.postmaster(site)
    os.kill(postmaster, signal.SIGSTOP)
    processes = children_of(postmaster)
    try:
        for pid in processes:
            os.kill(pid, signal.SIGSTOP)
        yield
    finally:
        for pid in [*processes, postmaster]:
            os.kill(pid, signal.SIGCONT)


@contextlib.contextmanager
def within(seconds):
    start = time.monotonic()
    yield
    assert time.monotonic() - start < seconds


def test_a_frozen_origin_loses_its_locks_and_slows_no_plan(bank):
    origin, session = bank.begin(3), bank.connect(2)
    assert value(session, SUM) == TOTAL
    bank.add(origin, 2, 1000)
    with frozen(bank.cluster, 3):
        session.execute("SET statement_timeout = '90s'")
        bank.add(session, 2, 1)
        with within(3.5):  # Less than the wait for a connection.
            assert value(session, "SELECT a.balance + b.balance FROM account a, account b "
                         f"WHERE a.id = {bank.keys[1][0]} AND b.id = {bank.keys[2][0]}") == 2 * BALANCE + 1
    with pytest.raises(psycopg.OperationalError):
        origin.execute("COMMIT")
    assert bank.balance(session, 2) == BALANCE + 1


def test_commit_and_rollback_reach_every_site(bank):
    session, expected = bank.connect(1), {}
    for writers in [2], [1, 2], [2, 3], [1, 2, 3]:
        for ending in "ROLLBACK", "COMMIT":
            session.execute("BEGIN")
            for site in writers:
                bank.add(session, site, 1)
            session.execute(ending)
        expected |= {site: expected.get(site, 0) + 1 for site in writers}
        assert_gains(bank, expected)
        assert [value(bank.connect(site), PREPARED) for site in bank.cluster.sites] == [0, 0, 0]


def test_savepoints_reach_participants(bank):
    session = bank.begin(1)
    bank.add(session, 2, 1)
    session.execute("SAVEPOINT outer_one")
    session.execute("SAVEPOINT inner_one")
    bank.add(session, 2, 10)
    bank.add(session, 3, 10)
    session.execute("RELEASE inner_one")
    with pytest.raises(errors.NotNullViolation):
        bank.add(session, 3, "NULL")
    session.execute("ROLLBACK TO outer_one")
    bank.add(session, 3, 100)
    session.execute("COMMIT")
    assert_gains(bank, {2: 1, 3: 100})


@pytest.mark.parametrize("how", ["cancel", "statement_timeout", "lock_timeout"])
def test_a_participant_stops_waiting_when_its_origin_does(bank, how):
    holder, session = bank.begin(2), bank.connect(1)
    bank.add(holder, 2, 1)
    if how != "cancel":
        session.execute(f"SET {how} = 500")
    running = bank.start(bank.transfer, session, 3, 2)
    if how == "cancel":
        bank.await_lock_waiters(2)
        session.cancel()
    with pytest.raises(errors.LockNotAvailable if how == "lock_timeout" else errors.QueryCanceled):
        running.result()
    bank.await_lock_waiters(2, count=0)
    holder.execute("COMMIT")
    session.execute("RESET statement_timeout")
    assert bank.gains(session) == {2: 1}


@pytest.mark.parametrize("site, point", [
    (3, "participant.before_prepare"), (3, "participant.after_prepare"), (1, "origin.before_decision")])
def test_an_error_before_the_decision_rolls_back_everywhere(bank, site, point):
    arm(bank, site, "fail_at", point)
    session = bank.connect(1)
    for _ in range(7):
        with pytest.raises(psycopg.Error, match=point):
            bank.transfer(session, 2, 3)
        assert [value(bank.connect(each), PREPARED) for each in (2, 3)] == [0, 0]
    assert bank.gains(session) == {}
    arm(bank, site, "fail_at", "")
    bank.transfer(session, 2, 3)
    assert_gains(bank, {2: -7, 3: 7})


@pytest.mark.parametrize("site, point", [(1, "origin.after_decision"), (3, "participant.before_finish")])
def test_an_error_after_the_decision_is_made_good(bank, site, point):
    arm(bank, site, "fail_at", point)
    bank.transfer(bank.connect(1), 2, 3)
    assert_gains(bank, {2: -7, 3: 7})


@pytest.mark.parametrize("point, gains", [("origin.before_decision", {}), ("origin.after_decision", {2: -7, 3: 7})])
def test_recovery_does_what_a_killed_origin_decided(bank, point, gains):
    kill_origin_at(bank, point)
    bank.cluster.kill(3)
    bank.cluster.start()
    assert_gains(bank, gains)


@pytest.mark.parametrize("point, gains", [
    ("participant.after_prepare", {}), ("participant.before_finish", {2: -7, 3: 7})])
def test_a_killed_participant_learns_the_outcome(bank, point, gains):
    arm(bank, 3, "pause_at", point)
    running = bank.start(bank.transfer, bank.connect(1), 2, 3)
    await_pause(bank, point)
    bank.cluster.kill(3)
    assert running.exception() is None if gains else isinstance(running.exception(), errors.ConnectionFailure)
    bank.cluster.start()
    assert bank.balance(bank.connect(3), 3) == BALANCE + gains.get(3, 0)
    assert_gains(bank, gains)


def test_losing_the_only_writer_in_its_commit_leaves_the_outcome_unknown(bank):
    arm(bank, 3, "pause_at", "participant.before_commit")
    running = bank.start(bank.add, bank.connect(1), 3, 1)
    await_pause(bank, "participant.before_commit")
    bank.cluster.kill(3)
    assert isinstance(running.exception(), errors.TransactionResolutionUnknown)


def test_a_transaction_in_doubt_holds_up_only_the_readers_of_its_rows(bank):
    for site in 2, 3:
        bank.run(f"CREATE TABLE other{site} AS SELECT 1 AS n", site)
    session = bank.connect(2)
    assert value(session, SUM) == TOTAL  # It learns the placement while the home is up.
    kill_origin_at(bank, "origin.after_decision")
    untouched = f"id IN ({bank.keys[2][1]}, {bank.keys[3][1]})"
    assert value(session, "SELECT count(*) FROM other2, other3") == 1
    for level in "READ COMMITTED", "REPEATABLE READ", "SERIALIZABLE":
        session.execute(f"BEGIN ISOLATION LEVEL {level}")
        assert value(session, f"{SUM} WHERE {untouched}") == 2 * BALANCE
        for site in 2, 3:
            low, high = bank.keys[site][1:3]
            assert value(session, f"{SUM} WHERE id BETWEEN {low} AND {high}") == 2 * BALANCE
        assert session.execute(f"UPDATE account SET balance = balance WHERE {untouched}").rowcount == 2
        session.execute("COMMIT")
    session.execute("SET statement_timeout = 300")
    for keys in bank.keys[2][0], bank.keys[3][0], f"{bank.keys[2][1]}, {bank.keys[3][0]}":
        with pytest.raises(errors.QueryCanceled):
            session.execute(f"{SUM} WHERE id IN ({keys})")
    session.execute("RESET statement_timeout")
    with within(15), pytest.raises(errors.LockNotAvailable, match="in doubt") as caught:
        bank.balance(session, 2)
    assert "site1" in caught.value.diag.message_hint


def test_a_commit_that_was_seen_is_no_later_than_a_snapshot_which_leaves_out_its_origin(bank):
    writer, reader = bank.begin(1), bank.connect(2)
    assert value(reader, SUM) == TOTAL
    bank.add(writer, 1, -1)
    bank.add(writer, 3, 1)
    writer.execute("SET sd.clock_skew = 500")
    arm(bank, 3, "pause_at", "participant.before_finish")
    committing = bank.start(writer.execute, "COMMIT")
    await_pause(bank, "participant.before_finish")
    assert bank.balance(bank.connect(1), 1) == BALANCE - 1
    assert value(reader, f"{SUM} WHERE id IN ({bank.keys[2][0]}, {bank.keys[3][0]})") == 2 * BALANCE + 1
    arm(bank, 3, "pause_at", "")
    committing.result()
    time.sleep(0.5)  # Until the time has come that the clocks were put ahead to.


@pytest.mark.parametrize("site, sql", [
    (2, "SELECT 1 FROM card WHERE id = 1"),
    (2, "DELETE FROM card RETURNING 1"),
    (3, "SELECT count(*) FROM card"),
    (3, "SELECT id FROM card WHERE code = 'x'"),
    (3, "SELECT 1 FROM account WHERE id = {key} AND balance = 0"),
    (3, "COPY card (id) TO STDOUT"),
])
def test_whoever_has_seen_a_commit_at_one_site_sees_it_at_the_others(bank, site, sql):
    bank.run("CREATE TABLE card (id int PRIMARY KEY, code text); CREATE INDEX ON card (code)", site=3)
    reader, writer, key = bank.connect(site), bank.begin(1), bank.keys[3][0]
    bank.add(writer, 1, 1)
    with writer.transaction():
        writer.execute(f"INSERT INTO card VALUES (1, 'x'); UPDATE account SET balance = 0 WHERE id = {key}")
    arm(bank, 3, "pause_at", "participant.before_finish")
    committing = bank.start(writer.execute, "COMMIT")
    await_pause(bank, "participant.before_finish")
    assert bank.balance(reader, 1) == BALANCE + 1
    # Recovery ends the transaction before the paused backend does.
    if sql.startswith("COPY"):
        with reader.cursor().copy(sql) as copy:
            assert list(copy.rows()) == [("1",)]
    else:
        assert value(reader, sql.format(key=key)) == 1
    arm(bank, 3, "pause_at", "")
    committing.result()


@pytest.mark.parametrize("site", [2, 3])
def test_a_child_that_is_still_committing_keeps_its_parent(bank, site):
    bank.run("CREATE TABLE card (id int PRIMARY KEY, account int REFERENCES account)", site=3)
    key, deleter = bank.keys[2][0], bank.connect(site)
    arm(bank, 3, "pause_at", "participant.before_finish")
    inserting = bank.start(bank.run, f"INSERT INTO card VALUES (1, {key})")
    await_pause(bank, "participant.before_finish")
    with pytest.raises(errors.ForeignKeyViolation):
        deleter.execute(f"DELETE FROM account WHERE id = {key}")
    arm(bank, 3, "pause_at", "")
    inserting.result()


def assert_names_site3(session, sql):
    with within(10), pytest.raises(errors.ConnectionFailure, match='node "site3" is not reachable') as caught:
        session.execute(sql)
    assert "keys" in caught.value.diag.message_detail and "account" in caught.value.diag.message_detail


def test_a_stopped_site_is_named_and_the_session_outlives_it(bank):
    session, unaware, writer = bank.connect(1), bank.connect(2), bank.begin(1)
    assert value(session, SUM) == value(unaware, SUM) == TOTAL
    writer.execute(f"UPDATE account SET balance = 0 WHERE id IN ({bank.keys[2][1]}, {bank.keys[3][1]})")
    bank.cluster.stop(3)
    assert_names_site3(session, SUM)
    assert_names_site3(session, f"DELETE FROM account WHERE id = {bank.keys[3][0]}")
    bank.transfer(session, 1, 2)
    bank.cluster.start()
    with pytest.raises(errors.ConnectionFailure):
        writer.execute("COMMIT")
    for each in session, unaware, writer:
        assert (bank.gains(each), value(each, SUM)) == ({1: -7, 2: 7}, TOTAL)


def test_a_frozen_site_is_named_and_then_left_out(bank):
    session, site2 = bank.connect(1), bank.connect(2)
    assert value(session, SUM) == TOTAL
    with frozen(bank.cluster, 3):
        site2.execute("BEGIN")
        bank.add(site2, 2, 1)
        xid = value(site2, "SELECT pg_current_xact_id()::xid::text")
        site2.execute("COMMIT")
        assert_names_site3(session, SUM)
        with within(2):
            session.execute("BEGIN ISOLATION LEVEL REPEATABLE READ")
            assert bank.balance(session, 2) == BALANCE + 1
            session.execute("COMMIT")
        held = (f"SELECT age(backend_xmin) >= age('{xid}'::xid) FROM pg_stat_activity "
                "WHERE backend_type LIKE '%horizon holder%'")
        wait_until(lambda: not value(site2, held), "the horizon to pass")
    assert value(session, SUM) == TOTAL + 1


def test_a_restarted_site_refuses_an_older_snapshot_and_keeps_its_clock(bank):
    reader, ahead = bank.begin(1, "REPEATABLE READ"), bank.connect(3)
    reader.execute("SELECT 1")
    ahead.execute("SET sd.clock_skew = '3s'")
    bank.add(ahead, 3, 1)
    bank.cluster.kill(3)
    bank.cluster.start()
    with pytest.raises(errors.SerializationFailure, match="too old"):
        bank.balance(reader, 3)
    assert_gains(bank, {3: 1})


def prepare_transfer(bank, name, source=2, destination=3):
    session = bank.begin(1)
    bank.add(session, source, -7)
    bank.add(session, destination, 7)
    session.execute(f"PREPARE TRANSACTION '{name}'")
    return session


def test_a_client_prepares_a_transaction_that_wrote_at_other_sites(bank):
    session = prepare_transfer(bank, "first")
    assert_gains(bank, {})
    earlier = bank.begin(2, "REPEATABLE READ")
    earlier.execute("SELECT 1")
    # A second one that fails to prepare takes nothing of the first with it.
    for name, error in ("first", errors.DuplicateObject), ("spindle:1:2:3", errors.ReservedName):
        with pytest.raises(error):
            session.execute(f"BEGIN; UPDATE account SET balance = 0 WHERE id = {bank.keys[2][1]}; "
                            f"PREPARE TRANSACTION '{name}'")
        session.execute("ROLLBACK")
    with pytest.raises(errors.InsufficientPrivilege):
        session.execute("SET ROLE pg_monitor")
        session.execute("COMMIT PREPARED 'first'")
    bank.connect(1).execute("COMMIT PREPARED 'first'")
    assert [value(bank.connect(site), PREPARED) for site in bank.cluster.sites] == [0, 0, 0]
    assert bank.gains(earlier) == {} and value(earlier, SUM) == TOTAL
    earlier.close()
    prepare_transfer(bank, "second", 1, 3).execute("ROLLBACK PREPARED 'second'")
    assert value(bank.connect(3), PREPARED) == 0
    assert_gains(bank, {2: -7, 3: 7})


def test_a_client_s_prepared_transaction_outlives_crashes(bank):
    prepare_transfer(bank, "kept")
    bank.cluster.kill(1)
    bank.cluster.start()
    bank.cluster.kill(3)
    with pytest.raises(errors.ConnectionFailure):
        bank.run("COMMIT PREPARED 'kept'")
    assert bank.balance(bank.connect(2), 2) == BALANCE
    bank.cluster.start()
    origin = bank.connect(1)
    origin.execute("SET sd.pause_at = 'origin.after_decision'")
    committing = bank.start(origin.execute, "COMMIT PREPARED 'kept'")
    await_pause(bank, "origin.after_decision")
    bank.cluster.kill(1)
    assert committing.exception()
    bank.cluster.start()
    await_nothing_prepared(bank)
    assert_gains(bank, {2: -7, 3: 7})
