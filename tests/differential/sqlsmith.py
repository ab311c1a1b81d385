"""sqlsmith as an ordinary role, from one site after another. Only crashes and internal errors count against us."""
import collections
import contextlib
import re
import subprocess

from psycopg.conninfo import make_conninfo
from support import Oracle

from .run import Tally, play

ROLE = "smith"
LOGGED = re.compile(r"^(\w{5}) (?:ERROR|FATAL|WARNING):  (.*)$", re.MULTILINE)
INTERNAL_ERROR = "XX000"


def prepare(cluster, oracle, seed):
    play(oracle, seed, Tally(), steps=0)
    oracle.connection().execute(f"""
        CREATE ROLE {ROLE} LOGIN PASSWORD '{ROLE}';
        GRANT USAGE ON SCHEMA {oracle.schema} TO {ROLE};
        GRANT ALL ON ALL TABLES IN SCHEMA {oracle.schema} TO {ROLE};
        ALTER ROLE {ROLE} SET search_path = {oracle.schema}""")
    for site in cluster.sites:
        with cluster.connect(site) as session:
            session.execute("ALTER SYSTEM SET log_line_prefix = '%e '")
            session.execute("SELECT pg_reload_conf()")


def run_sqlsmith(cluster, seed, seconds):
    """Returns whether no internal error was logged. Destroying the cluster reports a crash."""
    with contextlib.closing(Oracle(cluster)) as oracle:
        prepare(cluster, oracle, seed)
        queries = 0
        for site in cluster.sites:
            target = make_conninfo(cluster.url(site), user=ROLE, password=ROLE)
            done = subprocess.run(["timeout", str(seconds / cluster.site_count), "sqlsmith", f"--target={target}",
                                   f"--seed={seed + site}", "--exclude-catalog", "--verbose"],
                                  capture_output=True, text=True, errors="replace")
            assert done.returncode == 124, f"sqlsmith ended early: {done.stderr[-2000:]}"
            queries += sum(map(len, re.findall(r"^[.eSCt]+$", done.stderr, re.MULTILINE)))
        internal = collections.Counter(message for log in cluster.recent_logs().values()
                                       for sqlstate, message in LOGGED.findall(log) if sqlstate == INTERNAL_ERROR)
    print(f"{queries} statements; {internal.total()} internal errors")
    for message, count in internal.most_common():
        print(f"{count:6} {message}")
    return not internal
