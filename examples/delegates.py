"""A parent agent waits on its delegates, and yields to a Send now while they keep working.

Run it with `python examples/delegates.py`. It needs no model and no key.
"""

import asyncio
import threading

from turnkeeper import Config, Host, Subagent, Tool, Turn

SUBAGENTS = [
    Subagent("tester", "Runs the tests", "Run the test suite and report what fails."),
    Subagent("reviewer", "Reviews the change", "Read the diff and report what is risky."),
]

slow_work_is_over = threading.Event()  # stands in for the minutes that real delegates take


def investigate(delegate: str, task: str) -> str:
    """Do a delegate's slow work."""
    slow_work_is_over.wait()
    return f"the {delegate} found no fault in {task}"


async def delegate(turn: Turn, subagent: Subagent, task: str) -> str:
    # A real one would run a model of its own here, with `subagent.instructions`.
    return await turn.call("investigate", {"delegate": subagent.name, "task": task})


async def parent(turn: Turn) -> None:
    await turn.take()
    task = turn.inputs[0].text
    # The delegates are tasks of their own, so to stop waiting for them does not stop them.
    delegates = asyncio.gather(*(delegate(turn, each, task) for each in turn.launch.subagents))
    try:
        await turn.record("assistant", f"I have asked {len(turn.launch.subagents)} delegates.")
        while not delegates.done():
            steered = asyncio.ensure_future(turn.steered())
            await asyncio.wait([delegates, steered], return_when=asyncio.FIRST_COMPLETED)
            steered.cancel()
            for message in await turn.take():
                await turn.record("assistant", f"Noted: {message.text!r}. The delegates are still at work.")
        turn.emit(f"Done: {', and '.join(delegates.result())}.")
    finally:
        delegates.cancel()


def main() -> None:
    tools = [Tool(investigate, effect="read")]
    with Host(":memory:", parent, tools=tools, config=Config(subagents=SUBAGENTS)) as host:
        chat = host.session("chat")
        with chat.events() as events:
            next(events)  # the snapshot
            chat.submit("the release")
            for event in events:
                if event.kind != "entry":
                    continue
                role, text = event.data["role"], event.data["text"]
                print(f"{role:>11}  {text}")
                if text.startswith("I have asked"):
                    chat.send_now(chat.submit("ship on Friday").id)
                elif text.startswith("Noted"):
                    slow_work_is_over.set()
                elif text.startswith("Done"):
                    break


if __name__ == "__main__":
    main()
