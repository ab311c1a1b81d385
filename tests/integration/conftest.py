"""Fixtures that run real servers. A test fails if one of its servers crashes, and a failed test shows their logs."""
import contextlib

import pytest

pytest.register_assert_rewrite("support")

from support import Cluster, Oracle  # noqa: E402

SHARED_CAPACITY = 20
LOG_LINES_SHOWN = 60
CLUSTERS_IN_USE = pytest.StashKey[list]()


def note_use(request, cluster):
    request.node.stash.setdefault(CLUSTERS_IN_USE, []).append(cluster)


@pytest.hookimpl(hookwrapper=True)
def pytest_runtest_makereport(item):
    report = (yield).get_result()
    if report.failed:
        for cluster in item.stash.get(CLUSTERS_IN_USE, []):
            for log, text in cluster.recent_logs().items():
                report.sections.append((str(log), "\n".join(text.splitlines()[-LOG_LINES_SHOWN:])))


@pytest.fixture(scope="session")
def shared_cluster():
    """For fixtures of a wider scope than one test. Tests use `cluster`."""
    shared = Cluster()
    try:
        yield shared.up(sites=3, settings={"sd.segment_capacity": SHARED_CAPACITY})
    finally:
        shared.destroy()


@pytest.fixture
def cluster(request, shared_cluster):
    """Three sites that split tables at 20 rows. Other tests share them: stop none, and drop what you create."""
    note_use(request, shared_cluster)
    shared_cluster.start()  # Waits out the recovery from an earlier test's crash.
    yield shared_cluster
    shared_cluster.end_test()


@pytest.fixture
def make_cluster(request):
    """Makes clusters for this test alone: `make_cluster(sites=2, settings={...}, join=False)`.

    With `sites=0`, the cluster has a directory name and ports but does not exist yet.
    """
    with contextlib.ExitStack() as cleanup:
        def make(sites=3, **options):
            private = Cluster()
            cleanup.callback(private.destroy)
            note_use(request, private)
            return private.up(sites, **options) if sites else private

        yield make


@pytest.fixture
def oracle(cluster):
    """Compares the shared cluster with plain PostgreSQL, in a fresh schema."""
    with contextlib.closing(Oracle(cluster)) as judge:
        yield judge


@pytest.fixture
def role(oracle):
    """The name of a role that may only use the oracle's schema. The plain database shares its roles with site 1."""
    name = f"role_{oracle.schema}"
    oracle.connection().execute(f"CREATE ROLE {name}")
    oracle.run(f"GRANT USAGE ON SCHEMA {oracle.schema} TO {name}")
    yield name
    oracle.run(f"DROP OWNED BY {name}")
    oracle.connection().execute(f"DROP ROLE {name}")
