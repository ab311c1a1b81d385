"""What the integration tests share. conftest.py turns it into fixtures."""
from .cluster import Cluster
from .oracle import Oracle
from .queries import column, rows, value, wait_until

__all__ = ["Cluster", "Oracle", "column", "rows", "value", "wait_until"]
