import pytest

from tests.runtime.wire import Wire


@pytest.fixture
def wire():
    wire = Wire()
    yield wire
    wire.close()
