import pytest

from tests.sidecar.wire import Wire


@pytest.fixture
def wire():
    wire = Wire()
    yield wire
    wire.close()
