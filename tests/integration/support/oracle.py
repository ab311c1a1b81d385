"""Plain PostgreSQL as the judge of what a statement must give."""
import dataclasses
import uuid

import psycopg

from .queries import value

PLAIN_DATABASE = "plain"
FIRST_USER_OID = 16384


@dataclasses.dataclass
class Outcome:
    sqlstate: str | None = None
    tag: str | None = None
    columns: list | None = None
    rows: list | None = None
    message: str | None = dataclasses.field(default=None, compare=False)
    constraint: str | None = dataclasses.field(default=None, compare=False)


def observe(connection, sql, parameters, ordered):
    try:
        cursor = connection.execute(sql, parameters)
    except psycopg.Error as error:
        if error.sqlstate is None:
            raise
        return Outcome(sqlstate=error.sqlstate, message=str(error), constraint=error.diag.constraint_name)
    if cursor.description is None:
        return Outcome(tag=cursor.statusmessage)
    # Each database numbers the user's types in its own way.
    columns = [(each.name, min(each.type_code, FIRST_USER_OID)) for each in cursor.description]
    rows = cursor.fetchall()
    return Outcome(tag=cursor.statusmessage, columns=columns, rows=rows if ordered else sorted(rows, key=repr))


def comparable(outcome):
    """By repr, NaN equals NaN and 1.0 differs from 1.00."""
    return dataclasses.replace(outcome, rows=outcome.rows and list(map(repr, outcome.rows)))


class Oracle:
    """Runs each statement both in the cluster and in a database without the extension, in a schema of its own.

    Each site has its own pair of sessions, so a transaction continues at the site that began it.
    """

    def __init__(self, cluster):
        self.cluster = cluster
        self.schema = f"test_{uuid.uuid4().hex[:12]}"
        self._sessions = {}
        with cluster.connect(dbname="postgres") as server:
            if not value(server, "SELECT count(*) FROM pg_database WHERE datname = %s", [PLAIN_DATABASE]):
                server.execute(f"CREATE DATABASE {PLAIN_DATABASE}")
        self.run(f"CREATE SCHEMA {self.schema}")

    def sessions(self, site):
        """The site's connection, and its counterpart in the plain database."""
        if site not in self._sessions:
            options = f"-c search_path={self.schema},public"
            self._sessions[site] = (self.cluster.connect(site, options=options),
                                    self.cluster.connect(dbname=PLAIN_DATABASE, options=options))
        return self._sessions[site]

    def connection(self, site=1):
        """The cluster's side alone, for EXPLAIN and the sd functions."""
        return self.sessions(site)[0]

    def compare(self, sql, parameters=None, site=1, ordered=False):
        """Require the same rows, column names and types, command tag and SQLSTATE, and return them."""
        actual, expected = (observe(session, sql, parameters, ordered) for session in self.sessions(site))
        assert comparable(actual) == comparable(expected), \
            f"site{site} differs from plain PostgreSQL on: {sql}\n{actual.message or ''}"
        return actual

    def run(self, sql, parameters=None, site=1, ordered=False):
        """Compare a statement that must succeed, and return its rows."""
        outcome = self.compare(sql, parameters, site, ordered)
        assert outcome.sqlstate is None, f"plain PostgreSQL refuses it too: {outcome.message}"
        return outcome.rows

    def fails(self, sql, parameters=None, site=1):
        """Compare a statement that must fail, and return its SQLSTATE."""
        outcome = self.compare(sql, parameters, site)
        assert outcome.sqlstate is not None, f"plain PostgreSQL accepts it too: {sql}"
        return outcome.sqlstate

    def everywhere(self, sql, parameters=None, ordered=False):
        """Run a query from every site, and return its rows."""
        return [self.run(sql, parameters, site, ordered) for site in self.cluster.sites][0]

    def nodes_of(self, table):
        return self.cluster.nodes_of(f"{self.schema}.{table}")

    def spread(self, *tables):
        """Settle, and require that each table is split: a comparison on one site's rows proves little."""
        self.cluster.settle()
        for table in tables:
            assert len(self.nodes_of(table)) > 1, f"{table} lies on one node"

    def close(self):
        for pair in self._sessions.values():
            for session in pair:
                session.close()
        self._sessions.clear()
        self.run(f"DROP SCHEMA {self.schema} CASCADE")
