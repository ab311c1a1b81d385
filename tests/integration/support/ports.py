"""Ports for test clusters, safe against other test runs on the same machine."""
import socket

BLOCK_SIZE = 10
# Below Linux's ephemeral range, so that no outgoing connection takes the port of a site while it is down.
BLOCK_STARTS = range(20000, 32000, BLOCK_SIZE)


def listen_on(port):
    return socket.create_server(("127.0.0.1", port))


class PortBlock:
    """Free consecutive ports from `first`. Listening on the port before them tells other runs that they are taken."""

    def __init__(self):
        for start in BLOCK_STARTS:
            if self._reserve(start):
                self.first = start + 1
                return
        raise RuntimeError("no block of free ports is left")

    def _reserve(self, start):
        try:
            self._marker = listen_on(start)
        except OSError:
            return False
        try:
            for port in range(start + 1, start + BLOCK_SIZE):
                listen_on(port).close()
        except OSError:
            self.release()
            return False
        return True

    def release(self):
        self._marker.close()
