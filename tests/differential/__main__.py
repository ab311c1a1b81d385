"""./dev differential: exits with 0 if every statement agreed with plain PostgreSQL and no site crashed."""
import argparse
import contextlib
import itertools
import random
import signal
import sys

from support import Cluster, Oracle

from .rounds import Round
from .run import STEPS, Difference, Tally, play
from .sqlsmith import run_sqlsmith

# The planner's switches make plans look so costly that most of the time would go into compiling them.
SETTINGS = {"sd.segment_capacity": 20, "jit": "off"}


def parse_arguments():
    parser = argparse.ArgumentParser("./dev differential", description="Compare random SQL with plain PostgreSQL.")
    add = parser.add_argument
    add("--statements", type=int, default=10_000, metavar="N", help="play rounds until so many; default: %(default)s")
    add("--seed", type=int, default=random.randrange(10 ** 6), help="of the first round; default: a random one")
    add("--sites", type=int, choices=range(2, 10), default=3, help="default: %(default)s")
    add("--print", action="store_true", help="only print the first round's statements")
    add("--sqlsmith", type=float, metavar="SECONDS", help="instead, run sqlsmith on the first round's tables")
    return parser.parse_args()


def play_rounds(cluster, first_seed, statements):
    tally, differences = Tally(), 0
    for seed in itertools.count(first_seed):
        with contextlib.closing(Oracle(cluster)) as oracle:
            try:
                play(oracle, seed, tally)
            except Difference as difference:
                differences += 1
                print(f"{difference}\n", flush=True)
        cluster.end_test()
        if sys.stdout.isatty():
            print(f"{tally.compared} statements", end="\r", flush=True)
        if tally.compared >= statements:
            print(f"seeds {first_seed} to {seed}: {tally}\n{differences} differences")
            return differences == 0


def main():
    options = parse_arguments()
    if options.print:
        for site, statement in Round(options.seed, range(1, options.sites + 1)).statements(STEPS):
            print(f"/* site{site} */ {statement.sql};")
        return 0
    print(f"starting with seed {options.seed}", flush=True)
    signal.signal(signal.SIGTERM, signal.default_int_handler)  # So that the servers are removed.
    cluster = Cluster()
    try:
        cluster.up(options.sites, settings=SETTINGS)
        if options.sqlsmith:
            return 0 if run_sqlsmith(cluster, options.seed, options.sqlsmith) else 1
        return 0 if play_rounds(cluster, options.seed, options.statements) else 1
    finally:
        cluster.destroy()


sys.exit(main())
