import pytest

from turnkeeper.supervision.dispatcher import Dispatcher


class ManualDispatcher(Dispatcher):
    """Runs only when it is told to, on a clock that only the test moves."""

    time = 0.0

    def __init__(self):
        super().__init__("test")

    def clock(self):
        return self.time

    def advance(self, seconds=0.0):
        self.run_pending()
        self.time += seconds
        self.run_pending()


@pytest.fixture
def dispatcher():
    return ManualDispatcher()
