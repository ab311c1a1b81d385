"""How long a table takes to split over five nodes, and what a client that saw none of it pays to catch up."""
import statistics
import time

from .sites import Connection, Sites, value

ROWS = 160_000
STORING_NODES = 5
CLIENT = STORING_NODES + 1


def load(home: Connection, indexes: int) -> None:
    home.execute("DROP TABLE IF EXISTS wide")
    home.execute("CREATE TABLE wide (id int PRIMARY KEY, a int, b float8, c text, body text)")
    home.execute(f"""INSERT INTO wide SELECT g, hashint4(g), sin(g), md5(g::text), repeat(md5(g::text), 48)
                     FROM generate_series(1, {ROWS}) g""")
    for column in "abc"[:indexes]:
        home.execute(f"CREATE INDEX ON wide ({column})")
    home.execute("VACUUM ANALYZE wide")
    home.execute("CHECKPOINT")


def split(home: Connection, client: Connection, segments: int) -> float:
    start = time.perf_counter()
    home.execute(f"SELECT sd_alter_table('wide', capacity => {-(-ROWS // segments)})")
    home.execute("SELECT sd_settle()")
    seconds = time.perf_counter() - start
    nodes = value(home, "SELECT count(DISTINCT node) FROM sd.segments WHERE table_name = 'wide'::regclass")
    known = value(client, "SELECT count(*) FROM sd.images WHERE table_name = 'wide'::regclass")
    counted = value(client, "SELECT count(*) FROM wide")
    if (nodes, known, counted) != (segments, 1, ROWS):
        raise SystemExit(f"{nodes} nodes, an image of {known} segments and {counted} rows after a split in {segments}")
    return seconds


def microseconds(connection: Connection, sql: str) -> float:
    start = time.perf_counter()
    connection.execute(sql)
    return (time.perf_counter() - start) * 1e6


def look_up_time(connection: Connection, table: str) -> float:
    """Inside the server, so that the client's round trip does not drown the difference."""
    turns = 100_000
    loop = f"DO 'BEGIN FOR i IN 1..{turns} LOOP PERFORM n FROM {table} WHERE id = 1; END LOOP; END'"
    return min(microseconds(connection, loop) for _ in range(5)) / turns


def measure_images(home: Connection, client: Connection) -> None:
    for table in "whole", "spread":
        home.execute(f"CREATE TABLE {table} (id int PRIMARY KEY, n int)")
        home.execute(f"INSERT INTO {table} SELECT g, g FROM generate_series(1, 5000) g")
    stale, fresh = [], []
    for capacity in 20 * [1000, 100_000] + [1000]:
        home.execute(f"SELECT sd_alter_table('spread', capacity => {capacity})")
        home.execute("SELECT sd_settle()")
        client.execute("SELECT count(*) FROM whole")
        stale.append(microseconds(client, "SELECT n FROM spread WHERE id = 4999"))
        fresh.append(microseconds(client, "SELECT n FROM spread WHERE id = 4999"))
    print(f"look-up of a row stored here: {look_up_time(home, 'whole'):.1f} us in a whole table, "
          f"{look_up_time(home, 'spread'):.1f} us in a split one")
    print(f"look-up from a client: {statistics.median(stale):.0f} us with a stale image, "
          f"{statistics.median(fresh):.0f} us with a true one")


def measure(sites: Sites) -> None:
    with sites.connect(1) as home, sites.connect(CLIENT) as client:
        home.execute(f"SELECT sd_alter_node('site{CLIENT}', role => 'client')")
        print("| Secondary indexes | 2 segments | 3 | 4 | 5 |\n|---|---|---|---|---|")
        for indexes in 0, 3:
            times = []
            for segments in range(2, STORING_NODES + 1):
                load(home, indexes)
                times.append(f"{split(home, client, segments):.1f} s")
            print(f"| {indexes} | {' | '.join(times)} |", flush=True)
        measure_images(home, client)
