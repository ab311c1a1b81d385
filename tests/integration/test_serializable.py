"""SERIALIZABLE transactions give the outcome of some serial order, wherever their rows and clients are."""
import contextlib

import pytest
from psycopg import errors

from support.bank import ACCOUNTS, BALANCE, SUM, TOTAL, Bank
from support.queries import value, wait_until


@pytest.fixture
def bank(cluster):
    with contextlib.closing(Bank(cluster)) as made:
        made.run("CREATE TABLE till (id int PRIMARY KEY, cash int); INSERT INTO till VALUES (1, 0), (2, 0)")
        yield made


def begin(bank, site, *statements):
    session = bank.begin(site, "SERIALIZABLE")
    for sql in statements:
        session.execute(sql)
    return session


def commits(session):
    try:
        return session.execute("COMMIT").statusmessage == "COMMIT"
    except errors.SerializationFailure:
        return False


def read(key):
    return f"SELECT balance FROM account WHERE id = {key}"


def write(key):
    return f"UPDATE account SET balance = balance + 1 WHERE id = {key}"


def read_till(key):
    return f"SELECT cash FROM till WHERE id = {key}"


def write_till(key):
    return f"UPDATE till SET cash = cash + 1 WHERE id = {key}"


def test_write_skew_commits_exactly_one(bank):
    for origins, holders in [((1, 2), (1, 2)), ((1, 1), (2, 3)), ((2, 3), (1, 1)), ((1, 1), (1, 1)), ((1, 2), (1, 1))]:
        one, other = bank.keys[holders[0]][0], bank.keys[holders[1]][1]
        pair = begin(bank, origins[0], read(other), write(one)), begin(bank, origins[1], read(one), write(other))
        assert sorted(running.result() for running in [bank.start(commits, each) for each in pair]) == [False, True]
    assert value(bank.connect(3), SUM) == TOTAL + 5


def test_write_skew_on_a_plain_table(bank):
    for origins in (1, 1), (1, 2), (2, 1), (2, 3):
        first = begin(bank, origins[0], read_till(2), write_till(1))
        second = begin(bank, origins[1], read_till(1), write_till(2))
        assert commits(first) and not commits(second)


def test_phantoms(bank):
    for query, insert in [
        ("SELECT count(*) FROM account WHERE balance = 0", "INSERT INTO account VALUES (-1, 0)"),
        (f"SELECT FROM account WHERE id > {ACCOUNTS}", "INSERT INTO account VALUES (1000, 1)"),
        ("SELECT FROM account WHERE id IN (1, 2000::bigint)", "INSERT INTO account VALUES (2000, 1)"),
        ("SELECT FROM till WHERE 3 = id OR id = 4", "INSERT INTO till VALUES (4, 0)"),
        ("SELECT FROM till JOIN account USING (id)", "INSERT INTO till VALUES (5, 0)"),
        ("INSERT INTO account VALUES (1000, 0) ON CONFLICT DO NOTHING", "DELETE FROM account WHERE id = 1000"),
        ("SAVEPOINT s; SELECT FROM till; ROLLBACK TO s", "INSERT INTO till VALUES (6, 0)"),
    ]:
        reader = begin(bank, 1, query, write(30))
        assert commits(begin(bank, 2, insert))
        assert not commits(reader), query


def test_disjoint_keys_all_commit(bank):
    sessions = [begin(bank, n % 3 + 1, read(n), write(n), f"SELECT FROM account WHERE id BETWEEN {n}1 AND {n}3",
                      write(f"{n}2"), f"INSERT INTO account VALUES (-{n}, 0) ON CONFLICT DO NOTHING")
                for n in range(1, 5)]
    sessions += [begin(bank, 1, read_till(key), write_till(key), f"INSERT INTO till VALUES (-{key}, 0)")
                 for key in (1, 2)]
    assert all(running.result() for running in [bank.start(commits, each) for each in sessions])


def test_the_read_only_anomaly(bank):
    """A report sees a closed batch, so a receipt that was begun under it may no longer commit."""
    for report_site in 1, 2:
        receipt = begin(bank, 1, read_till(1), write_till(2))
        assert commits(begin(bank, 1, write_till(1)))
        assert commits(begin(bank, report_site, "SELECT * FROM till"))
        assert not commits(receipt)


def test_a_reader_keeps_its_snapshot_and_commits(bank):
    reader = begin(bank, 2, SUM, "UPDATE account SET balance = 0 WHERE id = -1")
    assert commits(begin(bank, 1, write(1), write(ACCOUNTS)))
    assert value(reader, SUM) == TOTAL
    assert commits(reader)


def test_moves_neither_hide_nor_make_a_conflict(bank):
    bank.run("CREATE TABLE note (id int)")
    readers = {key: begin(bank, 2, read(key), f"INSERT INTO note VALUES ({key})") for key in range(2, ACCOUNTS, 6)}
    scanner = begin(bank, 3, SUM, "INSERT INTO note VALUES (0)")
    bank.run("SELECT sd_alter_table('account', capacity => 4)")
    wait_until(lambda: bank.stored_keys("account") != bank.keys, "rows to move")
    bank.cluster.settle()
    after = bank.stored_keys("account")
    moved = [key for site in after for key in after[site] if key in readers and key not in bank.keys[site]]
    assert commits(scanner)
    assert commits(begin(bank, 1, write(moved[0])))
    assert [key for key, reader in readers.items() if not commits(reader)] == moved[:1]


def test_a_crash_does_not_forget_what_a_prepared_transaction_read(make_cluster):
    def pause_at(point):
        bank.run(f"ALTER SYSTEM SET sd.pause_at = '{point}'")
        bank.run("SELECT pg_reload_conf()")
        wait_until(lambda: value(bank.connect(1), "SHOW sd.pause_at") == point, "the setting to change")

    cluster = make_cluster(settings={"sd.segment_capacity": 20})
    with contextlib.closing(Bank(cluster)) as bank:
        bank.run("CREATE TABLE till (id int PRIMARY KEY, cash int); INSERT INTO till VALUES (1, 0)", site=2)
        pause_at("origin.before_decision")
        first = bank.start(commits, begin(bank, 1, read_till(1), write(bank.keys[3][0])))
        wait_until(lambda: any("paused at" in log for log in cluster.recent_logs().values()), "the pause")
        cluster.kill(2)
        cluster.start()
        second = bank.start(commits, begin(bank, 2, write_till(1)))
        bank.await_lock_waiters(2)
        pause_at("")
        assert first.result() and second.result()
        assert bank.balance(bank.connect(2), 3) == BALANCE + 1


def test_a_plain_table_that_was_read_may_be_truncated(bank):
    begin(bank, 2, "CREATE TABLE scratch (id int)", "SELECT FROM scratch", "TRUNCATE scratch", "COMMIT")
    session = begin(bank, 1, "SELECT FROM till", "TRUNCATE till", "COMMIT")
    assert value(session, "SELECT count(*) FROM till") == 0


@pytest.mark.parametrize("ending", [
    "TRUNCATE account", "DROP TABLE account", "ALTER TABLE account ALTER balance TYPE int8"])
def test_a_table_that_was_read_may_be_emptied_rewritten_or_dropped(bank, ending):
    bank.run("CREATE TABLE summary (total bigint)")
    stale, fresh = bank.begin(2, "SERIALIZABLE"), bank.connect(2)
    stale.execute(f"INSERT INTO summary {SUM}")
    bank.add(bank.connect(3), 3, 1)
    with pytest.raises(errors.SerializationFailure):
        stale.execute(ending)
    stale.execute("ROLLBACK")
    fresh.execute(f"BEGIN ISOLATION LEVEL SERIALIZABLE; INSERT INTO summary {SUM}; {ending}; COMMIT")
    assert value(fresh, "SELECT total FROM summary") == TOTAL + 1
