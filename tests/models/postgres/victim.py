"""A host for a test to kill or freeze. It submits A and B, and runs the puppet at the given address."""

import functools
import sys

from tests.support.puppet_agent import agent
from turnkeeper import Host, Limits


async def never_reports(result):
    raise ConnectionError


if __name__ == "__main__":
    store, address, lease = sys.argv[1:]
    puppet = functools.partial(agent, address=address)
    with Host(store, puppet, limits=Limits(lease=float(lease)), on_result=never_reports) as host:
        for text in "AB":
            host.session("chat").submit(text, id=text)
        print("ready", flush=True)
        sys.stdin.read()
