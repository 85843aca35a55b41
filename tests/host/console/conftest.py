import pytest

from tests.support.waiting import PATIENCE
from turnkeeper.console.chat import ordered_keys


@pytest.fixture
def anyio_backend():
    return "asyncio"


@pytest.fixture(autouse=True)
def keys_keep_their_order_on_a_busy_machine(monkeypatch):
    monkeypatch.setattr(ordered_keys, "PATIENCE", PATIENCE / 3)
