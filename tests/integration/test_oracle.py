"""The oracle must notice each kind of difference, or the tests that rely on it prove nothing."""
import pytest

IN_CLUSTER = "current_database() = 'spindle'"


def test_accepts_equal_outcomes(oracle):
    assert oracle.run("SELECT g FROM generate_series(1, %s::int) g ORDER BY random()", [3]) == [(1,), (2,), (3,)]
    assert len(oracle.run("SELECT 'NaN'::float8")) == 1
    assert oracle.fails("SELECT 1 / 0") == "22012"


@pytest.mark.parametrize("sql", [
    f"SELECT {IN_CLUSTER}",
    f"SELECT CASE WHEN {IN_CLUSTER} THEN 1.0 ELSE 1.00 END",
    f"SELECT g FROM generate_series(1, 2) g ORDER BY CASE WHEN {IN_CLUSTER} THEN g ELSE -g END",
    f"SELECT 1 / ({IN_CLUSTER})::int",
    f"CREATE TEMPORARY TABLE counted AS SELECT 1 WHERE {IN_CLUSTER}",
], ids=["value", "scale", "order", "error", "tag"])
def test_notices_a_difference(oracle, sql):
    with pytest.raises(AssertionError, match="differs from plain PostgreSQL"):
        oracle.compare(sql, ordered=True)
