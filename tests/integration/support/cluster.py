"""Real servers, started and stopped by the `spindle` program."""
import contextlib
import os
import pathlib
import re
import shutil
import signal
import subprocess
import tempfile

import psycopg

from .ports import PortBlock
from .queries import column, wait_until

BUILD = pathlib.Path(__file__).parents[3] / os.environ.get("SPINDLE_BUILD_DIR", "build")
PROGRAM = BUILD / "bin" / "spindle"

# fsync guards against the loss of the machine. Killing servers loses nothing without it.
# Statistics that change by themselves would change plans in the midst of a test.
TEST_SETTINGS = {"fsync": "off", "shared_buffers": "32MB", "autovacuum_naptime": "1h"}
CRASH = re.compile(r"^.*(?:was terminated by signal|PANIC:|TRAP:|terminating any other active server processes).*$",
                   re.MULTILINE)


def is_alive(pid):
    """A zombie is not."""
    try:
        return bool(pathlib.Path(f"/proc/{pid}/cmdline").read_bytes())
    except OSError:
        return False


def children_of(pid):
    return [int(child) for child in pathlib.Path(f"/proc/{pid}/task/{pid}/children").read_text().split()]


class Cluster:
    """A cluster directory with ports of its own. Sites are numbered from 1, and none exists before `up`."""

    def __init__(self):
        # Not pytest's tmp_path, which is closed to the user that runs the servers for root.
        self.home = pathlib.Path(tempfile.mkdtemp(prefix="spindle-test-"))
        self.home.chmod(0o755)
        self.directory = self.home / "cluster"
        self.program = PROGRAM
        self.process_options = {}
        self.site_count = 0
        self.expects_crashes = False
        self._ports = PortBlock()
        self.port = self._ports.first
        self._connections = []
        self._log_offsets = {}

    @property
    def sites(self):
        return range(1, self.site_count + 1)

    def spindle(self, command, *arguments, check=True, **options):
        """Run `spindle COMMAND DIR ARGUMENTS`. Options go to subprocess.run."""
        done = subprocess.run([self.program, command, self.directory, *map(str, arguments)], capture_output=True,
                              text=True, timeout=180, **self.process_options | options)
        assert not check or done.returncode == 0, f"spindle {command} failed: {done.stderr}"
        return done

    def up(self, sites=3, settings=None, join=True):
        """Create the cluster, or grow it to so many sites."""
        chosen = ({} if self.site_count else TEST_SETTINGS) | (settings or {})
        self.spindle("up", "--sites", sites, "--port", self.port, *([] if join else ["--no-join"]),
                     *(f"--set={name}={setting}" for name, setting in chosen.items()))
        self.site_count = sites
        return self

    def start(self):
        """Start every site that is down."""
        self.spindle("up")

    def stop(self, site):
        self.spindle("down", "--site", site)

    def postmaster(self, site):
        return int((self.directory / f"site{site}" / "postmaster.pid").read_text().split()[0])

    def kill(self, site):
        """End all the site's processes with SIGKILL."""
        postmaster = self.postmaster(site)
        os.kill(postmaster, signal.SIGSTOP)  # So that it neither forks nor reacts to its children's deaths.
        victims = [*children_of(postmaster), postmaster]
        for pid in victims:
            with contextlib.suppress(ProcessLookupError):
                os.kill(pid, signal.SIGKILL)
        wait_until(lambda: not any(map(is_alive, victims)), f"site{site} to die")

    def url(self, site=1, for_sites=False):
        """With `for_sites`, the URL to give sd_create_node."""
        return self.spindle("url", "--site", site, *(["--for-sites"] if for_sites else [])).stdout.strip()

    def connect(self, site=1, timeout_s=60, **parameters):
        """An autocommit connection, closed when the test ends. Parameters such as `user` override the URL's."""
        options = f"-c statement_timeout={timeout_s}s {parameters.pop('options', '')}"
        defaults = {"autocommit": True, "connect_timeout": 20, "options": options}
        connection = psycopg.connect(self.url(site), **defaults | parameters)
        self._connections.append(connection)
        return connection

    def settle(self, site=1):
        with self.connect(site, timeout_s=120) as connection:
            connection.execute("SELECT sd_settle()")

    def nodes_of(self, table, site=1):
        """The names of the nodes that hold a segment of the table. Qualify a table outside schema public."""
        with self.connect(site) as connection:
            return set(column(connection, "SELECT node FROM sd.segments WHERE table_name = %s::regclass", [table]))

    def recent_logs(self):
        """What each server has logged during the current test, by file."""
        return {log: log.read_bytes()[self._log_offsets.get(log, 0):].decode(errors="replace")
                for log in sorted(self.directory.glob("site*.log"))}

    def end_test(self):
        """Close the test's connections, and fail if a server crashed, unless the test set `expects_crashes`."""
        while self._connections:
            self._connections.pop().close()
        logs = self.recent_logs()
        self._log_offsets = {log: log.stat().st_size for log in logs}
        crashes = [f"{log.name}: {line}" for log, text in logs.items() for line in CRASH.findall(text)]
        expected, self.expects_crashes = self.expects_crashes, False
        assert expected or not crashes, "a server crashed:\n" + "\n".join(crashes)

    def destroy(self):
        try:
            self.spindle("down", check=False)
            self.end_test()
        finally:
            shutil.rmtree(self.home)
            self._ports.release()
