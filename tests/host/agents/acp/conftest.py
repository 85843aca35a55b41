import pytest

from tests.host.agents.acp.driver import Driver


@pytest.fixture
def acp(tmp_path):
    driver = Driver(tmp_path / "acp")
    yield driver
    assert driver.log("violation") == []


@pytest.fixture
def chat(acp, open_host):
    return open_host(acp.agent()).session("chat")


@pytest.fixture(params=[False, True], ids=["in_process", "sidecar"])
def sidecar(request):
    return request.param
