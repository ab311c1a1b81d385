"""A throwaway cluster with default durability."""
import contextlib
import os
import subprocess
import tempfile
from collections.abc import Iterator
from typing import Any

import psycopg

Connection = psycopg.Connection[tuple[Any, ...]]
SETTINGS = {"shared_buffers": "1GB", "jit": "off"}


class Sites:
    def __init__(self, program: str, directory: str) -> None:
        self._program = program
        self._directory = directory

    def run(self, command: str, *arguments: str) -> str:
        return subprocess.run([self._program, command, self._directory, *arguments], check=True, timeout=300,
                              stdout=subprocess.PIPE, text=True).stdout

    def url(self, site: int) -> str:
        return self.run("url", "--site", str(site)).strip()

    def connect(self, site: int) -> Connection:
        return psycopg.connect(self.url(site), autocommit=True, options="-c statement_timeout=300s")


@contextlib.contextmanager
def started(program: str, count: int, port: int) -> Iterator[Sites]:
    with tempfile.TemporaryDirectory() as parent:
        os.chmod(parent, 0o755)  # Under root, the servers run as another user.
        sites = Sites(program, os.path.join(parent, "sites"))
        settings = [f"--set={name}={value}" for name, value in SETTINGS.items()]
        sites.run("up", "--sites", str(count), "--port", str(port), *settings)
        try:
            yield sites
        finally:
            sites.run("down")


def value(connection: Connection, sql: str) -> Any:
    return connection.execute(sql).fetchall()[0][0]
