"""Commands that act on one session, through a client. A live host carries them out at once."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import get_args

import click

from turnkeeper import Client, Message, NotFound, Question, Session
from turnkeeper.console.advice import problems_of_a_client
from turnkeeper.console.commands.common import echo, note
from turnkeeper.console.commands.submitting import submit
from turnkeeper.console.wording import hold_text, inert, message_line
from turnkeeper.models.records import Answer, Permission, QueueAction

_FOR_A_PERSON = ("waiting", "plan")
"""The holds that outlast a resume, and do not end by themselves."""
_VERDICTS = {"yes": True, "no": False}

queue_option = click.option(
    "--queue",
    type=click.Choice(get_args(QueueAction)),
    default="run",
    show_default=True,
    help="What becomes of the messages that wait.",
)
turn_option = click.option("--turn", metavar="ID", help="Only if this turn is the open one.")


@contextmanager
def _stored(store: str, id: str) -> Iterator[Session]:
    """A mistyped id must neither make a session nor read as success."""
    with Client(store) as client:
        session = client.session(id)
        if session.info().created_at is None:
            raise NotFound(f"the store has no session {id!r}")
        problems = problems_of_a_client(client.status())
        yield session
    note(problems)


@click.command("send-now")
@click.argument("store")
@click.argument("session")
@click.argument("message")
def send_now(store: str, session: str, message: str) -> None:
    """Send a queued or scheduled message now.

    It joins the running turn, or else goes next. MESSAGE is an id, as `turnkeeper show` prints it.
    """
    with _stored(store, session) as handle:
        echo(f"Promoted {_named(handle.send_now(message))}")


@click.command()
@click.argument("store")
@click.argument("session")
@click.argument("message")
def cancel(store: str, session: str, message: str) -> None:
    """Take back a queued or scheduled message.

    MESSAGE is an id, as `turnkeeper show` prints it.
    """
    with _stored(store, session) as handle:
        echo(f"Cancelled {_named(handle.cancel(message))}")


@click.command()
@click.argument("store")
@click.argument("session")
@queue_option
@turn_option
def stop(store: str, session: str, queue: QueueAction, turn: str | None) -> None:
    """End the open turn after its current step."""
    with _stored(store, session) as handle:
        _end_turn(handle, handle.stop, "Stopping", queue, turn)


@click.command()
@click.argument("store")
@click.argument("session")
@queue_option
@turn_option
def abort(store: str, session: str, queue: QueueAction, turn: str | None) -> None:
    """End the open turn now."""
    with _stored(store, session) as handle:
        _end_turn(handle, handle.abort, "Aborting", queue, turn)


@click.command()
@click.argument("store")
@click.argument("session")
def pause(store: str, session: str) -> None:
    """Start no turn until `resume`."""
    with _stored(store, session) as handle:
        handle.pause()
    echo("Paused.")


@click.command()
@click.argument("store")
@click.argument("session")
def resume(store: str, session: str) -> None:
    """Let a held session go on."""
    with _stored(store, session) as handle:
        handle.resume()
        hold = handle.info().hold
    echo(f"Resumed, but still held. {hold_text(hold)}" if hold and hold.reason in _FOR_A_PERSON else "Resumed.")


@click.command()
@click.argument("store")
@click.argument("session")
@click.argument("turn", required=False)
def retry(store: str, session: str, turn: str | None) -> None:
    """Run the last turn again, if it did not complete.

    With the id of that TURN, a repeat is harmless.
    """
    with _stored(store, session) as handle:
        if turn is None:
            snapshot = handle.snapshot()
            if (latest := snapshot.turn or snapshot.last_turn) is None:
                raise NotFound(f"session {session!r} has had no turn")
            turn = latest.id
        echo(f"Retrying as turn {handle.retry(turn).id}.")


@click.command()
@click.argument("store")
@click.argument("session")
@click.argument("request")
@click.argument("answers", nargs=-1, required=True, metavar="ANSWER...")
@click.option("--reason", help="With no: why not. The model is told.")
@click.option("--remember", is_flag=True, help="With yes: allow this tool for the rest of the session.")
@click.option("--permission", type=click.Choice(get_args(Permission)), help="With yes: what the plan runs with.")
def answer(
    store: str,
    session: str,
    request: str,
    answers: tuple[str, ...],
    reason: str | None,
    remember: bool,
    permission: Permission | None,
) -> None:
    """Answer an approval, a plan or questions.

    REQUEST is an id, as `turnkeeper show` prints it. ANSWER is yes or no for an approval or a plan. Questions take
    one each: '' skips one, and commas separate several choices.
    """
    with _stored(store, session) as handle:
        asked = next((each for each in handle.snapshot().requests if each.id == request), None)
        given: bool | list[Answer]
        if asked and asked.kind == "question":
            if len(answers) != len(asked.questions):
                raise click.UsageError(f"give one ANSWER for each question ({len(asked.questions)}); '' skips one")
            given = list(map(_choice, asked.questions, answers))
        elif len(answers) == 1 and answers[0].lower() in _VERDICTS:
            given = _VERDICTS[answers[0].lower()]
        elif asked:
            raise click.UsageError(f"answer a {asked.kind} request with yes or no")
        else:
            raise NotFound(f"session {session!r} has no open request {request!r}; `turnkeeper show` lists them")
        settled = handle.answer(request, given, reason=reason, remember=remember, permission=permission)
    echo(f"{settled.state.capitalize()}.")


def _choice(question: Question, text: str) -> Answer:
    if not (text and question.multi_select):
        return text or None
    chosen: list[str] = []
    pieces = text.split(",")
    while pieces:  # an option may have commas of its own
        count = next((n for n in range(len(pieces), 1, -1) if ",".join(pieces[:n]).strip() in question.options), 1)
        chosen.append(",".join(pieces[:count]).strip())
        del pieces[:count]
    return chosen


def _end_turn(
    session: Session, end: Callable[..., list[Message]], doing: str, queue: QueueAction, turn_id: str | None
) -> None:
    turn = session.snapshot().turn
    cancelled = end(queue=queue, turn_id=turn_id or (turn.id if turn else None))
    if turn and turn_id in (None, turn.id):
        echo(f"{doing} turn {turn.id}.")
    else:
        echo("That turn is not open." if turn_id else "No turn is open.")
    for message in cancelled:
        echo(f"Cancelled {_named(message)}")


def _named(message: Message) -> str:
    return f"{inert(message.id)}: {message_line(message)}"


COMMANDS = (submit, send_now, cancel, stop, abort, pause, resume, retry, answer)
