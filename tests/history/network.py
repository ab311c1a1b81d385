"""Sites in network namespaces of their own, so that the links between them can be cut.

A further namespace holds the bridge that joins them, and the clients' sockets. None is linked to the machine's own
network, which is never changed.
"""
import contextlib
import ctypes
import os
import shlex
import shutil
import subprocess
import uuid

import psycopg

from support import Cluster, wait_until

SUBNET = "10.77.0"
HUB = 254
CLONE_NEWNET = 0x40000000


def run(command, stdin=None):
    subprocess.run(command.split(), input=stdin, check=True, capture_output=True, text=True, timeout=30)


def address_of(host):
    return f"{SUBNET}.{host}"


def enter(namespace_file):
    """Moves only the calling thread."""
    if ctypes.CDLL(None, use_errno=True).setns(namespace_file.fileno(), CLONE_NEWNET) != 0:
        raise OSError(ctypes.get_errno(), "cannot enter a network namespace")


class Network:
    """Hosts are the sites' numbers, and HUB."""

    def __init__(self):
        self._prefix = f"spindle-{uuid.uuid4().hex[:8]}"
        self._hosts = []

    def namespace(self, host):
        return f"{self._prefix}-{host}"

    def _ip(self, host, command):
        run(f"ip -n {self.namespace(host)} {command}")

    def _add_host(self, host):
        run(f"ip netns add {self.namespace(host)}")
        self._hosts.append(host)
        if host == HUB:
            self._ip(HUB, "link add name lan type bridge")
        else:
            self._ip(HUB, f"link add name site{host} type veth peer name lan netns {self.namespace(host)}")
            self._ip(HUB, f"link set dev site{host} master lan up")
        self._ip(host, f"address add {address_of(host)}/24 dev lan")
        self._ip(host, "link set dev lan up")
        self._ip(host, "link set dev lo up")

    def create(self, sites):
        for host in (HUB, *sites):
            self._add_host(host)

    def deafen(self, site, to):
        """From now on the site silently drops the packets of these sites, and of no others."""
        rules = "".join(f"ip saddr {address_of(other)} drop;" for other in to)
        run(f"ip netns exec {self.namespace(site)} nft -f -",
            f"flush ruleset\ntable ip cuts {{ chain input {{ type filter hook input priority 0; {rules} }}; }}\n")

    @contextlib.contextmanager
    def at_hub(self):
        """Sockets opened meanwhile stay in the hub's namespace."""
        with open("/proc/thread-self/ns/net") as home, open(f"/run/netns/{self.namespace(HUB)}") as hub:
            enter(hub)
            try:
                yield
            finally:
                enter(home)

    def remove(self):
        while self._hosts:
            run(f"ip netns delete {self.namespace(self._hosts.pop())}")


def why_no_partitions():
    """None if this machine can make them."""
    if os.geteuid() != 0:
        return "network namespaces need root"
    if not (shutil.which("ip") and shutil.which("nft")):
        return "iproute2 and nftables are not both installed"
    trial = Network()
    try:
        trial.create([1])
        trial.deafen(1, [HUB])
    except subprocess.CalledProcessError as error:
        return f"`{shlex.join(error.cmd)}` failed: {error.stderr.strip()}"
    finally:
        trial.remove()
    return None


class NetworkedCluster(Cluster):
    """The `spindle` program keeps sites on 127.0.0.1. So it only creates these: they start and join here."""

    def __init__(self):
        super().__init__()
        self.network = Network()
        self._commands = {}
        self._servers = {}

    def _data(self, site):
        return self.directory / f"site{site}"

    def up(self, sites=3, settings=None):
        super().up(sites, settings, join=False)
        self.spindle("down")
        self.network.create(self.sites)
        for site in self.sites:
            self._commands[site] = [*shlex.split((self._data(site) / "postmaster.opts").read_text()),
                                    "-c", f"listen_addresses={address_of(site)}"]
            with (self._data(site) / "pg_hba.conf").open("a") as rules:
                rules.write(f"host all all {SUBNET}.0/24 scram-sha-256\n")
        self.start()
        with self.connect() as connection:
            for site in self.sites:
                url = self.url(site, for_sites=True).replace("127.0.0.1", address_of(site))
                connection.execute("SELECT sd_create_node(%s, %s)", [f"site{site}", url])
        return self

    def connect(self, site=1, **parameters):
        with self.network.at_hub():
            return super().connect(site, host=address_of(site), **parameters)

    def start(self):
        for site in self.sites:
            wait_until(lambda: self._serves(site), f"site{site} to start", timeout_s=120)

    def _serves(self, site):
        """Launches the server if there is none. One may fail at first, while its killed forerunner's memory lasts."""
        if site not in self._servers or self._servers[site].poll() is not None:
            self._launch(site)
        try:
            self.connect(site, dbname="postgres").close()
        except psycopg.OperationalError:
            return False
        return True

    def _launch(self, site):
        owner = self._data(site).stat()
        with (self.directory / f"site{site}.log").open("a") as log:
            self._servers[site] = subprocess.Popen(
                ["nsenter", f"--net=/run/netns/{self.network.namespace(site)}", f"--setuid={owner.st_uid}",
                 f"--setgid={owner.st_gid}", *self._commands[site]],
                stdin=subprocess.DEVNULL, stdout=log, stderr=log, cwd="/", start_new_session=True)

    def destroy(self):
        try:
            super().destroy()
        finally:
            for server in self._servers.values():
                server.poll()
            self.network.remove()
