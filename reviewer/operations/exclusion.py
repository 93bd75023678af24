"""Lets one of backup, key rotation and retention run at a time, so that none loses a file that another deletes."""

import fcntl
import os
from collections.abc import Iterator
from contextlib import closing, contextmanager

from django.conf import settings
from django.db import connection, connections

from reviewer.refusals import Conflict

MAINTENANCE_LOCK = 0x6D61696E
BUSY = "A backup, a key rotation or retention is running. Nothing was changed. Try again when it has finished."


@contextmanager
def exclusively() -> Iterator[None]:
    """Hold the maintenance lock, or raise Conflict if another process has it. The lock goes with its process."""
    if connection.vendor == "postgresql":
        with closing(connections.create_connection("default")) as holder, holder.cursor() as cursor:
            cursor.execute("SELECT pg_try_advisory_lock(%s)", [MAINTENANCE_LOCK])
            if not cursor.fetchone()[0]:
                raise Conflict(BUSY)
            yield
            cursor.execute("SELECT pg_advisory_unlock(%s)", [MAINTENANCE_LOCK])
    else:
        # The folder itself: a lock file that root's backup had made would keep the server's own user out.
        folder = os.open(settings.DATA_DIR, os.O_RDONLY)
        try:
            try:
                fcntl.flock(folder, fcntl.LOCK_EX | fcntl.LOCK_NB)
            except BlockingIOError:
                raise Conflict(BUSY) from None
            yield
        finally:
            os.close(folder)
