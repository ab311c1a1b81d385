"""The history checker on real servers, briefly."""
import warnings

from .model import Level
from .network import why_no_partitions
from .run import Options, cluster_for, run


def test_repeatable_read_has_no_anomaly():
    # This seed's first faults come early.
    options = Options(seconds=15, level=Level.REPEATABLE_READ, faults=["kill", "partition", "skew"], seed=5)
    if reason := why_no_partitions():
        warnings.warn(f"skipping partitions: {reason}")
        options.faults.remove("partition")
    cluster = cluster_for(options)
    try:
        report = run(cluster, options)
    finally:
        cluster.destroy()
    assert report.passed, str(report)
