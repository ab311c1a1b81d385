"""One run: start a cluster, record a history under faults, and check it."""
import collections
import concurrent.futures
import dataclasses
import random
import threading
import time

from support import Cluster, value, wait_until

from .checker import check
from .client import HANG_TIMEOUT_S, Client
from .errors import Errors
from .faults import FAULTS
from .model import Anomaly, History, Level, Outcome
from .network import NetworkedCluster
from .tables import Tables

WITNESSES_PER_KIND = 2


@dataclasses.dataclass
class Options:
    seconds: float
    level: Level
    faults: list
    seed: int
    sites: int = 3
    clients_per_site: int = 2
    strict: bool = False

    def __str__(self):
        return (f"--seconds {self.seconds:g} --level {self.level.value} --faults {','.join(self.faults) or 'none'} "
                f"--seed {self.seed} --sites {self.sites} --clients-per-site {self.clients_per_site}"
                + " --strict" * self.strict)


@dataclasses.dataclass
class Report:
    options: Options
    outcomes: collections.Counter
    rows_moved: int
    events: list
    errors: Errors
    anomalies: list

    @property
    def passed(self):
        return not self.anomalies and not self.errors.unexpected and self.outcomes[Outcome.OK] > 0

    def __str__(self):
        lines = [*self.events, *(f"{count:7} x {error}" for error, count in self.errors.counts.most_common())]
        lines += [f"unexpected error: {error}" for error in self.errors.unexpected.values()]
        by_kind = collections.defaultdict(list)
        for anomaly in sorted(self.anomalies, key=lambda each: len(each.facts)):
            by_kind[anomaly.kind].append(anomaly)
        lines += [str(anomaly) for found in by_kind.values() for anomaly in found[:WITNESSES_PER_KIND]]
        outcomes = ", ".join(f"{self.outcomes[outcome]} {outcome.value}" for outcome in Outcome)
        anomalies = ", ".join(f"{len(found)} x {kind}" for kind, found in by_kind.items())
        return "\n".join([*lines, f"options: {self.options}", f"transactions: {outcomes}",
                          f"rows moved: {self.rows_moved}", f"anomalies: {anomalies or 'none'}",
                          f"unexpected errors: {len(self.errors.unexpected) or 'none'}"])


def cluster_for(options):
    """Not started yet. The caller destroys it."""
    return NetworkedCluster() if "partition" in options.faults else Cluster()


def run_together(tasks, seconds):
    """Give each task a thread and an event that tells it to stop. One that raises stops them all."""
    stop = threading.Event()
    pool = concurrent.futures.ThreadPoolExecutor(len(tasks))
    futures = [pool.submit(task, stop) for task in tasks]
    try:
        concurrent.futures.wait(futures, seconds, concurrent.futures.FIRST_EXCEPTION)
    finally:
        stop.set()
        _, hung = concurrent.futures.wait(futures, 3 * HANG_TIMEOUT_S)
        pool.shutdown(wait=False)
    assert not hung, f"{len(hung)} threads hang in spite of statement_timeout"
    for future in futures:
        future.result()


def await_recovery(cluster):
    for site in cluster.sites:
        with cluster.connect(site) as connection:
            wait_until(lambda: not value(connection, "SELECT count(*) FROM pg_prepared_xacts"),
                       f"site{site} to resolve its prepared transactions", timeout_s=60)
    cluster.settle()


def run(cluster, options):
    cluster.up(options.sites, {"deadlock_timeout": "100ms"})
    began = time.monotonic()
    events = []

    def clock():
        return time.monotonic() - began

    def fault_task(name):
        chance = random.Random(f"{options.seed} {name}")
        return lambda stop: FAULTS[name](cluster, chance, stop, lambda event: events.append(f"{clock():9.4f} {event}"))

    errors = Errors(options.level, with_outages=bool({"kill", "partition"} & set(options.faults)))
    tables = Tables(cluster, options.seed)
    clients = [Client(cluster, site, options.level, tables, errors, clock, f"{options.seed} {site} {number}")
               for site in cluster.sites for number in range(options.clients_per_site)]
    run_together([*(client.run for client in clients), *map(fault_task, options.faults),
                  lambda stop: tables.keep_moving(stop, errors)], options.seconds)

    await_recovery(cluster)
    final, *others = map(tables.read_all, cluster.sites)
    history = History([transaction for client in clients for transaction in client.transactions], final)
    anomalies = check(history, options.level, options.strict)
    anomalies += [Anomaly("sites disagree", [f"site1 and site{site} differ in {sorted(set(final) ^ set(rows))}"], [])
                  for site, rows in zip(cluster.sites[1:], others) if rows != final]
    outcomes = collections.Counter(transaction.outcome for transaction in history.transactions)
    return Report(options, outcomes, tables.rows_moved(), events, errors, anomalies)
