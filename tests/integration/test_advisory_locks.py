"""Advisory locks are one set for the whole database."""
import random
from concurrent.futures import ThreadPoolExecutor

import psycopg
import pytest
from psycopg import errors

from support import column, value, wait_until

KEYS = ["1", "-1", "0, 1", "4294967297", "1, 1"]
TAKERS = [f"pg_try_advisory_{level}lock{mode}" for level in ("", "xact_") for mode in ("", "_shared")]
OWN_LOCKS = "SELECT classid, objid, objsubid, mode FROM pg_locks WHERE locktype = 'advisory' AND pid = pg_backend_pid()"


def is_free(connection, key):
    return value(connection, f"SELECT pg_try_advisory_xact_lock({key})")


def await_waiter(cluster):
    home = cluster.connect(1)
    wait_until(lambda: value(home, "SELECT count(*) FROM pg_locks WHERE locktype = 'advisory' AND NOT granted"))


def test_random_sessions_agree_with_one_server(oracle):
    chance = random.Random(4)
    for site in oracle.cluster.sites:
        for session in oracle.sessions(site):
            session.prepare_threshold = None  # DISCARD ALL would drop the driver's statements.
    for _ in range(1500):
        key = chance.choice(KEYS)
        sql = chance.choice([
            *(f"SELECT {taker}({key})" for taker in TAKERS), f"SELECT pg_advisory_unlock({key})",
            f"SELECT pg_advisory_unlock_shared({key})", OWN_LOCKS,
            chance.choice(["BEGIN", "BEGIN", "COMMIT", "ROLLBACK"]),
            chance.choice(["SAVEPOINT s", "SAVEPOINT s", "ROLLBACK TO s", "RELEASE s"]),
            chance.choice(["SELECT pg_advisory_unlock_all()", "DISCARD ALL",
                           f"SELECT 1 / (NOT {TAKERS[2]}({key}))::int",
                           "SELECT pg_advisory_lock(NULL)"])])
        oracle.compare(sql, site=chance.choice(oracle.cluster.sites))
    for site in oracle.cluster.sites:
        oracle.run("ROLLBACK; SELECT pg_advisory_unlock_all()", site=site)
    assert all(is_free(oracle.connection(2), key) for key in KEYS)


@pytest.mark.parametrize("taker", [taker.replace("try_", "") for taker in TAKERS])
def test_a_waiter_gets_the_lock_when_its_holder_leaves(cluster, taker):
    holder, waiter, other = cluster.connect(2), cluster.connect(3), cluster.connect(1)
    holder.execute("SELECT pg_advisory_lock(7, 8)")
    waiter.execute("BEGIN")
    with ThreadPoolExecutor(1) as pool:
        waiting = pool.submit(waiter.execute, f"SELECT {taker}(7, 8)")
        await_waiter(cluster)
        holder.close()
        waiting.result()
    assert value(other, "SELECT pg_try_advisory_xact_lock_shared(7, 8)") == ("shared" in taker)
    waiter.execute("COMMIT")
    assert is_free(other, "7, 8") == ("xact" in taker)


def test_a_wait_that_is_cut_short_leaves_the_other_locks(cluster):
    holder, waiter = cluster.connect(3), cluster.connect(2)
    holder.execute("SELECT pg_advisory_lock(11)")
    waiter.execute("SELECT pg_advisory_lock(12)")
    for limit, error in ("lock_timeout", errors.LockNotAvailable), ("statement_timeout", errors.QueryCanceled):
        with pytest.raises(error):
            waiter.execute(f"SET LOCAL {limit} = '50ms'; SELECT pg_advisory_lock(11)")
    holder.execute("SELECT pg_advisory_unlock(11)")
    assert is_free(holder, 11) and not is_free(holder, 12)


def test_the_next_holder_sees_what_the_last_one_wrote(oracle):
    oracle.run("CREATE TABLE t (id int PRIMARY KEY, n int); INSERT INTO t SELECT generate_series(1, 60), 0")
    oracle.spread("t")

    def count_up(connection):
        for _ in range(15):
            with connection.transaction():
                connection.execute("SELECT pg_advisory_xact_lock(5)")
                seen = value(connection, "SELECT n FROM t WHERE id = 60")
                connection.execute("UPDATE t SET n = %s", [seen + 1])

    with ThreadPoolExecutor(3) as pool:
        list(pool.map(count_up, [oracle.connection(site) for site in oracle.cluster.sites]))
    assert column(oracle.connection(), "SELECT DISTINCT n FROM t") == [45]


def test_a_deadlock_through_a_lock_from_an_earlier_transaction(oracle):
    oracle.run("CREATE TABLE t (id int PRIMARY KEY); INSERT INTO t VALUES (1)", site=2)
    holder, writer = oracle.connection(2), oracle.connection(3)
    holder.execute("SELECT pg_advisory_lock(21)")
    writer.execute("BEGIN; DELETE FROM t")
    with ThreadPoolExecutor(1) as pool:
        waiting = pool.submit(writer.execute, "SELECT pg_advisory_xact_lock(21)")
        await_waiter(oracle.cluster)
        with pytest.raises(errors.DeadlockDetected):
            holder.execute("DELETE FROM t")
        holder.execute("SELECT pg_advisory_unlock(21)")
        waiting.result()
    writer.execute("ROLLBACK")


def test_what_is_refused(oracle, role):
    oracle.run("REVOKE EXECUTE ON FUNCTION pg_advisory_lock(int, int) FROM PUBLIC")
    try:
        assert oracle.fails(f"SET LOCAL ROLE {role}; SELECT pg_advisory_lock(1, 2)", site=2) == "42501"
    finally:
        oracle.run("GRANT EXECUTE ON FUNCTION pg_advisory_lock(int, int) TO PUBLIC")
    with pytest.raises(errors.FeatureNotSupported):
        oracle.connection(2).execute("BEGIN; SELECT pg_advisory_xact_lock(31); PREPARE TRANSACTION 'locked'")
    assert is_free(oracle.connection(3), 31)


def test_sites_that_fail_join_and_leave(make_cluster):
    cluster = make_cluster(sites=2)
    cluster.connect(2).execute("SELECT pg_advisory_lock(1)")
    cluster.up(sites=3)
    third = cluster.connect(3)
    assert not is_free(third, 1)
    third.execute("LISTEN news")
    heard = []
    third.add_notify_handler(lambda note: heard.append(note.payload))

    cluster.kill(2)
    wait_until(lambda: is_free(third, 1), "the dead site's lock to go")
    cluster.connect(1).execute("NOTIFY news, 'without site2'")
    cluster.start()

    in_session, in_transaction, second = cluster.connect(2), cluster.connect(2), cluster.connect(2)
    in_session.execute("SELECT pg_advisory_lock(2)")
    in_transaction.execute("BEGIN; SELECT pg_advisory_xact_lock(3)")
    second.execute("NOTIFY news, 'with all'")
    cluster.kill(1)
    second.execute("NOTIFY news, 'without the home'")
    for connection, sql in (in_transaction, "COMMIT"), (third, "SELECT pg_advisory_lock(4)"):
        with pytest.raises(errors.ConnectionFailure):
            connection.execute(sql)
    with pytest.raises(psycopg.OperationalError, match="advisory locks of this session were lost"):
        in_session.execute("SELECT 1")
    assert in_session.closed
    cluster.start()

    in_transaction.execute("SELECT pg_advisory_lock(2)")
    with pytest.raises(errors.ObjectInUse, match="advisory locks"):
        third.execute("SELECT sd_drop_node('site1')")
    in_transaction.execute("SELECT pg_advisory_unlock(2)")
    third.execute("SELECT sd_drop_node('site1')")
    in_transaction.execute("SELECT pg_advisory_lock(2)")
    assert not is_free(third, 2)
    second.execute("NOTIFY news, 'with a new home'")
    wait_until(lambda: third.execute("") and len(heard) == 4)
    assert heard == ["without site2", "with all", "without the home", "with a new home"]
