"""What concurrent transactions see of each other across sites."""
import concurrent.futures
import contextlib
import random
import subprocess
import threading
import time

import psycopg
import pytest
from psycopg import errors

from support.bank import ACCOUNTS, BALANCE, SUM, TOTAL, Bank
from support.queries import column, rows, value, wait_until

REPEATABLE = "REPEATABLE READ"
MOST_SKEW_MS = 500


@pytest.fixture
def bank(cluster):
    with contextlib.closing(Bank(cluster)) as made:
        yield made


@pytest.fixture
def skewed():
    """Clocks that were put ahead stay so until the time has come. Other tests should not meet them."""
    yield
    time.sleep(MOST_SKEW_MS / 1000)


@contextlib.contextmanager
def repeating(bank, *steps):
    """Runs each step over and over, with a session at the next site."""
    stop = threading.Event()

    def repeat(step, session):
        while not stop.is_set():
            step(session)

    running = [bank.start(repeat, step, bank.connect(n % 3 + 1)) for n, step in enumerate(steps)]
    try:
        yield
    finally:
        stop.set()
        for each in running:
            each.result()


def for_a_while(seconds=1.0, at_least=20):
    end = time.monotonic() + seconds
    rounds = 0
    while rounds < at_least or time.monotonic() < end:
        yield (rounds := rounds + 1)


@contextlib.contextmanager
def paused_statement(bank, session, sql):
    """Starts a query that stops where it calls gate(), until the block ends."""
    bank.run("CREATE TABLE IF NOT EXISTS latch AS SELECT 1 AS id")
    bank.run("CREATE OR REPLACE FUNCTION gate() RETURNS int LANGUAGE sql AS 'SELECT 0 FROM latch FOR SHARE'")
    keeper = bank.begin(1)
    keeper.execute("SELECT FROM latch FOR UPDATE")
    running = bank.start(session.execute, sql)
    bank.await_lock_waiters(1)
    yield running
    keeper.execute("COMMIT")


def split_further(bank):
    """Moves many of the accounts, by making their segments overflow."""
    before = bank.stored_keys("account")
    bank.run("SELECT sd_alter_table('account', capacity => 4)")
    bank.cluster.settle()
    after = bank.stored_keys("account")
    moved = [key for site in before for key in before[site] if key not in after[site]]
    assert moved
    return moved


def start_moving(bank):
    """The same in the background. Returns after long enough for the rows to move, unless a writer holds them."""
    moving = bank.start(split_further, bank)
    concurrent.futures.wait([moving], timeout=1.5)
    return moving


@pytest.mark.parametrize("skew_ms", [0, MOST_SKEW_MS])
def test_no_reader_sees_half_a_transfer(skewed, bank, skew_ms):
    def transfer(session):
        session.execute(f"SET sd.clock_skew = {random.choice([-skew_ms, skew_ms])}")
        low, high = sorted(random.sample(range(1, ACCOUNTS + 1), 2))
        with session.transaction():
            session.execute(f"UPDATE account SET balance = balance - 7 WHERE id = {low}")
            with session.transaction():  # A subtransaction has an xid of its own to rewind.
                session.execute(f"UPDATE account SET balance = balance + 7 WHERE id = {high}")

    readers = [bank.connect(site) for site in (1, 2, 3)]
    halves = f"SELECT ({SUM} WHERE id <= 30) + ({SUM} WHERE id > 30)"
    with repeating(bank, transfer, transfer, transfer):
        for _ in for_a_while():
            for reader in readers:
                assert value(reader, SUM) == value(reader, halves) == TOTAL
                reader.execute(f"BEGIN ISOLATION LEVEL {REPEATABLE}")
                assert sum(value(reader, f"{SUM} WHERE id BETWEEN {low} AND {low + 9}")
                           for low in range(1, ACCOUNTS, 10)) == TOTAL
                reader.execute("COMMIT")


def test_a_commit_is_seen_at_once_though_its_site_runs_ahead(skewed, bank):
    bank.run("CREATE TABLE till AS SELECT 0 AS cash")
    writer, reader = bank.connect(3), bank.connect(1)
    for n in range(1, 31):
        writer.execute(f"SET sd.clock_skew = {MOST_SKEW_MS * n // 30}")
        bank.add(writer, 3, 1)
        if n % 3 == 0:
            assert value(reader, SUM) == TOTAL + n
        elif n % 3 == 1:
            assert value(reader, f"SELECT ({SUM}) + (SELECT min(id) FROM account)") == TOTAL + n + 1
        else:
            reader.execute(f"BEGIN ISOLATION LEVEL {REPEATABLE}")
            if n % 2:
                reader.execute("SELECT FROM till")
            assert bank.balance(reader, 3) == BALANCE + n
            reader.execute("COMMIT")


def test_a_stable_function_misses_no_commit_of_a_site_that_runs_ahead(skewed, bank):
    bank.run("CREATE TABLE till AS SELECT 0 AS cash")
    bank.run(f"CREATE FUNCTION deposits() RETURNS bigint STABLE LANGUAGE plpgsql AS 'BEGIN RETURN ({SUM}); END'")
    writer, reader = bank.connect(3), bank.connect(1)
    for n in range(1, 11):
        writer.execute(f"SET sd.clock_skew = {MOST_SKEW_MS * n // 10}")
        bank.add(writer, 3, 1)
        assert value(reader, "SELECT cash + deposits() FROM till") == TOTAL + n


def test_a_later_commit_stays_hidden_though_its_site_lags(skewed, bank):
    reader = bank.connect(1)
    reader.execute(f"SET sd.clock_skew = {MOST_SKEW_MS}")
    reader.execute(f"BEGIN ISOLATION LEVEL {REPEATABLE}")
    reader.execute("SELECT 1")
    bank.add(bank.connect(2), 2, 1)
    assert value(reader, SUM) == TOTAL


def test_a_statement_reads_a_site_late_as_it_was_at_the_start(bank):
    with paused_statement(bank, bank.connect(1), f"SELECT gate() + ({SUM})") as running:
        bank.add(bank.connect(2), 2, 5)
        bank.run("VACUUM account", site=2)
    assert running.result().fetchone() == (TOTAL,)


def test_a_stable_function_shares_the_snapshot_of_a_plain_table(bank):
    bank.run("CREATE TABLE till AS SELECT 0 AS cash")
    bank.run(f"CREATE FUNCTION deposits() RETURNS bigint STABLE LANGUAGE plpgsql AS 'BEGIN RETURN ({SUM}); END'")
    with paused_statement(bank, bank.connect(1), "SELECT gate() + cash + deposits() FROM till") as running:
        with (writer := bank.connect(2)).transaction():
            bank.add(writer, 3, -5)
            writer.execute("UPDATE till SET cash = 5")
    assert running.result().fetchone() == (TOTAL,)


def test_a_query_that_nobody_foresaw_leaves_its_statements_snapshot_alone(bank):
    bank.run("CREATE TABLE till AS SELECT 0 AS cash FROM generate_series(1, 2)")
    nested = f"query_to_xml('SELECT ({SUM})', true, true, '')::text"
    with paused_statement(bank, bank.connect(1), f"SELECT cash, gate(), {nested} FROM till") as running:
        bank.run("UPDATE till SET cash = 1")
    assert [(cash, str(TOTAL) in xml) for cash, _, xml in running.result()] == [(0, True), (0, True)]


def test_a_volatile_function_sees_later_commits(bank):
    bank.run(f"CREATE FUNCTION deposits() RETURNS bigint LANGUAGE plpgsql AS 'BEGIN RETURN ({SUM}); END'")
    with paused_statement(bank, bank.connect(1), f"SELECT ({SUM}), gate() + deposits()") as running:
        bank.add(bank.connect(2), 2, 5)
    assert running.result().fetchone() == (TOTAL, TOTAL + 5)


@pytest.mark.parametrize("query", ["SELECT balance FROM account", "SELECT balance FROM account WHERE id = {key}"])
def test_a_cursor_reads_as_of_its_declaration(bank, query):
    reader = bank.begin(1)
    reader.execute("DECLARE c CURSOR FOR " + query.format(key=bank.keys[2][0]))
    bank.transfer(bank.connect(2), 2, 3)
    split_further(bank)
    bank.run("VACUUM account")
    assert set(column(reader, "FETCH ALL FROM c")) == {BALANCE}


@pytest.mark.parametrize("first", ["SELECT 1", "SELECT FROM till", "COPY till TO STDOUT"])
def test_repeatable_read_dates_from_its_first_statement(bank, first):
    bank.run("CREATE TABLE till AS SELECT 0 AS cash")
    reader = bank.begin(1, REPEATABLE)
    if first.startswith("COPY"):
        with reader.cursor().copy(first) as copy:
            list(copy)
    else:
        reader.execute(first)
    writer = bank.connect(2)
    for _ in range(300):  # Enough for pages to be pruned.
        bank.transfer(writer, 2, 3)
    writer.execute("UPDATE till SET cash = 1")
    writer.execute("VACUUM account")
    assert bank.gains(reader) == {}
    assert value(reader, "SELECT cash FROM till") == 0


def test_vacuum_is_held_back_only_while_a_snapshot_needs_it(bank):
    reader = bank.begin(1, REPEATABLE)
    reader.execute("SELECT 1")
    site2 = bank.connect(2)
    site2.execute("BEGIN")
    bank.add(site2, 2, 1)
    xid = value(site2, "SELECT pg_current_xact_id()::xid::text")
    site2.execute("COMMIT")
    held = f"SELECT bool_or(age(backend_xmin) >= age('{xid}'::xid)) FROM pg_stat_activity"
    assert value(site2, held)
    reader.execute("COMMIT")
    wait_until(lambda: not value(site2, held), "the horizon to pass", timeout_s=10)


@pytest.mark.parametrize("site", [1, 2])
@pytest.mark.parametrize("write", [
    "UPDATE account SET balance = 0 WHERE id = {key}",
    "UPDATE account SET balance = random() * 0 FROM (VALUES (1), (2)) v WHERE id = {key}",
    "DELETE FROM account",
    "SELECT FROM account WHERE id = {key} FOR UPDATE",
    "INSERT INTO account VALUES ({key}, 0) ON CONFLICT (id) DO UPDATE SET balance = 0",
    "INSERT INTO account VALUES ({key}, 0) ON CONFLICT DO NOTHING",
])
def test_repeatable_read_refuses_a_row_that_has_changed(bank, site, write):
    session = bank.begin(site, REPEATABLE)
    session.execute("SELECT 1")
    bank.add(bank.connect(3), 2, 1)
    with pytest.raises(errors.SerializationFailure):
        session.execute(write.format(key=bank.keys[2][0]))


def test_repeatable_read_goes_where_the_rows_were(bank):
    reader, writer = bank.begin(2, REPEATABLE), bank.begin(3, REPEATABLE)
    reader.execute("SELECT 1")
    writer.execute("SELECT 1")
    moved = split_further(bank)
    bank.run("UPDATE account SET balance = 0 WHERE id <> %d" % moved[0])
    bank.run("DELETE FROM account WHERE id = %d" % moved[1])
    for site in bank.cluster.sites:
        bank.run(SUM, site)  # Each learns the latest placement.
    assert value(reader, SUM) == TOTAL
    assert [value(reader, f"{SUM} WHERE id = {key}") for key in moved] == [BALANCE] * len(moved)
    with pytest.raises(errors.SerializationFailure):
        writer.execute(f"UPDATE account SET balance = 1 WHERE id = {moved[0]}")


def test_repeatable_read_sees_its_own_rows_where_they_now_belong(bank):
    bank.run("DELETE FROM account WHERE id % 2 = 0")
    session = bank.begin(2, REPEATABLE)
    session.execute("SELECT 1")
    split_further(bank)
    session.execute(f"INSERT INTO account SELECT g, 1 FROM generate_series(2, {ACCOUNTS}, 2) g")
    for key in range(2, ACCOUNTS + 1, 2):
        assert session.execute(f"UPDATE account SET balance = 2 WHERE id = {key}").rowcount == 1
        assert value(session, f"{SUM} WHERE id BETWEEN {key} AND {key}") == 2
    assert value(session, "SELECT count(*) FROM account") == ACCOUNTS
    for key in range(1, ACCOUNTS + 1):
        for query in (SUM, "SELECT balance FROM account"):
            assert value(session, f"{query} WHERE id = {key}") == (BALANCE if key % 2 else 2)


def test_read_committed_writer_misses_no_row_that_is_to_move(bank):
    update = "UPDATE account SET balance = balance + 1 WHERE id > (SELECT gate())"
    with paused_statement(bank, bank.connect(1), update) as running:
        moving = start_moving(bank)
    assert running.result().rowcount == ACCOUNTS
    moving.result()
    assert value(bank.connect(2), SUM) == TOTAL + ACCOUNTS


def test_moves_are_invisible(bank):
    keys = iter(random.sample(range(1000, 1_000_000), 100_000))

    def insert_pair(session):
        session.execute(f"INSERT INTO account VALUES ({next(keys)}, 1), ({next(keys)}, -1)")

    def update_all(session):
        session.execute("UPDATE account SET balance = balance + (id % 2 * 2 - 1) WHERE id <= 60")

    reader = bank.connect(3)
    counts = []
    with repeating(bank, insert_pair, update_all):
        for _ in for_a_while(2):
            ((count, total),) = rows(reader, "SELECT count(*), sum(balance) FROM account")
            assert (count % 2, total) == (0, TOTAL)
            counts.append(count)
    assert counts == sorted(counts)


@pytest.mark.parametrize("site", [1, 2])
@pytest.mark.parametrize("action, trigger, error", [
    ("NO ACTION", False, errors.ForeignKeyViolation),
    ("CASCADE", False, errors.SerializationFailure),
    ("CASCADE", True, errors.SerializationFailure),
    ("SET NULL", False, errors.SerializationFailure),
])
def test_a_foreign_key_sees_past_the_snapshot(bank, site, action, trigger, error):
    bank.run(f"CREATE TABLE card (id int PRIMARY KEY, account int REFERENCES account ON DELETE {action})")
    if trigger:
        bank.run("CREATE FUNCTION pass() RETURNS trigger LANGUAGE plpgsql AS 'BEGIN RETURN OLD; END'")
        bank.run("CREATE TRIGGER pass BEFORE DELETE ON card FOR EACH ROW EXECUTE FUNCTION pass()")
    bank.run("INSERT INTO card VALUES (1, 1)")
    session = bank.begin(site, REPEATABLE)
    session.execute("SELECT 1")
    bank.run(f"INSERT INTO card VALUES (2, {ACCOUNTS})", site=3)
    if action != "NO ACTION":
        session.execute("DELETE FROM account WHERE id = 1")
    with pytest.raises(error):
        session.execute(f"DELETE FROM account WHERE id = {ACCOUNTS}")


def test_an_index_newer_than_the_snapshot_is_not_trusted(bank):
    bank.run("CREATE TABLE wide AS SELECT g AS id, g AS n FROM generate_series(1, 15) g", site=2)
    bank.run("SELECT sd_alter_table('wide', capacity => 100000)")
    bank.run("INSERT INTO wide SELECT g, g FROM generate_series(16, 5000) g", site=2)
    bank.run("ANALYZE wide")
    reader = bank.begin(1, REPEATABLE)
    reader.execute("SELECT 1")
    bank.run("UPDATE wide SET n = -1 WHERE id = 5000", site=2)
    bank.run("CREATE INDEX ON wide (n)", site=2)
    assert column(reader, "SELECT id FROM wide WHERE n = 5000") == [5000]
    assert column(reader, "SELECT id FROM wide WHERE n = -1") == []


@pytest.mark.parametrize("change", ["TRUNCATE account", "ALTER TABLE account ALTER balance TYPE bigint"])
def test_a_table_emptied_or_rewritten_after_the_snapshot_looks_empty_as_on_one_server(bank, change):
    readers = [bank.begin(site, REPEATABLE) for site in (1, 2)]
    for reader in readers:
        reader.execute("SELECT 1")
    bank.run(change, site=3)
    assert [value(reader, "SELECT count(*) FROM account") for reader in readers] == [0, 0]


def test_a_users_prepared_transaction_counts_from_its_commit(bank):
    bank.run("CREATE TABLE till AS SELECT 0 AS cash", site=2)
    writer = bank.begin(2)
    writer.execute("UPDATE till SET cash = 1")
    writer.execute(f"PREPARE TRANSACTION '{bank.schema}'")
    try:
        reader = bank.begin(1, REPEATABLE)
        assert value(reader, SUM) == TOTAL
        late = bank.begin(3, REPEATABLE)
        late.execute("SELECT 1")
    finally:
        writer.execute(f"COMMIT PREPARED '{bank.schema}'")
    assert value(reader, "SELECT cash FROM till") == value(late, "SELECT cash FROM till") == 0
    assert value(bank.connect(1), "SELECT cash FROM till") == 1


@pytest.mark.parametrize("writer, result", [
    ("WITH gone AS (DELETE FROM account a WHERE {gate} AND NOT EXISTS (SELECT FROM card WHERE card.id = a.id) "
     "RETURNING 1) SELECT count(*) FROM gone", 0),
    ("SELECT (SELECT count(*) FROM (SELECT FROM account WHERE {gate} FOR SHARE) a) + count(*) FROM card",
     2 * ACCOUNTS),
])
def test_a_writer_whose_rows_are_to_move_sees_no_half_of_a_transaction(bank, writer, result):
    bank.run("""CREATE TABLE card AS SELECT id FROM account;
                CREATE FUNCTION gate() RETURNS bool LANGUAGE sql
                AS 'SELECT pg_advisory_xact_lock_shared(7) IS NOT NULL'""")
    keeper = bank.connect(1)
    keeper.execute("SELECT pg_advisory_lock(7)")
    writing = bank.start(value, bank.connect(2), writer.format(gate="(SELECT gate())"))
    bank.await_lock_waiters(1)
    bank.run("INSERT INTO account VALUES (0, 0), (1000, 0); INSERT INTO card VALUES (0), (1000)", site=3)
    moving = start_moving(bank)
    keeper.execute("SELECT pg_advisory_unlock(7)")
    assert writing.result() == result
    moving.result()


def test_a_concurrent_refresh_at_another_site_leaves_older_snapshots_alone(bank):
    bank.run("CREATE MATERIALIZED VIEW ledger AS TABLE account; CREATE UNIQUE INDEX ON ledger (id)")
    contents = "SELECT array[count(*), sum(balance)] FROM ledger"
    readers = [bank.begin(site, REPEATABLE) for site in bank.cluster.sites]
    for reader in readers:
        assert value(reader, contents) == [ACCOUNTS, TOTAL]
    bank.run("UPDATE account SET balance = balance + 1 WHERE id > 10; DELETE FROM account WHERE id = 1")
    bank.run("REFRESH MATERIALIZED VIEW CONCURRENTLY ledger", site=2)
    for reader in readers:
        assert value(reader, contents) == [ACCOUNTS, TOTAL]
        reader.execute("COMMIT")
        assert value(reader, contents) == [ACCOUNTS - 1, TOTAL - BALANCE + ACCOUNTS - 10]


def importing(bank, exporter):
    importer = bank.begin(1, REPEATABLE)
    importer.execute(f"SET TRANSACTION SNAPSHOT '{value(exporter, 'SELECT pg_export_snapshot()')}'")
    return importer


def test_an_imported_snapshot_is_the_exporters_at_every_site(bank):
    exporter = bank.begin(1, REPEATABLE)
    exporter.execute("SELECT 1")
    bank.transfer(bank.connect(2), 1, 3)
    importer = importing(bank, exporter)
    exporter.execute("COMMIT")
    second = importing(bank, importer)
    split_further(bank)
    bank.run("VACUUM account")
    assert (bank.gains(importer), bank.gains(second), value(second, SUM)) == ({}, {}, TOTAL)


def test_a_snapshot_exported_at_read_committed_is_refused_on_spread_tables(bank):
    with pytest.raises(errors.FeatureNotSupported, match="exported"):
        importing(bank, bank.begin(1)).execute(SUM)


def test_pg_dump_through_a_site_is_consistent(bank):
    with psycopg.connect(bank.cluster.url(2)) as session:
        program = value(session, "SELECT setting FROM pg_config WHERE name = 'BINDIR'") + "/pg_dump"
    with repeating(bank, lambda session: bank.transfer(session, 1, 3)):
        dump = subprocess.run([program, "--data-only", "--schema", bank.schema, bank.cluster.url(2)],
                              capture_output=True, text=True, timeout=60)
    assert dump.returncode == 0, dump.stderr
    balances = [int(line.split("\t")[1]) for line in dump.stdout.splitlines() if "\t" in line]
    assert (len(balances), sum(balances)) == (ACCOUNTS, TOTAL)
