"""The calls on a session that the command palette offers."""

from collections.abc import Awaitable, Callable
from functools import partial

from turnkeeper.console.queue_model import QueueModel


def session_calls(model: QueueModel) -> list[tuple[str, str, Callable[[], Awaitable[object]]]]:
    """Each with its title and a line of help."""
    session = model.session
    return [
        ("Pause", "Start no turn until Resume", session.pause),
        ("Stop and hold", "Stop the turn, and keep the queue waiting", partial(model.stop, hold=True)),
        ("Compact", "Have the agent sum up the history", session.compact),
        ("Mode: plan", "The agent only reads, and proposes a plan", partial(session.configure, mode="plan")),
        ("Mode: goal", "The agent works, and may propose a plan", partial(session.configure, mode="goal")),
        ("Mode: default", "The agent works", partial(session.configure, mode="default")),
        ("Permission: ask", "Ask before edits and commands", partial(session.configure, permission="ask")),
        ("Permission: accept edits", "Ask before commands", partial(session.configure, permission="accept_edits")),
        ("Permission: auto", "Never ask", partial(session.configure, permission="auto")),
    ]
