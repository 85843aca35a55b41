"""`turnkeeper submit`, for people, scripts and cron."""

import sys
import uuid
from datetime import datetime
from typing import get_args

import click

from turnkeeper import Client, Message, OutcomeUnknown, Result, Session, TurnkeeperError
from turnkeeper.console.advice import OUTCOME_UNKNOWN, explained, problems_of_a_client
from turnkeeper.console.commands.common import echo, json_option, note, print_json
from turnkeeper.console.commands.times import duration, moment
from turnkeeper.console.wording import inert, one_line
from turnkeeper.models.records import WhenBusy

NOT_COMPLETED = 3
STILL_WAITING = 4


@click.command()
@click.argument("store")
@click.argument("session")
@click.argument("text", default="-")
@click.option("--id", metavar="ID", help="Your own id for the message, which makes a repeat harmless.")
@click.option("--when-busy", type=click.Choice(get_args(WhenBusy)), default="queue", help="If a turn is open.")
@click.option("--delay", type=duration, help="Send it after this long, such as 10m.")
@click.option("--at", type=moment, metavar="TIME", help="Send it then, such as 09:30 or '2030-01-31 09:30'.")
@click.option("--wait", is_flag=True, help="Wait for its turn to end, and print the reply in place of the id.")
@click.option("--timeout", type=duration, help="As --wait, but for no longer than this.")
@json_option
def submit(
    store: str,
    session: str,
    text: str,
    id: str | None,
    when_busy: WhenBusy,
    delay: float | None,
    at: datetime | None,
    wait: bool,
    timeout: float | None,
    as_json: bool,
) -> None:
    """Store a message, and print its id.

    Without TEXT, or with -, it is read from standard input.

    \b
    Exit codes:
       0  It is stored. With --wait, its turn completed.
       1  It was refused, and nothing is stored.
       2  The command line is wrong.
       3  It was cancelled, or its turn did not complete.
       4  It is stored, but the wait ended before its turn did.
       5  It may be stored. Repeat the command with the same --id.
      75  Nothing is stored for now. Try again later.
    """
    if delay is not None and at is not None:
        raise click.UsageError("give --delay or --at, not both")
    if (delay is not None or at is not None) and when_busy not in ("queue", "collect"):
        raise click.UsageError("--delay and --at go only with --when-busy queue or collect")
    text = _standard_input() if text == "-" else text
    with Client(store) as client:
        handle = client.session(session)
        problems = problems_of_a_client(client.status())
        id = uuid.uuid4().hex[:16] if id is None else id
        try:
            message = handle.submit(text, id=id, when_busy=when_busy, delay=delay, at=at)
        except (OutcomeUnknown, KeyboardInterrupt):
            echo(f"The message may be stored. Repeat the command with --id {inert(id)}: it runs only once.", err=True)
            sys.exit(OUTCOME_UNKNOWN)
        note(problems)
        if wait or timeout is not None:
            _report(_result(handle, message, timeout), as_json)
        elif as_json:
            print_json(message.to_dict())
        else:
            echo(inert(message.id))


def _standard_input() -> str:
    if sys.stdin.isatty():
        echo("Write the message, and end it with Ctrl+D.", err=True)
    try:
        return sys.stdin.buffer.read().decode().removesuffix("\n").removesuffix("\r")
    except UnicodeDecodeError:
        raise click.ClickException("standard input is not UTF-8 text") from None


def _result(session: Session, message: Message, timeout: float | None) -> Result:
    """Whatever ends the wait, the exit code must not say that nothing is stored."""
    try:
        return session.wait(message.id, timeout)
    except TimeoutError:
        why = "the time ran out; `turnkeeper show` tells what it waits for"
    except KeyboardInterrupt:
        why = "the wait was interrupted"
    except TurnkeeperError as error:
        why = explained(error)
    echo(f"Message {inert(message.id)} is stored, but {why}.", err=True)
    sys.exit(STILL_WAITING)


def _report(result: Result, as_json: bool) -> None:
    if as_json:
        print_json(result.to_dict())
    elif result.texts:
        echo(inert("\n\n".join(result.texts)))
    if (turn := result.turn) is None:
        echo("The message was cancelled.", err=True)
    elif turn.status != "completed":
        echo(f"The turn ended as {turn.status}" + (f": {one_line(turn.error)}" if turn.error else "."), err=True)
    elif result.partial:
        echo("The reply was cut short.", err=True)
    sys.exit(0 if turn and turn.status == "completed" else NOT_COMPLETED)
