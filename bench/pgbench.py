"""pgbench's throughput on three sites, as a share of another server's. The two take turns."""
import re
import statistics
import subprocess

from .sites import Sites

WORKLOADS = [(script, mode) for script in ("select-only", "tpcb-like") for mode in ("prepared", "simple")]


def pgbench(url: str, *arguments: str) -> str:
    return subprocess.run(["pgbench", *arguments, url], check=True, timeout=300, capture_output=True, text=True).stdout


def throughput(url: str, script: str, mode: str, seconds: int) -> float:
    report = pgbench(url, "--no-vacuum", "--client=8", "--jobs=2", f"--time={seconds}", f"--protocol={mode}",
                     f"--builtin={script}")
    return float(re.findall(r"^tps = ([\d.]+)", report, re.MULTILINE)[0])


def compare(name: str, url: str, peer: str, rounds: int, seconds: int) -> None:
    shares = [statistics.median(throughput(url, *workload, seconds) / throughput(peer, *workload, seconds)
                                for _ in range(rounds)) for workload in WORKLOADS]
    print(f"| {name} | {' | '.join(f'{share:.2f}x' for share in shares)} |", flush=True)


def measure(sites: Sites, peer: str, rounds: int, seconds: int) -> None:
    for url in peer, sites.url(1):
        pgbench(url, "--initialize", "--scale=20")
    print(f"| Tables | {' | '.join(', '.join(workload) for workload in WORKLOADS)} |\n|---|---|---|---|---|")
    with sites.connect(1) as home:
        home.execute("SELECT sd_alter_table('pgbench_accounts', capacity => 500000)")
        home.execute("SELECT sd_settle()")
        for site in 1, 2:
            compare(f"Accounts on three sites, clients at site{site}", sites.url(site), peer, rounds, seconds)
        home.execute("ALTER DATABASE spindle SET sd.segment_capacity = 100000000")
    pgbench(sites.url(1), "--initialize", "--scale=20")
    compare("All at the clients' site", sites.url(1), peer, rounds, seconds)
