"""sqlsmith as an ordinary role, from one site after another. Plain PostgreSQL then gets the statements that failed."""
import collections
import contextlib
import re
import subprocess

from psycopg.conninfo import make_conninfo
from support import Oracle
from support.oracle import PLAIN_DATABASE, observe

from .run import Tally, play

ROLE = "smith"
FAILURE = re.compile(rf"^(\w{{5}}) {ROLE} ERROR:  (.*)\n(?:.*\n)*?\1 {ROLE} STATEMENT:  (.*(?:\n\t.*)*)", re.MULTILINE)
INTERNAL_ERROR = "XX000"
# Timeouts, refusals, and errors that depend on volatile values or on which rows a plan happens to visit.
EXCUSED = ("57014", "0A000", "21", "22", "23", "44")
EXCUSED_MESSAGES = ("new row violates row-level security policy",
                    # The parser's, also in statements on schema sd, which the plain database cannot judge.
                    "failed to find conversion function from unknown to text")


def prepare(oracle, seed):
    play(oracle, seed, Tally(), steps=0)
    oracle.connection().execute(f"CREATE ROLE {ROLE} LOGIN PASSWORD '{ROLE}'")
    oracle.connection().execute(f"ALTER ROLE {ROLE} SET search_path = {oracle.schema}")
    oracle.connection().execute(f"ALTER ROLE {ROLE} SET app.floor = 1")
    oracle.run(f"GRANT USAGE ON SCHEMA {oracle.schema} TO {ROLE}")
    oracle.run(f"GRANT ALL ON ALL TABLES IN SCHEMA {oracle.schema} TO {ROLE}")
    for site in oracle.cluster.sites:
        oracle.connection(site).execute("ALTER SYSTEM SET log_line_prefix = '%e %u '")
        oracle.connection(site).execute("SELECT pg_reload_conf()")


def send_statements(cluster, site, seed, seconds):
    target = make_conninfo(cluster.url(site), user=ROLE, password=ROLE)
    done = subprocess.run(["timeout", str(seconds), "sqlsmith", f"--target={target}", f"--seed={seed + site}",
                           "--exclude-catalog", "--verbose"], capture_output=True, text=True, errors="replace")
    assert done.returncode == 124, f"sqlsmith ended early: {done.stderr[-2000:]}"
    return sum(map(len, re.findall(r"^[.eSCt]+$", done.stderr, re.MULTILINE)))


def own_errors(cluster):
    """The statements that failed only in the cluster, by error."""
    plain = cluster.connect(timeout_s=2, dbname=PLAIN_DATABASE, user=ROLE, password=ROLE)
    found = collections.defaultdict(list)
    for log in cluster.recent_logs().values():
        for sqlstate, message, sql in FAILURE.findall(log):
            if sqlstate.startswith(EXCUSED) or message.startswith(EXCUSED_MESSAGES):
                continue
            with plain.transaction(force_rollback=True):
                expected = observe(plain, sql, None, ordered=True).sqlstate
            if expected is None or sqlstate == INTERNAL_ERROR != expected:
                found[f"{sqlstate} {message}"].append(sql)
    return found


def run_sqlsmith(cluster, seed, seconds):
    """Returns whether every error was excused or PostgreSQL's own. Destroying the cluster reports a crash."""
    with contextlib.closing(Oracle(cluster)) as oracle:
        prepare(oracle, seed)
        sent = sum(send_statements(cluster, site, seed, seconds / cluster.site_count) for site in cluster.sites)
        errors = own_errors(cluster)
    for error, statements in errors.items():
        print(f"{len(statements)} x {error}\n{min(statements, key=len)}\n")
    print(f"{sent} statements; {sum(map(len, errors.values()))} errors that plain PostgreSQL does not raise")
    return not errors
