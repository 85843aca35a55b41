import os
import time

PATIENCE = float(os.environ.get("TURNKEEPER_TEST_PATIENCE", 30))
"""How long a test waits for something that must happen. It is no claim about speed."""


def eventually(condition, what="the condition", timeout=PATIENCE, every=0.005):
    """Return the first true value of `condition()`."""
    deadline = time.monotonic() + timeout
    while not (value := condition()):
        assert time.monotonic() < deadline, f"{what} did not come true within {timeout:g} s"
        time.sleep(every)
    return value
