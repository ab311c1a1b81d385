"""Nodes joining, changing and leaving; scalable databases; images; and the workers behind them."""
from concurrent.futures import ThreadPoolExecutor

import psycopg
import pytest
from psycopg import errors
from psycopg.conninfo import conninfo_to_dict, make_conninfo

from support import column, rows, value, wait_until

SMALL = {"sd.segment_capacity": 20}
ROWS = 200

SCHEMA = r"""
    CREATE ROLE staff;
    CREATE ROLE "Ann ""A"" Lee" LOGIN PASSWORD 'ann-secret' IN ROLE staff;
    ALTER ROLE "Ann ""A"" Lee" SET work_mem = '7MB';
    ALTER DATABASE spindle SET datestyle = 'ISO, DMY';
    CREATE SCHEMA shop AUTHORIZATION staff;
    CREATE TYPE shop.size AS ENUM ('small', 'large');
    CREATE TABLE shop.items (id serial PRIMARY KEY, gone int, size shop.size DEFAULT 'small');
    ALTER TABLE shop.items DROP COLUMN gone;
    GRANT SELECT ON shop.items TO staff;
    CREATE FUNCTION shop.odd() RETURNS text LANGUAGE sql AS $$SELECT 'a;
\restrict b
-- c'$$;
    CREATE FUNCTION shop.two() RETURNS int BEGIN ATOMIC SELECT 1; SELECT 2; END;
    INSERT INTO shop.items (size) SELECT 'large' FROM generate_series(1, 200);
    CREATE MATERIALIZED VIEW shop.total AS SELECT count(*) FROM shop.items;
"""


def join(cluster, site, role="peer", at=1):
    cluster.connect(at).execute("SELECT sd_create_node(%s, %s, %s)",
                                [f"site{site}", cluster.url(site, for_sites=True), role])


def node_names(connection):
    return column(connection, "SELECT name FROM sd.nodes ORDER BY name")


def has_retired(connection):
    try:
        return not node_names(connection)
    except errors.ObjectNotInPrerequisiteState:  # It is doing so during this very query.
        return False


def databases_at(cluster, site):
    return column(cluster.connect(site, dbname="postgres"), "SELECT datname FROM pg_database")


def load(connection, table="t"):
    connection.execute(f"CREATE TABLE {table} (id serial PRIMARY KEY)")
    connection.execute(f"INSERT INTO {table} SELECT FROM generate_series(1, {ROWS})")
    connection.execute("SELECT sd_settle()")


def assert_whole(connection, table="t"):
    assert column(connection, f"SELECT id FROM {table} ORDER BY id") == list(range(1, ROWS + 1))


def holders(connection, table="t"):
    return set(column(connection, "SELECT node FROM sd.segments WHERE table_name = %s::regclass", [table]))


def workers(connection):
    return set(rows(connection, "SELECT datname, backend_type FROM pg_stat_activity "
                                "WHERE backend_type LIKE 'spindle %' AND datname IS NOT NULL"))


def test_late_node_gets_roles_schema_and_rows(make_cluster):
    cluster = make_cluster(sites=2, settings=SMALL)
    cluster.connect(2).execute(SCHEMA)
    cluster.connect(options="-c sd.local_only=on").execute('CREATE TABLE "Own.*" (id serial)')
    cluster.up(3)
    cluster.settle()
    assert not rows(cluster.connect(3), "SELECT FROM pg_class WHERE relname ~ '^Own'")
    assert "site3" in cluster.nodes_of("shop.items")

    ann = cluster.connect(3, user='Ann "A" Lee', password="ann-secret")
    assert rows(ann, "SELECT count(*), min(size)::text FROM shop.items") == [(ROWS, "large")]
    assert rows(ann, "SELECT current_setting('work_mem'), current_setting('datestyle')") == [("7MB", "ISO, DMY")]
    assert rows(ann, "SELECT shop.odd(), shop.two()") == [("a;\n\\restrict b\n-- c", 2)]
    assert value(cluster.connect(3), "TABLE shop.total") == ROWS
    assert value(cluster.connect(3), "INSERT INTO shop.items DEFAULT VALUES RETURNING id") > ROWS
    for site in cluster.sites:
        assert rows(cluster.connect(site), "TABLE sd.nodes") == [
            (f"site{k}", "peer", "127.0.0.1", str(cluster.port + k - 1), "member") for k in cluster.sites]


def test_first_node_adopts_its_tables(make_cluster):
    cluster = make_cluster(sites=2, settings=SMALL, join=False)
    first = cluster.connect()
    first.execute(f"CREATE TABLE t (id serial PRIMARY KEY); INSERT INTO t SELECT FROM generate_series(1, {ROWS})")
    with pytest.raises(errors.ObjectNotInPrerequisiteState, match="not a node yet"):
        join(cluster, 2)
    join(cluster, 1)
    join(cluster, 2)
    cluster.settle()
    assert holders(first) == {"site1", "site2"}
    assert_whole(cluster.connect(2))
    assert value(cluster.connect(2), "SELECT nextval('t_id_seq')") > ROWS


def test_failed_join_changes_nothing(make_cluster):
    cluster = make_cluster(sites=1).up(2, join=False)
    first, server = cluster.connect(), cluster.connect(2, dbname="postgres")
    url = cluster.url(2, for_sites=True)
    server.execute("CREATE ROLE humble LOGIN PASSWORD 'humble'")

    def refuses(cause, name="site2", url=url, role="peer"):
        with pytest.raises(psycopg.Error, match=cause) as raised:
            first.execute("SELECT sd_create_node(%s, %s, %s)", [name, url, role])
        assert "hunter2" not in str(raised.value)
        assert node_names(first) == ["site1"]

    refuses("not reachable", url=make_conninfo(url, port=cluster.port + 2))
    refuses("password authentication failed", url=make_conninfo(url, password="hunter2"))
    refuses("malformed", url="postgresql://a:hunter2@[")
    refuses("not a superuser", url=make_conninfo(url, user="humble", password="humble"))
    refuses("already exists", name="site1")
    refuses('already node "site1"', url=cluster.url(1))
    refuses("not a role", role="master")
    refuses("1 to 63 bytes", name="")
    refuses("must not be null", url=None)
    with pytest.raises(errors.ActiveSqlTransaction), first.transaction():
        first.execute("SELECT sd_create_node('site2', %s)", [url])

    # This one fails late, after the database was created and the roles were copied.
    first.execute("CREATE ROLE copied; CREATE TABLE a (x int); CREATE TABLE b (y int) INHERITS (a)")
    first.execute("ALTER TABLE a ADD z int")
    refuses("table public.b cannot be copied")
    assert "spindle" not in databases_at(cluster, 2)
    assert not rows(server, "SELECT FROM pg_roles WHERE rolname = 'copied'")
    first.execute("ALTER TABLE b NO INHERIT a")

    server.execute("CREATE DATABASE spindle TEMPLATE template0 ENCODING 'LATIN1' LOCALE 'C'")
    refuses("another encoding")
    server.execute("DROP DATABASE spindle WITH (FORCE)")
    server.execute("CREATE DATABASE spindle")
    cluster.connect(2).execute("CREATE TABLE precious (x int)")
    refuses("not empty")
    cluster.connect(2).execute("DROP TABLE precious")
    join(cluster, 2)
    assert node_names(cluster.connect(2)) == ["site1", "site2"]


def test_join_waits_for_a_schema_change(make_cluster):
    cluster = make_cluster(sites=2).up(3, join=False)
    second, watcher = cluster.connect(2), cluster.connect(2)
    with ThreadPoolExecutor() as background:
        with second.transaction():
            second.execute("CREATE TABLE late (id int)")
            joining = background.submit(join, cluster, 3)
            wait_until(lambda: rows(watcher, "SELECT FROM pg_locks WHERE NOT granted"), "the join to wait")
        joining.result()
    cluster.connect(3).execute("DROP TABLE late")


def test_site_retires_if_its_join_fails_at_the_last_step(make_cluster):
    cluster = make_cluster(sites=1, settings=SMALL).up(2, join=False)
    first = cluster.connect(options="-c sd.propagate_ddl=off")
    load(cluster.connect())
    cluster.connect(2, dbname="postgres").execute("CREATE DATABASE spindle")
    first.execute("ALTER TABLE sd.node_entry ADD CONSTRAINT obstacle CHECK (is_self)")
    with pytest.raises(errors.CheckViolation):
        join(cluster, 2)
    second = cluster.connect(2)
    wait_until(lambda: value(second, "SELECT to_regclass('t')") is None, "site2 to retire")
    first.execute("ALTER TABLE sd.node_entry DROP CONSTRAINT obstacle")
    join(cluster, 2)
    assert_whole(cluster.connect(2))


def test_roles_of_nodes(make_cluster):
    cluster = make_cluster(sites=1, settings=SMALL).up(3, join=False)
    join(cluster, 2, "server")
    join(cluster, 3, "client", at=2)
    peer, server, client = map(cluster.connect, cluster.sites)
    load(client)
    assert holders(client) == {"site1", "site2"}
    assert_whole(client)
    with pytest.raises(errors.ObjectNotInPrerequisiteState, match="is a server"):
        server.execute("TABLE t")

    server.execute("SELECT sd_alter_node('site1', role => 'client', new_name => 'desk')")
    assert holders(peer) == {"site2"}
    with pytest.raises(errors.ObjectNotInPrerequisiteState, match="last that can store"):
        peer.execute("SELECT sd_alter_node('site2', role => 'client')")
    peer.execute("SELECT sd_alter_node('site2', role => 'peer')")
    for connection in (peer, server, client):
        assert_whole(connection)
        assert rows(connection, "SELECT name, role, state FROM sd.nodes") == [
            ("desk", "client", "member"), ("site2", "peer", "member"), ("site3", "client", "member")]


def test_urls_follow_a_new_password(make_cluster):
    cluster = make_cluster(sites=2)
    first = cluster.connect()
    urls = {site: cluster.url(site, for_sites=True) for site in cluster.sites}
    with pytest.raises(errors.InvalidParameterValue, match="does not lead to"):
        first.execute("SELECT sd_alter_node('site1', url => %s)", [urls[2]])
    first.execute("ALTER ROLE spindle_site PASSWORD 'new'")
    for site in (1, 2, 1):
        first.execute("SELECT sd_alter_node(%s, url => %s)", [f"site{site}", make_conninfo(urls[site], password="new")])
    for site in cluster.sites:
        cluster.connect(site).execute(f"CREATE TABLE from_{site} (id int)")


def test_dropped_node_is_drained_and_can_return(make_cluster):
    cluster = make_cluster(settings=SMALL)
    first, second, third = map(cluster.connect, cluster.sites)
    load(third)
    assert len(holders(first)) == 3

    third.execute("SELECT sd_drop_node('site3')")
    assert holders(first) == {"site1", "site2"}
    with pytest.raises(errors.UndefinedTable):
        third.execute("TABLE t")
    assert node_names(third) == []

    second.execute("SELECT sd_drop_node('site1')")
    assert "spindle" not in databases_at(cluster, 1)
    assert_whole(second)
    assert value(second, "SELECT nextval('t_id_seq')") > ROWS
    with pytest.raises(errors.ObjectNotInPrerequisiteState, match="last that can store"):
        second.execute("SELECT sd_drop_node('site2')")
    with pytest.raises(errors.UndefinedObject):
        second.execute("SELECT sd_drop_node('site1')")

    blob = value(third, "SELECT lo_create(0)")
    with pytest.raises(errors.DuplicateDatabase, match="has rows"):
        join(cluster, 3, at=2)
    third.execute("SELECT lo_unlink(%s)", [blob])
    join(cluster, 3, at=2)
    cluster.settle(2)
    assert holders(second) == {"site2", "site3"}
    assert_whole(cluster.connect(3))
    assert column(second, "SELECT id FROM sd.node_entry ORDER BY id") == [2, 4]


def test_node_that_is_down_goes_only_if_it_holds_nothing(make_cluster):
    cluster = make_cluster(sites=2, settings=SMALL).up(3, join=False)
    join(cluster, 3, "client")
    first = cluster.connect()
    load(first)

    cluster.stop(2)
    with pytest.raises(errors.ObjectInUse, match="holds part of table public.t"):
        first.execute("SELECT sd_drop_node('site2')")
    cluster.start()
    cluster.stop(3)
    first.execute("SELECT sd_drop_node('site3')")
    assert node_names(cluster.connect(2)) == ["site1", "site2"]
    first.execute("ALTER TABLE t ADD note text")

    cluster.start()
    third = cluster.connect(3)
    wait_until(lambda: has_retired(third), "site3 to learn that it was dropped")
    assert value(third, "SELECT to_regclass('t')") is None
    join(cluster, 3)
    assert_whole(cluster.connect(3))


def test_databases_share_the_nodes(make_cluster):
    cluster = make_cluster(settings=SMALL)
    root = cluster.connect(3)

    def members(connection=root):
        return column(connection, "SELECT node FROM sd.databases WHERE database = 'My shop'")

    root.execute("SELECT sd_create_scalable_database('My shop', nodes => '{site1}')")
    shop = cluster.connect(1, dbname="My shop")
    assert members() == members(shop) == ["site1"]
    assert column(shop, "SELECT state FROM sd.nodes") == ["member", "spare", "spare"]
    for call, cause in {
        "sd_create_scalable_database('My shop')": "already exists",
        "sd_create_scalable_database('postgres')": "already exists at node",
        "sd_create_scalable_database('other', '{nowhere}')": "does not exist",
        "sd_create_scalable_database('other', '{}')": "needs a server or a peer",
        "sd_create_node_database('My shop', 'site1')": "already has",
        "sd_create_node_database('other', 'site1')": "does not exist",
        "sd_drop_node_database('My shop', 'site1')": "last that can store",
        "sd_drop_node_database('My shop', 'site2')": "does not have",
        "sd_drop_node_database('spindle', 'site2')": "every node has it",
        "sd_drop_scalable_database('spindle')": "every node has it",
        "sd_drop_scalable_database('postgres')": "does not exist",
        "sd_drop_node('site1')": 'last that can store rows of database "My shop"',
    }.items():
        with pytest.raises(psycopg.Error, match=cause):
            root.execute(f"SELECT {call}")

    load(shop)
    assert sorted(holders(shop)) == members() == ["site1", "site2", "site3"]
    shop.execute("SELECT sd_alter_table('t', capacity => 1000)")
    root.execute("SELECT sd_drop_node_database('My shop', 'site2')")
    assert members() == ["site1", "site3"]
    assert "My shop" not in databases_at(cluster, 2)
    shop.execute("SELECT sd_create_node_database('My shop', 'site2')")

    shop.execute("SELECT sd_drop_node('site1')")
    assert members() == ["site2", "site3"]
    assert_whole(cluster.connect(2, dbname="My shop"))

    root.execute("SELECT sd_drop_scalable_database('My shop')")
    assert rows(cluster.connect(2), "TABLE sd.databases") == [("spindle", "site2"), ("spindle", "site3")]
    assert "My shop" not in databases_at(cluster, 2) + databases_at(cluster, 3)


@pytest.fixture
def user(cluster):
    """A connection to site 1 as an ordinary role, which owns schema `mine`."""
    admin = cluster.connect()
    admin.execute("CREATE ROLE node_user LOGIN PASSWORD 'secret'; CREATE SCHEMA mine AUTHORIZATION node_user")
    yield cluster.connect(user="node_user", password="secret")
    admin.execute("DROP SCHEMA mine CASCADE; DROP ROLE node_user")


def test_images(cluster, user):
    load(user, "mine.t")
    second = cluster.connect(2)
    assert "site2" in holders(user, "mine.t")
    assert_whole(second, "mine.t")
    user.execute("SELECT sd_drop_image('site2', 'mine.t')")
    with pytest.raises(errors.ObjectNotInPrerequisiteState, match="no image"):
        second.execute("TABLE mine.t")
    assert_whole(user, "mine.t")
    user.execute("SELECT sd_create_image('site2', 'mine.t')")
    assert_whole(second, "mine.t")

    second.execute("CREATE TABLE mine.theirs (id int); CREATE VIEW mine.v AS SELECT 1")
    with pytest.raises(errors.InsufficientPrivilege):
        user.execute("SELECT sd_drop_image('site2', 'mine.theirs')")
    with pytest.raises(errors.WrongObjectType):
        second.execute("SELECT sd_drop_image('site2', 'mine.v')")
    with pytest.raises(errors.UndefinedObject):
        second.execute("SELECT sd_drop_image('nowhere', 'mine.t')")


def test_ordinary_role_only_looks(cluster, user):
    password = conninfo_to_dict(cluster.url(for_sites=True))["password"]
    assert node_names(user) == ["site1", "site2", "site3"]
    assert password not in str(rows(user, "TABLE sd.nodes") + rows(user, "TABLE sd.databases"))
    for call in ("sd_create_node('a', 'b')", "sd_alter_node('site1', 'client')", "sd_drop_node('site1')",
                 "sd_create_scalable_database('a')", "sd_drop_scalable_database('a')",
                 "sd_create_node_database('a', 'b')", "sd_drop_node_database('a', 'b')",
                 "sd.cluster_step('wake members', '')", "url FROM sd.node_entry"):
        with pytest.raises(errors.InsufficientPrivilege):
            user.execute(f"SELECT {call}")
    cluster.connect().execute("GRANT pg_read_all_data TO node_user")
    assert not rows(user, "TABLE sd.node_entry")


def test_workers_serve_scalable_databases_only(make_cluster):
    cluster = make_cluster(sites=1)
    server = cluster.connect(dbname="postgres")
    server.execute("CREATE DATABASE ordinary")
    jobs = ("deadlocks", "growth", "horizon", "horizon holder", "membership", "recovery", "silent nodes",
            "statistics")
    wanted = {("spindle", f"spindle {job}") for job in jobs}
    wait_until(lambda: workers(server) == wanted, "workers to start")

    cluster.kill(1)
    cluster.start()
    server = cluster.connect(dbname="postgres")
    wait_until(lambda: workers(server) == wanted, "workers to start after a crash")
    server.execute("SELECT pg_terminate_backend(pid, 5000) FROM pg_stat_activity WHERE backend_type LIKE 'spindle %'")
    wait_until(lambda: workers(server) == wanted, "workers to be replaced")

    server.execute("CREATE DATABASE twin TEMPLATE ordinary")
    server.execute("DROP DATABASE ordinary")
    server.execute("DROP DATABASE spindle")
    wait_until(lambda: not workers(server), "workers to end")
