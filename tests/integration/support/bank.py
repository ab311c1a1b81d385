"""A table of accounts that lies at every site, for tests of concurrent transactions."""
import concurrent.futures
import contextlib
import uuid

from .queries import column, value, wait_until

ACCOUNTS = 60
BALANCE = 100
TOTAL = ACCOUNTS * BALANCE
SUM = "SELECT sum(balance) FROM account"


class Bank:
    """`account (id, balance)` in a schema of its own. The cluster must split tables at 20 rows."""

    def __init__(self, cluster):
        self.cluster = cluster
        self.schema = f"bank_{uuid.uuid4().hex[:12]}"
        self._connections = []
        self._threads = concurrent.futures.ThreadPoolExecutor(8)
        self.run(f"CREATE SCHEMA {self.schema}")
        self.run("CREATE TABLE account (id int PRIMARY KEY, balance int NOT NULL)")
        self.run(f"INSERT INTO account SELECT g, {BALANCE} FROM generate_series(1, {ACCOUNTS}) g")
        cluster.settle()
        self.keys = self.stored_keys("account")
        assert all(self.keys.values()), "a site holds no account"

    def connect(self, site=1):
        self._connections.append(self.cluster.connect(site, options=f"-c search_path={self.schema}"))
        return self._connections[-1]

    def begin(self, site=1, isolation="READ COMMITTED"):
        session = self.connect(site)
        session.execute(f"BEGIN ISOLATION LEVEL {isolation}")
        return session

    def run(self, sql, site=1):
        with self.connect(site) as session:
            session.execute(sql)

    def stored_keys(self, table):
        keys = {}
        for site in self.cluster.sites:
            with self.connect(site) as session:
                session.execute("SET sd.local_only = on")
                keys[site] = column(session, f"SELECT id FROM {table} ORDER BY id")
        return keys

    def add(self, session, site, amount):
        """Change the first account at the site."""
        session.execute(f"UPDATE account SET balance = balance + {amount} WHERE id = {self.keys[site][0]}")

    def balance(self, session, site):
        return value(session, f"SELECT balance FROM account WHERE id = {self.keys[site][0]}")

    def gains(self, session):
        """What the first account at each site has gained, by one statement."""
        firsts = {keys[0]: site for site, keys in self.keys.items()}
        found = session.execute("SELECT id, balance FROM account WHERE id = ANY (%s)", [list(firsts)])
        return {firsts[key]: balance - BALANCE for key, balance in found if balance != BALANCE}

    def transfer(self, session, source, destination, amount=7):
        with session.transaction():
            self.add(session, source, -amount)
            self.add(session, destination, amount)

    def start(self, work, *arguments):
        return self._threads.submit(work, *arguments)

    def await_lock_waiters(self, site, count=1):
        with self.connect(site) as session:
            waiting = "SELECT count(*) FROM pg_locks WHERE NOT granted"
            wait_until(lambda: value(session, waiting) == count, f"{count} lock waiters at site{site}")

    def close(self):
        for session in self._connections:
            with contextlib.suppress(Exception):
                session.cancel()
        self._threads.shutdown()
        while self._connections:
            self._connections.pop().close()
        self.run(f"DROP SCHEMA {self.schema} CASCADE")
