"""Notifications reach the listeners at every site. test_advisory_locks.py has them with sites that fail."""
from concurrent.futures import ThreadPoolExecutor

import pytest

from support import wait_until


class Listener:
    def __init__(self, connection):
        self.connection = connection
        self.payloads = []
        connection.add_notify_handler(lambda note: self.payloads.append(note.payload))
        connection.execute("LISTEN news")

    def until_the_end(self):
        wait_until(lambda: self.connection.execute("") and "end" in self.payloads, "the last notification")
        return self.payloads


@pytest.fixture
def listeners(oracle):
    oracle.run("CREATE TABLE t (id int PRIMARY KEY, n int); INSERT INTO t SELECT generate_series(1, 60), 0")
    oracle.spread("t")
    oracle.run("""CREATE FUNCTION tell() RETURNS trigger LANGUAGE plpgsql
                  AS $$ BEGIN PERFORM pg_notify('news', NEW.id || '=' || NEW.n); RETURN NULL; END $$;
                  CREATE CONSTRAINT TRIGGER tell AFTER UPDATE ON t INITIALLY DEFERRED
                  FOR EACH ROW EXECUTE FUNCTION tell()""")
    return [Listener(oracle.cluster.connect(site)) for site in oracle.cluster.sites]


def test_every_site_hears_what_one_server_does(oracle, listeners):
    plain = Listener(oracle.cluster.connect(dbname="plain"))
    oracle.run("CREATE VIEW v AS SELECT 1 AS a; CREATE RULE told AS ON INSERT TO v DO INSTEAD NOTIFY news, 'rule'")
    for site in oracle.cluster.sites:
        for sql in [f"NOTIFY news, 'from {site}'",
                    "NOTIFY news; NOTIFY other, 'unheard'; SELECT pg_notify('news', NULL)",
                    "BEGIN; NOTIFY news, 'undone'; ROLLBACK", "NOTIFY news, 'failed'; SELECT 1 / 0",
                    "BEGIN; NOTIFY news, 'a'; SAVEPOINT s; NOTIFY news, 'b'; NOTIFY news, 'a'; ROLLBACK TO s",
                    "NOTIFY news, 'c'; SAVEPOINT t; NOTIFY news, 'b'; NOTIFY news, 'c'; RELEASE t; COMMIT",
                    "SELECT pg_notify('news', repeat('é', g % 3 * 1999)) FROM generate_series(1, 100) g",
                    "SELECT pg_notify('news', repeat('x', 8000))", "SELECT pg_notify(NULL, 'x')",
                    "BEGIN; NOTIFY news, 'prepared'; PREPARE TRANSACTION 'told'", "INSERT INTO v VALUES (1)",
                    "BEGIN READ ONLY; NOTIFY news, 'read only'; COMMIT",
                    "UPDATE t SET n = n + 1 WHERE id = 60; UPDATE t SET n = n + 1 WHERE id = 1",
                    "DO $$ BEGIN NOTIFY news, 'x'; COMMIT; NOTIFY news, 'y'; ROLLBACK; NOTIFY news, 'x'; END $$"]:
            oracle.compare(sql, site=site)
    oracle.run("NOTIFY news, 'end'", site=2)
    assert len(plain.until_the_end()) == 43
    for listener in listeners:
        assert listener.until_the_end() == plain.payloads


def test_concurrent_commits_are_heard_in_one_order(oracle, listeners):
    def work(connection):
        for turn in range(20):
            connection.execute("UPDATE t SET n = n + 1 WHERE id = 30")
            connection.execute(f"NOTIFY news, '{id(connection)} {turn}'")

    with ThreadPoolExecutor(3) as pool:
        list(pool.map(work, [oracle.connection(site) for site in oracle.cluster.sites]))
    oracle.connection().execute("NOTIFY news, 'end'")
    first, *others = (listener.until_the_end() for listener in listeners)
    assert len(first) == 121 and others == [first, first]
    assert [payload for payload in first if "=" in payload] == [f"30={n}" for n in range(1, 61)]
