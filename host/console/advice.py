"""The library's errors advise a programmer. This gives the same advice to somebody at a terminal."""

from turnkeeper import Busy, Conflict, HostStatus, OutcomeUnknown, QueueFull, TooLarge, TurnkeeperError, Unavailable
from turnkeeper.console.wording import one_line, without_password

TRY_LATER = 75
"""The exit code for a refusal that time may cure, as in sysexits.h."""
OUTCOME_UNKNOWN = 5

_FOR_CONFLICT = {
    "completed": "there is nothing to retry, so submit a new message",
    "not_latest": "only the latest turn can be retried",
    "id_reused": "give another --id",
}


def explained(error: TurnkeeperError) -> str:
    """One line that is safe to print."""
    text = str(error)
    if advice := _advice(error):
        text = f"{text.rpartition('; ')[0] or text}; {advice}"
    return one_line(without_password(text), 2000)


def problems_of_a_client(status: HostStatus) -> tuple[str, ...]:
    """Why its work does not run, such as that there is no host. A status that has a sidecar is a host's own."""
    problems = () if "sidecar" in status.children else status.problems
    return tuple(explained(Unavailable(each)) for each in problems)


def exit_code(error: TurnkeeperError) -> int:
    if isinstance(error, OutcomeUnknown):
        return OUTCOME_UNKNOWN
    return TRY_LATER if isinstance(error, Busy | QueueFull | Unavailable) else 1


def _advice(error: TurnkeeperError) -> str | None:
    match error:
        case TooLarge():
            return "shorten it"
        case OutcomeUnknown():
            return "`turnkeeper show` tells whether it took effect"
        case QueueFull():
            return "try again later, or make room with `turnkeeper cancel`"
        case Busy():
            return "try again later, or leave out --when-busy to queue the message"
        case Conflict() if "stop()" in str(error):
            return "`turnkeeper stop` or `turnkeeper abort` ends its turn"
        case Conflict(reason=reason):
            return _FOR_CONFLICT.get(reason)
        case Unavailable() if "resume()" in str(error):
            return "`turnkeeper resume` tries again"
        case Unavailable() if "status()" in str(error):
            return "look at the host's log"
    return None
