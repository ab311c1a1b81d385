"""./dev history: exits with 0 if the run had no anomaly, unexpected error, hang or crash."""
import argparse
import pathlib
import random
import shutil
import signal
import sys

from .faults import FAULTS
from .model import Level
from .network import why_no_partitions
from .run import Options, cluster_for, run


def fault_names(text):
    names = [] if text == "none" else list(dict.fromkeys(text.split(",")))
    if not set(names) <= set(FAULTS):
        raise argparse.ArgumentTypeError(f"choose among {','.join(FAULTS)}, or none")
    return names


def parse_arguments():
    parser = argparse.ArgumentParser("./dev history", description="Check a random history of transactions.")
    add = parser.add_argument
    add("--seconds", type=float, default=60, help="default: %(default)s")
    add("--level", type=Level, default=Level.REPEATABLE_READ, metavar="|".join(level.value for level in Level),
        help="default: repeatable-read")
    add("--faults", type=fault_names, default=",".join(FAULTS), help="some of %(default)s (the default), or none")
    add("--seed", type=int, default=random.randrange(10 ** 6), help="default: a random one")
    add("--sites", type=int, choices=range(2, 10), default=Options.sites, help="default: %(default)s")
    add("--clients-per-site", type=int, default=Options.clients_per_site, metavar="N", help="default: %(default)s")
    add("--strict", action="store_true", help="demand that all snapshots and commits follow real time")
    add("--logs", type=pathlib.Path, metavar="DIR", help="keep the servers' logs and core files here")
    arguments = vars(parser.parse_args())
    logs = arguments.pop("logs")
    return Options(**arguments), logs


def keep_evidence(cluster, directory):
    for file in [*cluster.directory.glob("site*.log"), *cluster.directory.glob("site*/core*")]:
        shutil.copy(file, directory / "-".join(file.relative_to(cluster.directory).parts))


def main():
    options, logs = parse_arguments()
    if logs:
        logs.mkdir(parents=True, exist_ok=True)
    if "partition" in options.faults and (reason := why_no_partitions()):
        print(f"skipping partitions: {reason}")
        options.faults.remove("partition")
    print(f"running {options}", flush=True)
    signal.signal(signal.SIGTERM, signal.default_int_handler)  # So that servers and namespaces are removed.
    cluster = cluster_for(options)
    try:
        report = run(cluster, options)
        print(report)
    finally:
        if logs:
            keep_evidence(cluster, logs)
        cluster.destroy()
    return 0 if report.passed else 1


sys.exit(main())
