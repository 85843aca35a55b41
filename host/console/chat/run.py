"""Runs `turnkeeper chat`: a host, the screen, and a terminal that nothing else can write to."""

import asyncio
import os
import sys
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from typing import TextIO

from rich.console import Console
from textual import events

from turnkeeper import AsyncClient, AsyncHost, InvalidArgument, Limits, StoreLocked, Unsupported
from turnkeeper.console.agents import tour
from turnkeeper.console.agents.choice import AgentChoice
from turnkeeper.console.chat.app import ChatApp
from turnkeeper.console.wording import inert, one_line
from turnkeeper.models.checks import check_id
from turnkeeper.models.store.location import is_connection_string


class LoggingChatApp(ChatApp):
    """Textual swallows what Python code prints while it runs. This passes it on to the log."""

    CSS_PATH = "chat.tcss"

    def on_mount(self) -> None:
        self.begin_capture_print(self)

    def on_print(self, event: events.Print) -> None:
        os.write(2, event.text.encode(errors="backslashreplace"))


def run_chat(store: str, choice: AgentChoice | None, session_id: str, *, log: str | None) -> int:
    """Returns the exit code. With no `choice` of an agent, the chat is a client of the store's host."""
    check_id("--session", session_id)
    host: AsyncHost | AsyncClient
    hint, health = "", None
    if choice is None:
        host = AsyncClient(store)
    else:
        agent = choice.for_host()
        host = AsyncHost(store, agent, limits=Limits(lock_timeout=0))  # a person is waiting for the answer
        hint = tour.HINT if choice.option == "tour" else ""
        health = getattr(agent, "status", None) if choice.option == "acp" else None
    if not (sys.stdin.isatty() and sys.stdout.isatty()):
        raise Unsupported("chat needs a terminal; `turnkeeper show` prints a session without one")

    for name in ("COLUMNS", "LINES"):  # Textual would believe these over the terminal, and draw past its edges
        os.environ.pop(name, None)

    async def chat(terminal: TextIO) -> int:
        async with host:
            app = LoggingChatApp(host, session_id, hint=hint, agent_health=health or (lambda: None))
            app.error_console = Console(file=terminal)
            try:
                await app.run_async()
            finally:
                if isinstance(host, AsyncHost):
                    await host.close(grace=0)  # whoever quits does not want to wait; the turn can be retried
                for id, text in app.unsent.items():
                    where = "" if id == app.model.session.id else f" in {one_line(id)}"
                    print(f"Not sent{where}:\n{inert(text)}", file=terminal)
            return app.return_code or 0

    with _terminal_for_textual_alone(log or os.devnull) as terminal:
        try:
            return asyncio.run(chat(terminal))
        except StoreLocked:
            if choice is None or is_connection_string(store):
                raise
            raise StoreLocked(f"another host has {store!r} open; add --attach to chat through that host") from None


@contextmanager
def _terminal_for_textual_alone(log: str) -> Iterator[TextIO]:
    """Point descriptors 1 and 2 at `log`, which catches loggers, C code and child processes alike."""
    with ExitStack() as stack:
        try:
            sink = os.open(log, os.O_WRONLY | os.O_CREAT | os.O_APPEND, 0o600)
        except OSError as error:
            raise InvalidArgument(f"cannot write the log {log!r}: {error.strerror}") from None
        stack.callback(os.close, sink)
        terminal = stack.enter_context(open(os.dup(1), "w", encoding="utf-8", errors="replace"))
        for name, stream in (("__stdout__", sys.stdout), ("__stderr__", sys.stderr)):
            stream.flush()
            saved = os.dup(stream.fileno())
            stack.callback(os.close, saved)
            stack.callback(os.dup2, saved, stream.fileno())
            stack.callback(stream.flush)
            os.dup2(sink, stream.fileno())
            stack.callback(setattr, sys, name, getattr(sys, name))
            setattr(sys, name, terminal)  # where Textual measures and draws
        yield terminal
