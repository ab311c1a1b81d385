"""Short ways to ask a connection something."""
import time


def rows(connection, sql, parameters=None):
    return connection.execute(sql, parameters).fetchall()


def column(connection, sql, parameters=None):
    return [only for (only,) in rows(connection, sql, parameters)]


def value(connection, sql, parameters=None):
    (only,) = column(connection, sql, parameters)
    return only


def wait_until(condition, what="the condition", timeout_s=30):
    """Return the first true result of `condition()`, or fail the test."""
    deadline = time.monotonic() + timeout_s
    while not (result := condition()):
        assert time.monotonic() < deadline, f"waited {timeout_s} s for {what}"
        time.sleep(0.05)
    return result
