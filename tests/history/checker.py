"""Judges a history."""
from .dependencies import Dependencies
from .versions import Versions


def check(history, level, strict=False):
    """The history's anomalies. A read must always see the commits that were acknowledged before it.

    With `strict`, all snapshots and commits must take effect in real-time order, as they do on one server.
    """
    versions = Versions(history, level)
    dependencies = Dependencies(history, versions, level)
    cycles = dependencies.cycles("dependency cycle")
    if strict and not cycles:
        dependencies.add_real_time()
        cycles = dependencies.cycles("real-time cycle")
    return versions.anomalies + cycles
