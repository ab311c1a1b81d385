import argparse

from . import pgbench, sites, splits


def main() -> None:
    parser = argparse.ArgumentParser(prog="./dev bench", description="Each measurement starts sites of its own.")
    parser.add_argument("--program", required=True, help=argparse.SUPPRESS)
    parser.add_argument("--port", type=int, default=5601, help="of the first site (default: %(default)s)")
    measurements = parser.add_subparsers(dest="measurement", required=True)
    measurements.add_parser("splits", help=splits.__doc__)
    against = measurements.add_parser("pgbench", help=pgbench.__doc__)
    against.add_argument("peer", help="URL of the database to compare with; its pgbench tables are replaced")
    against.add_argument("--rounds", type=int, default=3)
    against.add_argument("--seconds", type=int, default=5)
    arguments = parser.parse_args()

    if arguments.measurement == "splits":
        with sites.started(arguments.program, splits.CLIENT, arguments.port) as cluster:
            splits.measure(cluster)
    else:
        with sites.started(arguments.program, 3, arguments.port) as cluster:
            pgbench.measure(cluster, arguments.peer, arguments.rounds, arguments.seconds)


main()
