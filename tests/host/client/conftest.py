import pytest

from turnkeeper import Client


@pytest.fixture
def puppet(local_puppet):
    """Where the agent runs cannot matter to a client."""
    return local_puppet


@pytest.fixture
def open_client(store):
    clients = []

    def open_client():
        clients.append(Client(store))
        return clients[-1]

    yield open_client
    for client in clients:
        client.close()


@pytest.fixture
def client(open_host, agent, open_client):
    """A client of a store whose host has come and gone."""
    open_host(agent).close()
    return open_client()
