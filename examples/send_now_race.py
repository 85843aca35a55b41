"""Eight threads click Send now at once. The running turn gets each message once, in click order."""

import random
import threading
from concurrent.futures import ThreadPoolExecutor

from turnkeeper import Host, Message, Turn

CLICKS = 8


async def agent(turn: Turn) -> None:
    """Stays busy until all the clicks have reached it."""
    await turn.take()
    while len(turn.inputs) <= CLICKS:
        await turn.steered()
        await turn.take()


with Host(":memory:", agent) as host:
    chat = host.session("chat")
    task = chat.submit("a long task")
    queued = [chat.submit(f"note {number}") for number in range(1, CLICKS + 1)]

    together = threading.Barrier(CLICKS)

    def click(message: Message) -> None:
        together.wait()
        chat.send_now(message.id)

    with ThreadPoolExecutor(CLICKS) as threads:
        list(threads.map(click, random.sample(queued, CLICKS)))

    _, *delivered = chat.wait(task.id).messages
    # The session's mailbox settles the race, and stores when each click reached it.
    clicked = sorted(queued, key=lambda message: chat.trace(message.id).promoted_at)

    print(f"{'queued':10}{'clicked':10}delivered")
    for row in zip(queued, clicked, delivered, strict=True):
        print(f"{row[0].text:10}{row[1].text:10}{row[2].text}")
