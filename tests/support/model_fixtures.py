import pytest

from tests.support.model_server import ModelServer


@pytest.fixture
def model(monkeypatch):
    """The scripted server, with the environment of this process and its children pointed at it."""
    with ModelServer() as server:
        for name, value in server.env.items():
            monkeypatch.setenv(name, value)
        yield server
