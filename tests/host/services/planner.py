"""A host that takes a plan from proposal to end, and kills itself at the step that it is told."""

import os
import signal
import sys

from tests.host.services.support import open_request, result_of
from tests.support.waiting import eventually
from turnkeeper import Host, Limits

store, fatal_step = sys.argv[1:]


def reach(step):
    if step == fatal_step:
        os.kill(os.getpid(), signal.SIGKILL)


async def agent(turn):
    if turn.kind == "plan":
        reach("claimed")
        await turn.take()
        print("running the plan", flush=True)
        reach("taken")
    else:
        await turn.take()
        await turn.propose("1. Do it")
        reach("proposed")


with Host(store, agent, limits=Limits(lease=1)) as host:
    chat = host.session("chat")
    chat.configure(mode="plan")
    result_of(chat, chat.submit("A"))
    reach("waiting")
    chat.pause()
    chat.answer(open_request(chat).id, True)
    reach("approved")
    chat.resume()
    eventually(lambda: chat.snapshot().last_turn.kind == "plan")
    reach("finished")
