"""Which errors a run may meet, and what each says of its transaction."""
import collections
import re
import threading

from .model import Level

SERIALIZATION_FAILURE = "40001"
LOCK_CONFLICTS = ("40P01", "55P03")
CONNECTION_LOST = "lost"
OUTAGES = ("08", "57P", CONNECTION_LOST, SERIALIZATION_FAILURE)
COMMIT_UNKNOWN = ("08007", "57P", CONNECTION_LOST)


def code_of(error):
    return error.sqlstate or CONNECTION_LOST


def leaves_commit_unknown(error):
    return code_of(error).startswith(COMMIT_UNKNOWN)


class Errors:
    """Counts errors by code and message. Threads share it."""

    def __init__(self, level, with_outages):
        self.counts = collections.Counter()
        self.unexpected = {}
        self._lock = threading.Lock()
        self._expected = LOCK_CONFLICTS
        if level is not Level.READ_COMMITTED:
            self._expected += (SERIALIZATION_FAILURE,)
        if with_outages:
            self._expected += OUTAGES

    def note(self, error, context=""):
        """Returns the error's short form."""
        message = re.sub(r"\d+", "N", str(error).partition("\n")[0])
        summary = f"{code_of(error)} {message}"
        with self._lock:
            self.counts[summary] += 1
            if not code_of(error).startswith(self._expected):
                self.unexpected.setdefault(summary, f"{code_of(error)} {error}\n{context}")
        return summary
