"""The behaviour of a host, through a client: over the socket of a SQLite file, or with `--store=postgres` directly."""

import pytest

from tests.host.behaviour import test_bad_input, test_queue, test_steering, test_stopping
from tests.host.client.through import BesideAHost, tests_of
from tests.models.store.sql import is_postgres

# On PostgreSQL a client differs here as another host does: it does not know what the owner has in memory.
OF_THE_OWNER = (
    "test_while_a_row_is_reserved_the_others_stay_free",
    "test_abort_reaches_the_agent_while_the_store_is_slow",
)


@pytest.fixture
def open_host(open_host, open_client, store, request):
    if is_postgres(store) and request.function.__name__ in OF_THE_OWNER:
        pytest.skip("only the session's owner can tell")
    return lambda *args, **options: BesideAHost(open_host(*args, **options), open_client())


for module in (test_queue, test_steering, test_stopping):
    globals().update(tests_of(module))
globals().update(tests_of(test_bad_input, ["a_bad_draft", "a_bad_argument", "a_subclass_of_str"]))
