"""An agent that prints its key and dies."""

import os
import sys


async def agent(turn):
    await turn.take()
    print("my key is", await turn.credential("main"), file=sys.stderr, flush=True)
    os._exit(3)
