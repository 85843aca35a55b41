"""The restart policy, on a clock that the test moves."""

from concurrent.futures import Future

import pytest

from turnkeeper import RestartPolicy, Unavailable
from turnkeeper.supervision.actor import Crash
from turnkeeper.supervision.supervisor import Open, Revive, StopRestarting, SupervisorActor


class Hopeless(Exception):
    pass


class Child:
    closed = False

    def __init__(self, pid, die):
        self.pid, self.die = pid, die

    def memory(self):
        return 1000

    def close(self):
        self.closed = True


class Family:
    def __init__(self, dispatcher, **policy):
        self.dispatcher = dispatcher
        self.children, self.attached, self.reports, self.starts = [], [], [], []
        self.start_error = None
        self.supervisor = SupervisorActor.start(
            dispatcher,
            "child",
            RestartPolicy(**policy),
            start=self._start,
            is_unrecoverable=lambda error: isinstance(error, Hopeless),
            report=self._report,
        )

    def open(self):
        self.supervisor.tell(Open(opened := Future()))
        self.dispatcher.advance()
        opened.result(0)
        return self

    def crash(self, error=None):
        self.children[-1].die(error or Unavailable("it crashed"))
        self.dispatcher.advance()

    def delay(self):
        """Crash the child, and return how long its restart took, or `None` if there was none."""
        began = self.dispatcher.time
        self.crash()
        self.wait()
        return None if self.state == "failed" else self.starts[-1] - began

    def wait(self):
        while self.state == "restarting":
            self.dispatcher.advance(0.125)

    @property
    def state(self):
        return self.reports[-1].state

    def _report(self, status, child):
        self.reports.append(status)
        if child:
            self.attached.append(child)

    def _start(self, on_crash):
        assert all(child.closed for child in self.children), "two children would be alive at once"
        self.starts.append(self.dispatcher.time)
        if self.start_error:
            raise self.start_error
        self.children.append(Child(len(self.starts), on_crash))
        return self.children[-1]


@pytest.fixture
def family(dispatcher):
    return Family(dispatcher).open()


def test_three_restarts_with_doubling_delays_and_then_failed(family, dispatcher):
    assert [family.delay() for _ in range(4)] == [0.5, 1, 2, None]
    dispatcher.advance(3600)
    status = family.reports[-1]
    assert (status.state, status.restarts, status.pid, status.error) == ("failed", 3, None, "it crashed")
    assert [report.state for report in family.reports] == ["running", "restarting"] * 3 + ["running", "failed"]
    assert family.attached == family.children and family.children[-1].closed


def test_the_delay_is_capped(dispatcher):
    family = Family(dispatcher, max_restarts=6).open()
    assert [family.delay() for _ in range(7)] == [0.5, 1, 2, 4, 4, 4, None]


def test_the_window_slides(family, dispatcher):
    family.delay()
    dispatcher.advance(100)
    assert [family.delay(), family.delay()] == [1, 2]
    dispatcher.advance(20)  # only the first is now forgotten
    assert [family.delay(), family.delay()] == [2, None]


def test_a_failed_start_spends_budget_too(family):
    family.start_error = OSError("no memory")
    assert family.delay() is None
    assert family.starts == [0, 0.5, 1.5, 3.5]
    assert family.reports[-1].error == "OSError: no memory"


def test_a_first_start_is_not_tried_again(dispatcher):
    family = Family(dispatcher)
    family.start_error = OSError("no memory")
    with pytest.raises(OSError):
        family.open()
    dispatcher.advance(3600)
    assert family.starts == [0]


def test_an_unrecoverable_error_spends_no_restart(family, dispatcher):
    family.crash(Hopeless())
    dispatcher.advance(3600)
    assert (family.state, family.starts) == ("failed", [0])


def test_a_death_counts_once_and_only_for_the_present_child(family):
    first = family.children[0]
    family.crash()
    family.crash()
    family.wait()
    first.die(Unavailable("an echo"))
    family.dispatcher.advance()
    assert (family.state, family.delay()) == ("running", 1)


def test_reviving_gives_a_failed_child_a_fresh_budget_and_leaves_others_alone(family, dispatcher):
    family.supervisor.tell(Revive(Future()))
    dispatcher.advance()
    assert family.starts == [0]
    while family.delay():
        pass
    family.supervisor.tell(Revive(Future()))
    dispatcher.advance()
    status = family.reports[-1]
    assert (status.state, status.pid) == ("running", 5)
    assert [family.delay() for _ in range(4)] == [0.5, 1, 2, None]


@pytest.mark.parametrize("crash_first", [True, False])
def test_nothing_restarts_during_shutdown(family, dispatcher, crash_first):
    if crash_first:
        family.crash()
    family.supervisor.tell(StopRestarting())
    family.crash()
    dispatcher.advance(3600)
    assert family.starts == [0]


def test_the_child_stops_with_its_supervisor(family, dispatcher):
    family.supervisor.stop(block=False)
    dispatcher.advance()
    assert family.children[0].closed


def test_a_supervisor_that_crashes_ends_its_child_and_says_so(family, dispatcher):
    family.supervisor.tell(Crash(MemoryError()))
    family.supervisor.tell(Revive(revived := Future()))
    dispatcher.advance()
    assert (family.state, family.children[0].closed) == ("failed", True)
    assert "supervisor crashed" in family.reports[-1].error
    assert isinstance(revived.exception(0), Unavailable)


def test_a_child_that_cannot_be_cleaned_up_is_still_replaced(family):
    def close():
        family.children[0].closed = True
        raise OSError

    family.children[0].close = close
    assert family.delay() == 0.5
