"""The `spindle` program: what it starts, whom the servers let in, and that a refused command changes nothing."""
import concurrent.futures
import json
import os
import pathlib
import pwd
import re
import shutil
import signal
import stat
import subprocess
import sys

import psycopg
import pytest

from support import column, rows, value, wait_until
from support.cluster import BUILD, is_alive
from support.ports import listen_on

needs_root = pytest.mark.skipif(os.geteuid() != 0, reason="only root can act as another user")


@pytest.fixture
def unborn(make_cluster):
    return make_cluster(sites=0)


@pytest.fixture
def single(make_cluster):
    return make_cluster(sites=1, join=False)


def refusal(cluster, *arguments):
    done = cluster.spindle(*arguments, check=False)
    assert done.returncode != 0 and not done.stdout
    return done.stderr


def footprint(cluster):
    """What a refused command must leave as it was."""
    return ({path.name for path in cluster.directory.iterdir()},
            [(cluster.directory / name).read_text() for name in ("cluster.json", "server.conf")],
            [cluster.postmaster(site) for site in cluster.sites])


def node_names(cluster):
    return column(cluster.connect(), "SELECT name FROM sd.nodes ORDER BY name")


def use_copy_of_build(cluster, mode):
    checkout = cluster.home / "checkout"
    shutil.copytree(BUILD / "lib", checkout / "lib")
    (checkout / "bin").mkdir()
    cluster.program = shutil.copy(cluster.program, checkout / "bin")
    checkout.chmod(mode)
    return checkout


def server_uid(cluster):
    return pathlib.Path(f"/proc/{cluster.postmaster(1)}").stat().st_uid


class TestUp:
    def test_every_site_serves_on_its_port_and_knows_all_nodes(self, cluster):
        for site in cluster.sites:
            connection = cluster.connect(site)
            assert rows(connection, "SELECT inet_server_port(), current_user, current_database()") == [
                (cluster.port + site - 1, "postgres", "spindle")]
            assert value(connection, "SHOW server_encoding") == "UTF8"
            assert value(connection, "SHOW max_prepared_transactions") == value(connection, "SHOW max_connections")
            assert column(connection, "SELECT name FROM sd.nodes ORDER BY name") == ["site1", "site2", "site3"]

    def test_restarts_only_a_killed_site_and_remembers_settings(self, make_cluster):
        cluster = make_cluster(sites=2, settings={"work_mem": "7MB"}, join=False)
        survivor = cluster.postmaster(1)
        cluster.kill(2)
        cluster.start()
        assert cluster.postmaster(1) == survivor
        assert value(cluster.connect(2, dbname="postgres"), "SHOW work_mem") == "7MB"

    def test_restarts_a_site_whose_postmaster_alone_was_killed(self, single):
        single.connect().execute("CREATE ROLE survivor")
        os.kill(single.postmaster(1), signal.SIGKILL)
        single.start()
        assert value(single.connect(), "SELECT count(*) FROM pg_roles WHERE rolname = 'survivor'") == 1

    @pytest.mark.parametrize("program", ["pass", "import time; time.sleep(60)"], ids=["zombie", "stranger"])
    def test_is_not_fooled_by_the_number_in_a_stale_pid_file(self, single, program):
        single.kill(1)
        with subprocess.Popen([sys.executable, "-c", program]) as impostor:
            if program == "pass":
                os.waitid(os.P_PID, impostor.pid, os.WEXITED | os.WNOWAIT)
            pid_file = single.directory / "site1" / "postmaster.pid"
            pid_file.write_text(re.sub(r"^\d+", str(impostor.pid), pid_file.read_text()))
            single.spindle("down")
            single.start()
            assert is_alive(impostor.pid) == (program != "pass")
            impostor.kill()
        assert value(single.connect(), "SELECT 1") == 1

    def test_adds_sites_but_never_brings_back_a_dropped_node(self, make_cluster):
        cluster = make_cluster(sites=2)
        cluster.connect().execute("SELECT sd_drop_node('site2')")
        cluster.up(sites=3)
        assert node_names(cluster) == ["site1", "site3"]

    def test_no_join_leaves_a_site_to_the_user(self, make_cluster):
        cluster = make_cluster(sites=1).up(sites=2, join=False)
        cluster.start()
        assert node_names(cluster) == ["site1"]
        cluster.connect().execute("SELECT sd_create_node('desk', %s, 'client')", [cluster.url(2, for_sites=True)])
        assert node_names(cluster) == ["desk", "site1"]

    def test_changes_settings_and_restarts_only_if_it_must(self, single):
        original = single.postmaster(1)
        single.spindle("up", "--set", "app.motto=it's a \\ # b")
        wait_until(lambda: value(single.connect(), "SELECT current_setting('app.motto', true)") == "it's a \\ # b")
        assert single.postmaster(1) == original
        single.spindle("up", "--set", "max_connections=40", "--set", "shared_preload_libraries=auto_explain")
        connection = single.connect()
        assert value(connection, "SHOW max_prepared_transactions") == "40"
        assert value(connection, "SHOW shared_preload_libraries") == "spindle,auto_explain"

    def test_two_at_once_make_one_cluster(self, unborn):
        with concurrent.futures.ThreadPoolExecutor() as pool:
            list(pool.map(lambda _: unborn.up(sites=1, join=False), range(2)))
        assert value(unborn.connect(), "SELECT 1") == 1

    def test_ignores_the_callers_libpq_environment(self, unborn):
        unborn.process_options = {"env": os.environ | {"PGOPTIONS": "--nonsense", "PGSSLMODE": "require"}}
        assert node_names(unborn.up(sites=2)) == ["site1", "site2"]

    def test_offers_contrib_and_installs_nothing(self, single):
        connection = single.connect()
        connection.execute("CREATE EXTENSION citext")
        assert value(connection, "SELECT 'A'::citext = 'a'")
        process = pathlib.Path(f"/proc/{single.postmaster(1)}")
        programs = pathlib.Path(value(connection, "SELECT setting FROM pg_config WHERE name = 'BINDIR'"))
        assert all((programs / name).exists() for name in ("pg_dump", "pg_dumpall"))
        maps = value(connection, "SELECT pg_read_file(%s)", [str(process / "maps")])
        (library,) = set(re.findall(r"\S+/spindle\.so", maps))
        assert pathlib.Path(library).is_relative_to(single.directory.resolve())


class TestUsers:
    @needs_root
    def test_root_runs_unprivileged_servers_from_a_closed_checkout(self, unborn):
        checkout = use_copy_of_build(unborn, mode=0o700)
        unborn.process_options = {"cwd": checkout, "umask": 0o077}
        unborn.directory.mkdir(mode=0o700)
        assert node_names(unborn.up(sites=2)) == ["site1", "site2"]
        assert server_uid(unborn) != 0

    @needs_root
    def test_root_is_told_when_the_servers_cannot_reach_the_directory(self, unborn):
        unborn.home.chmod(0o700)
        assert "cannot reach" in refusal(unborn, "up", "--port", unborn.port)
        assert not unborn.directory.exists()

    @needs_root
    def test_an_ordinary_user_runs_and_keeps_a_cluster(self, unborn):
        user = pwd.getpwnam("nobody")
        use_copy_of_build(unborn, mode=0o755)
        os.chown(unborn.home, user.pw_uid, user.pw_gid)
        unborn.process_options = {"user": user.pw_uid, "group": user.pw_gid, "extra_groups": []}
        assert node_names(unborn.up(sites=2)) == ["site1", "site2"]
        assert server_uid(unborn) == user.pw_uid
        assert 'belongs to user "nobody"' in unborn.spindle("up", check=False, user=0).stderr


class TestAccess:
    def test_only_scram_lets_anyone_in(self, cluster):
        for site in cluster.sites:
            connection = cluster.connect(site)
            assert set(column(connection, "SELECT auth_method FROM pg_hba_file_rules")) == {"scram-sha-256"}
            assert column(connection, """SELECT rolname FROM pg_authid WHERE rolsuper
                                         AND rolpassword LIKE 'SCRAM-SHA-256$%' ORDER BY 1""") == [
                "postgres", "spindle_site"]

    @pytest.mark.parametrize("wrong", [{"password": "guess"}, {"user": "spindle_site"}])
    def test_a_wrong_password_is_refused(self, cluster, wrong):
        with pytest.raises(psycopg.OperationalError, match="password authentication failed"):
            cluster.connect(**wrong)

    def test_servers_listen_on_loopback_only(self, cluster):
        ports = {f"{cluster.port + site - 1:04X}" for site in cluster.sites}
        sockets = [line.split() for table in pathlib.Path("/proc/net").glob("tcp*")
                   for line in table.read_text().splitlines()]
        listening = [fields[1].split(":") for fields in sockets if fields[3] == "0A"]
        assert [address for address, port in listening if port in ports] == ["0100007F"] * len(ports)
        assert value(cluster.connect(), "SHOW unix_socket_directories") == ""

    def test_passwords_are_generated_and_private(self, cluster, single):
        states = [json.loads((each.directory / "cluster.json").read_text()) for each in (cluster, single)]
        assert len({state[key] for state in states for key in ("user_password", "site_password")}) == 4
        for name in "cluster.json", "server.conf", "site1", "site1.log":
            assert stat.S_IMODE((single.directory / name).stat().st_mode) in (0o600, 0o700)


BAD_SETTINGS = [
    ("work_mem", "NAME=VALUE"),
    ("no_such_setting=1", "no_such_setting"),
    ("work_mem=plenty", "plenty"),
    ("sd.segment_capacity=plenty", "plenty"),
    ("sd.no_such_setting=1", "sd.no_such_setting"),
    ("ssl=on", "server.crt"),
    ("listen_addresses=localhost", "spindle manages it"),
    ("max_prepared_transactions=0", "at least max_connections"),
    ("shared_preload_libraries=no_such_library", "no_such_library"),
]
FAILS_ONLY_AT_START = "unix_socket_directories=/nonexistent/sockets"


class TestRefusals:
    @pytest.mark.parametrize("arguments, cause", [
        (["--sites", "0"], "--sites"),
        (["--sites", "many"], "--sites"),
        (["--port", "70000"], "--port"),
        (["--port", "65535"], "would pass port 65535"),
        (["--colour"], "--colour"),
    ])
    def test_a_bad_argument_creates_nothing(self, unborn, arguments, cause):
        assert cause in refusal(unborn, "up", *arguments)
        assert not unborn.directory.exists()

    @pytest.mark.parametrize("setting, cause", [("work_mem=plenty", "plenty"), (FAILS_ONLY_AT_START, "nonexistent")])
    def test_a_bad_setting_creates_nothing(self, unborn, setting, cause):
        unborn.directory = unborn.home / "new" / "cluster"
        assert cause in refusal(unborn, "up", "--sites", 1, "--port", unborn.port, "--set", setting)
        assert not list(unborn.home.iterdir())

    def test_a_bad_change_leaves_a_running_cluster_as_it_was(self, single):
        before = footprint(single)
        changes = [(["--set", setting], cause) for setting, cause in BAD_SETTINGS]
        changes += [(["--port", single.port + 1], "omit --port"), (["--sites", 2, "--set", "jit=2"], "jit")]
        for arguments, cause in changes:
            assert cause in refusal(single, "up", *arguments)
            assert footprint(single) == before

    def test_a_setting_that_fails_only_at_restart_is_taken_back(self, single):
        assert "nonexistent" in refusal(single, "up", "--sites", 2, "--set", FAILS_ONLY_AT_START)
        assert not (single.directory / "site2").exists()
        assert value(single.connect(), "SHOW unix_socket_directories") == ""

    def test_fewer_sites(self, cluster):
        assert "can only add" in refusal(cluster, "up", "--sites", 2)

    def test_a_busy_port(self, unborn):
        with listen_on(unborn.port + 1):
            assert f"port {unborn.port + 1}: Address already in use" in refusal(unborn, "up", "--port", unborn.port)
        assert not unborn.directory.exists()

    def test_a_lost_data_directory_is_not_replaced_by_an_empty_one(self, single):
        single.spindle("down")
        shutil.rmtree(single.directory / "site1")
        assert "data directory of site1 is missing" in refusal(single, "up")
        assert not (single.directory / "site1").exists()

    @pytest.mark.parametrize("command", ["up", "url", "sql", "status", "down"])
    @pytest.mark.parametrize("name", ["notes.txt", "cluster.json"])
    def test_a_directory_that_is_not_ours(self, unborn, command, name):
        unborn.directory.mkdir()
        (unborn.directory / name).write_text("{}")
        assert "a Spindle cluster" in refusal(unborn, command)
        assert {path.name: path.read_text() for path in unborn.directory.iterdir()} == {name: "{}"}

    @pytest.mark.parametrize("command", ["url", "sql", "down"])
    def test_a_site_that_does_not_exist(self, cluster, command):
        assert "there is no site 4" in refusal(cluster, command, "--site", 4)


class TestEverydayCommands:
    def test_sql_passes_options_input_and_exit_status(self, cluster):
        assert cluster.spindle("sql", "--site", 2, "-XAt", "-c", "SHOW port").stdout == f"{cluster.port + 1}\n"
        assert cluster.spindle("sql", "-XAtd", "postgres", input="SELECT current_database()").stdout == "postgres\n"
        assert "division by zero" in refusal(cluster, "sql", "-c", "SELECT 1 / 0")

    def test_status_shows_tables_and_survives_sites_that_are_down(self, make_cluster):
        cluster = make_cluster(sites=2)
        cluster.connect().execute("CREATE TABLE parcels (id int PRIMARY KEY)")
        report = cluster.spindle("status").stdout
        assert re.search(rf"site2 +{cluster.port + 1} +up", report)
        assert re.search(r"Segments\n.*\n +parcels +site1", report)

        cluster.stop(1)
        report = cluster.spindle("status").stdout
        assert re.search(rf"site1 +{cluster.port} +down", report) and re.search(r"site2 +peer", report)
        assert "site1 is down" in refusal(cluster, "sql")

        cluster.spindle("down")
        assert "No node is up" in cluster.spindle("status").stdout

    def test_down_stops_despite_clients_and_can_be_repeated(self, single):
        postmaster = single.postmaster(1)
        single.connect().execute("BEGIN")
        for _ in range(2):
            assert single.spindle("down").stdout == "site1 is down\n"
        assert not is_alive(postmaster)
