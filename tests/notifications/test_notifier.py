"""The notifier's worker, against a real Redis."""

from redis import Redis
from redis.client import PubSubWorkerThread

from reviewer.notifications.notifier import Notifier
from tests.services import redis


def test_stopping_does_not_wait_for_the_listener_which_may_sleep_for_a_minute(monkeypatch):
    joined = []
    with redis() as url, Redis.from_url(url) as connection:
        notifier = Notifier(["notifications"], connection=connection)
        notifier.register_birth()
        notifier.subscribe()
        monkeypatch.setattr(PubSubWorkerThread, "join", lambda *args, **kwargs: joined.append(args))
        notifier.teardown()
        assert (joined, Notifier.count(connection=connection)) == ([], 0)
        notifier.pubsub_thread.stop()
        notifier.pubsub.close()
