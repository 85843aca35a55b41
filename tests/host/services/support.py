from tests.support.waiting import PATIENCE, eventually


def open_request(session):
    """The session's one open request, once there is one."""
    (request,) = eventually(lambda: session.snapshot().requests, "an open request")
    return request


def hold_of(session, reason):
    return eventually(lambda: (hold := session.snapshot().hold) and hold.reason == reason and hold, f"a {reason} hold")


def result_of(session, message):
    return session.wait(message.id, PATIENCE)


def ended(session, turn_id):
    """The turn's `TurnInfo`, once it is the latest to have ended."""
    return eventually(lambda: (last := session.snapshot().last_turn) and last.id == turn_id and last, "the turn's end")


def lines(session):
    return [(entry.role, entry.text) for entry in session.transcript()]


def write(path, content):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(content if isinstance(content, bytes) else content.encode())
    return path
