import shutil

import pytest

from tests.store.specimen import write_specimen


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
