"""The list pages with 5,000 stacks, 100,000 plans and a million events and changes, against a hundredth of that."""

import os
import secrets
import statistics
import tempfile
import time
from datetime import timedelta

import django
from django.core.management import call_command
from django.db import connection
from django.test import Client
from django.test.utils import CaptureQueriesContext
from django.utils import timezone

from tests.services import Postgres

STACKS = {"small": 50, "large": 5000}
ROUNDS, RUNS = 3, 3
METRICS_TOKEN = secrets.token_hex(16)


def pages():
    """What is measured, who asks, and the path."""
    from reviewer.plans.models import StoredChange

    address = StoredChange.objects.get(plan=7, position=1).address
    long_ago = timezone.localdate() - timedelta(days=300)
    month = f"since={long_ago - timedelta(days=30)}&until={long_ago}"
    return [
        ("Inbox", "reviewer-0", "/"),
        ("Inbox, one team's", "team-member", "/"),
        ("Stacks", "auditor", "/stacks/"),
        ("Stacks in one folder", "auditor", "/stacks/?under=prod/team-1/"),
        ("One stack", "auditor", "/stacks/7/"),
        ("History", "auditor", "/history/"),
        ("History, one team's", "team-member", "/history/"),
        ("History of prod/*", "auditor", "/history/?stack=prod/*"),
        ("History, destructive applies", "auditor", "/history/?outcome=applied&destructive=on"),
        ("History of a busy person", "auditor", "/history/?person=reviewer-3"),
        ("History of a rare person", "auditor", "/history/?person=contractor"),
        ("History of a rare approver", "auditor", "/history/?person=stand-in"),
        ("History of an old month", "auditor", f"/history/?{month}"),
        ("Resource by address", "auditor", f"/history/resource/?address={address}"),
        ("Resource by a rare part", "auditor", f"/history/resource/?address={address[-8:]}"),
        ("Resource by a common part", "auditor", "/history/resource/?address=db_instance"),
        ("Resource, destroyed", "auditor", "/history/resource/?address=db_instance&destructive=on&applied=on"),
        ("Resource, one team's", "team-member", "/history/resource/?address=db_instance"),
        ("Resource that is not there", "auditor", "/history/resource/?address=no_such_thing"),
        ("Events", "auditor", "/history/events/"),
        ("Events, one team's", "team-member", "/history/events/"),
        ("Events of a rare kind", "auditor", "/history/events/?kind=rule"),
        ("Events of a rare person", "auditor", "/history/events/?actor=contractor"),
        ("Events of an old month", "auditor", f"/history/events/?{month}"),
        ("Metrics", "auditor", "/metrics"),
    ]


def set_up_django(database_url, folder):
    os.environ.update(
        {f"REVIEWER_{key}": secrets.token_hex(32) for key in ("SECRET_KEY", "ARTIFACT_KEYS", "SIGNING_KEY")}
    )
    os.environ.update(
        DJANGO_SETTINGS_MODULE="reviewer.settings", REVIEWER_DATA_DIR=folder, REVIEWER_DATABASE_URL=database_url
    )
    os.environ["REVIEWER_METRICS_TOKEN"] = METRICS_TOKEN
    django.setup()


def use(database):
    connection.close()
    connection.settings_dict["NAME"] = database


def measure(database, who, path):
    """Each time in milliseconds, and the number of queries."""
    from reviewer.accounts.models import User

    use(database)
    client = Client(headers={"Host": "localhost", "Authorization": f"Bearer {METRICS_TOKEN}"})
    client.force_login(User.objects.get(username=who))
    with CaptureQueriesContext(connection) as queries:
        assert client.get(path).status_code == 200, path
    count, times = len(queries), []
    for _ in range(RUNS):
        start = time.perf_counter()
        client.get(path)
        times.append((time.perf_counter() - start) * 1000)
    return times, count


def report():
    use("small")
    print(f"{'Page':<32}{'A hundredth':>20}{'Full size':>20}   Ratio (to reach: at most 2)")
    for name, who, path in pages():
        rounds = [[measure(database, who, path) for database in STACKS] for _ in range(ROUNDS)]
        figures = [
            (statistics.median(took for times, _ in side for took in times), side[0][1])
            for side in zip(*rounds, strict=True)
        ]
        cells = "".join(f"{took:>7.1f} ms {count:>2} quer." for took, count in figures)
        print(f"{name:<32} {cells}  {figures[1][0] / figures[0][0]:>7.2f}", flush=True)


def main():
    with Postgres() as server, tempfile.TemporaryDirectory() as folder:
        set_up_django(server.url, folder)
        from benchmarks.history_data import fill

        for database, stacks in STACKS.items():
            print(f"Making the history of {stacks:,} stacks.", flush=True)
            server.create_database(database)
            use(database)
            call_command("migrate", verbosity=0)
            fill(stacks)
        report()
        connection.close()


if __name__ == "__main__":
    main()
