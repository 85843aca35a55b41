import gc
import os
import shutil

import pytest

from tests.models.store.sql import is_postgres
from tests.support import ROOT
from tests.support.pooler import Pooler
from tests.support.proxy import at_port
from tests.support.puppet import Puppet
from turnkeeper import Host, Inspector
from turnkeeper.testing import ScriptedAgent

pytest_plugins = ["tests.support.fixtures", "tests.support.model_fixtures", "tests.support.seams"]


def pytest_addoption(parser):
    parser.addoption("--store", choices=("sqlite", "postgres", "pgbouncer"), default="sqlite", help="what `store` is")


@pytest.hookimpl(wrapper=True)
def pytest_collection():
    """The tests import several agent frameworks, whose millions of objects each full collection would go through."""
    gc.disable()
    try:
        return (yield)
    finally:
        gc.freeze()
        gc.set_threshold(50_000)
        gc.enable()


def pytest_collection_modifyitems(config, items):
    """With another store than SQLite, a test that does not use it would only be repeated."""
    if config.getoption("store") != "sqlite":
        config.hook.pytest_deselected(items=[item for item in items if not may_use_postgres(item)])
        items[:] = filter(may_use_postgres, items)


def may_use_postgres(item):
    return "postgres" in item.nodeid or not {"store", "postgres_url"}.isdisjoint(item.fixturenames)


@pytest.fixture(scope="session", autouse=True)
def quick_children():
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("PYTHONPATH", str(ROOT / "tests/support/children"), prepend=os.pathsep)
        yield


@pytest.fixture
def store(request, tmp_path):
    """A new store, as a `str`: a SQLite path, or a PostgreSQL URL, which may lead through a transaction pooler."""
    kind = request.config.getoption("store")
    if kind == "pgbouncer":
        return at_port(request.getfixturevalue("postgres_url"), request.getfixturevalue("shared_pooler").port)
    if kind == "postgres":
        return request.getfixturevalue("postgres_url")
    return str(tmp_path / "agent.db")


@pytest.fixture
def postgres_url():
    """A new, empty database. The test is skipped unless a server is named, as by `make test-postgres`."""
    from tests.support.postgres import new_database

    with new_database() as url:
        yield url


@pytest.fixture(scope="session")
def shared_pooler():
    """It lends its connections in rotation, so that nothing works by getting the same one twice."""
    from tests.support.postgres import server_url

    with Pooler(server_url(), server_round_robin=1, min_pool_size=3) as pooler:
        yield pooler


@pytest.fixture(params=["in_process", "sidecar"])
def puppet(request):
    puppet = Puppet(sidecar=request.param == "sidecar")
    yield puppet
    puppet.close()


@pytest.fixture(scope="session")
def empty_store(tmp_path_factory):
    path = tmp_path_factory.mktemp("empty") / "agent.db"
    Host(path, ScriptedAgent()).close()
    return path


@pytest.fixture
def open_host(request, store, empty_store):
    """Opens a `Host` on `store`, with the puppet unless it is given an agent. The store is checked afterwards."""
    hosts = []
    is_about_the_store = request.path.is_relative_to(ROOT / "tests/models")

    def open_host(agent=None, **options):
        if not (is_about_the_store or is_postgres(store) or os.path.lexists(store)):
            shutil.copy(empty_store, store)  # making the tables would be a third of a short test
        hosts.append(Host(store, agent or request.getfixturevalue("puppet").agent, **options))
        return hosts[-1]

    yield open_host
    for host in hosts:
        host.close(grace=0)
    if hosts:
        with Inspector(store) as inspector:
            assert inspector.check() == []


@pytest.fixture
def host(puppet, open_host):
    return open_host()


@pytest.fixture
def chat(host):
    return host.session("chat")
