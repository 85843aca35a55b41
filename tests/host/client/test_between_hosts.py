"""The behaviour of a host, through a client that has none except while it waits for a result."""

import pytest

from tests.host.behaviour import test_changing_the_past, test_in_and_out, test_session_lists
from tests.host.client.through import BetweenHosts, tests_of


@pytest.fixture
def open_host(open_host, open_client):
    def between_hosts(*args, **options):
        (first := open_host(*args, **options)).close()
        return BetweenHosts(first, open_client(), lambda: open_host(*args, **options | {"auto_resume": True}))

    return between_hosts


# These need no turn to be running, other than while they wait.
CHOSEN = {
    test_changing_the_past: "a_controller_changes bad_input pages_of replacing_is subscribers_get the_session_must",
    test_in_and_out: "a_cancelled_import a_controllers_fork a_fork_before an_export bad_input of_two_forks prune_goes",
    test_session_lists: "a_list_has a_session_belongs bad_input the_host_tells while_paging",
}
for module, beginnings in CHOSEN.items():
    globals().update(tests_of(module, beginnings.split()))
