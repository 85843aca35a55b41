import pytest

from tests.support.postgres import Server, server_url
from tests.support.waiting import PATIENCE
from turnkeeper import Snapshot


@pytest.fixture
def store(postgres_url):
    return postgres_url


@pytest.fixture
def own_server():
    """A server that the test may restart."""
    server_url()
    with Server() as server:
        yield server


class Watcher:
    """A client that keeps a snapshot current from events alone."""

    def __init__(self, session):
        self.snapshot = Snapshot()
        self.kinds = []
        self._events = session.events(heartbeat=PATIENCE)
        self.until(lambda snapshot: snapshot.cursor)

    def until(self, condition):
        while not condition(self.snapshot):
            event = next(self._events)
            assert event.kind != "heartbeat", f"no event came; the client sees {self.snapshot}"
            self.kinds.append(event.kind)
            self.snapshot = self.snapshot.apply(event)
        return self.snapshot


@pytest.fixture
def watch():
    return Watcher
