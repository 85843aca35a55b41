"""Fixtures for the seams of a host. Each applies to the hosts that are made after it."""

import contextlib

import pytest

from tests.support.clock import Clock
from tests.support.deploys import Grace
from tests.support.spy import Spy
from turnkeeper.testing import injected


@pytest.fixture
def inject():
    with contextlib.ExitStack() as stack:
        yield lambda **seams: stack.enter_context(injected(**seams))


@pytest.fixture
def spy(inject):
    spy = Spy()
    inject(dispatcher=spy.dispatcher)
    return spy


@pytest.fixture
def clock(inject):
    clock = Clock()
    inject(dispatcher=clock.dispatcher)
    return clock


@pytest.fixture
def grace(inject):
    grace = Grace()
    inject(dispatcher=grace.dispatcher)
    return grace


@pytest.fixture(autouse=True)
def seams_come_first(request):
    """A test may name these after the fixture that opens its host."""
    for name in ("spy", "core", "clock", "grace"):
        if name in request.fixturenames and name not in getattr(getattr(request.node, "callspec", None), "params", ()):
            request.getfixturevalue(name)
