import shutil

import pytest

from tests.models.store.specimen import write_specimen
from tests.models.store.sql import is_postgres
from turnkeeper.models.store.migrations import MIGRATIONS


@pytest.fixture
def path(tmp_path):
    return tmp_path / "agent.db"


@pytest.fixture(scope="session")
def specimen_original(tmp_path_factory):
    original = tmp_path_factory.mktemp("specimen") / "agent.db"
    write_specimen(original)
    return original


@pytest.fixture
def specimen(specimen_original, path):
    """A SQLite file with every kind of row, as a crash would leave it."""
    return shutil.copy(specimen_original, path)


@pytest.fixture
def other_store(store, tmp_path):
    """A second new store, of the same kind as `store`."""
    if is_postgres(store):
        from tests.support.postgres import new_database

        with new_database() as url:
            yield url
    else:
        yield str(tmp_path / "other.db")


@pytest.fixture
def migrations():
    """The list of migrations, for a test to add to."""
    released = len(MIGRATIONS)
    yield MIGRATIONS
    del MIGRATIONS[released:]
