import pytest
from loguru import logger

from tests.support.faults import FaultyCore
from tests.support.helpers import PATIENCE
from tests.support.puppet import Puppet
from tests.support.victim import Victim
from turnkeeper import Inspector
from turnkeeper.testing import ScriptedAgent


@pytest.fixture
def agent():
    """An agent in process, for tests where the runtime cannot matter."""
    return ScriptedAgent()


@pytest.fixture
def local_puppet():
    """An agent in process, for tests where the runtime cannot matter."""
    puppet = Puppet()
    yield puppet
    puppet.close()


@pytest.fixture
def logged():
    lines = []
    sink = logger.add(lines.append, format="{message}")
    yield lines
    logger.remove(sink)


@pytest.fixture
def idle(open_host, agent):
    """A new session of a host that runs `agent`."""
    return open_host(agent).session("chat")


@pytest.fixture
def gate(agent):
    return agent.hold("A")


@pytest.fixture
def busy(idle, gate):
    """A session whose turn has taken the message A, and waits at `gate`."""
    idle.submit("A", id="A")
    gate.reached(PATIENCE)
    return idle


@pytest.fixture
def core(inject, open_host):
    """Makes the core of every host misbehave on request. It is mended before the hosts are closed."""
    core = FaultyCore()
    inject(run_batch=core.run_batch)
    yield core
    core.mend()


@pytest.fixture
def open_victim(store, puppet):
    """Opens a host on `store` in a process of its own, with the puppet as its agent."""
    victims = []

    def open_victim(**options):
        if victims:
            with Inspector(store) as inspector:
                assert inspector.check() == []
        victims.append(Victim(store, puppet, options))
        return victims[-1]

    yield open_victim
    for victim in victims:
        victim.kill()
