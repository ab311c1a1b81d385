"""Each fault runs in a thread until `stop` is set, with a seeded schedule of its own, and tells `note` what it does."""
import contextlib

import psycopg

SKEW_MS = 500


def kill(cluster, chance, stop, note):
    while not stop.wait(chance.uniform(2, 8)):
        victims = chance.sample(cluster.sites, chance.choice((1, 1, 1, 2)))
        note(f"kill -9 sites {victims}")
        for site in victims:
            cluster.kill(site)
        stop.wait(chance.uniform(0, 2))
        cluster.start()
        note(f"restarted sites {victims}")


def skew(cluster, chance, stop, note):
    """Two clocks are always the whole skew apart, and each jumps both ways."""
    while True:
        offsets = [0, SKEW_MS, *(chance.randint(0, SKEW_MS) for _ in cluster.sites[2:])]
        chance.shuffle(offsets)
        note(f"clocks ahead by {offsets} ms")
        for site, offset in zip(cluster.sites, offsets):
            # A site that is down keeps its old offset.
            with contextlib.suppress(psycopg.OperationalError), cluster.connect(site, dbname="postgres") as server:
                server.execute(f"ALTER SYSTEM SET sd.clock_skew = {offset}")
                server.execute("SELECT pg_reload_conf()")
        if stop.wait(chance.uniform(2, 6)):
            return


def partition(cluster, chance, stop, note):
    """Cuts a site off from one or all of the others, in one direction or both. Some cuts outlast the timeouts."""
    while not stop.wait(chance.uniform(3, 10)):
        site, *others = chance.sample(cluster.sites, cluster.site_count)
        others = others[:chance.choice((1, len(others)))]
        deaf = {site: others} | ({other: [site] for other in others} if chance.random() < 0.7 else {})
        note(f"sites drop packets from {deaf}")
        for each, to in deaf.items():
            cluster.network.deafen(each, to)
        stop.wait(chance.choice((0.3, 1, 3, 12)))
        for each in deaf:
            cluster.network.deafen(each, [])
        note("network healed")


FAULTS = {fault.__name__: fault for fault in (kill, skew, partition)}
