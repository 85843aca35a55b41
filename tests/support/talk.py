"""Short ways to drive a session."""

from tests.support.waiting import PATIENCE, eventually


def ask(chat, draft):
    return chat.wait(chat.submit(draft).id, PATIENCE)


def steer(chat, text):
    """Send `text` now, and return once it is bound to the running turn."""
    message = chat.submit(text, id=text, when_busy="steer")
    eventually(lambda: chat.message(message.id).state == "handed_off", "the steering's handoff")
    return message


def open_request(chat):
    return eventually(lambda: chat.snapshot().requests, "a request")[0]


def hold_of(chat):
    return eventually(lambda: chat.snapshot().hold, "a hold")


def lines(chat):
    """The transcript as roles and texts."""
    return [(entry.role, entry.text) for entry in chat.transcript()]
