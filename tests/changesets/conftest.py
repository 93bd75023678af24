import pytest
from django.db import transaction

from tests.applies.conftest import connect  # noqa: F401


@pytest.fixture(autouse=True)
def commits_happen(db, monkeypatch):
    """Runs what waits for a commit when the test's outermost change ends, without the cost of real commits."""
    connection, leave = transaction.get_connection(), transaction.Atomic.__exit__
    depth = len(connection.atomic_blocks)

    def leave_and_run(self, *error):
        leave(self, *error)
        while len(connection.atomic_blocks) == depth and connection.run_on_commit:
            connection.run_on_commit.pop(0)[1]()

    monkeypatch.setattr(transaction.Atomic, "__exit__", leave_and_run)
