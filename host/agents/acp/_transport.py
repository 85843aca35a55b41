"""ACP's lines of JSON, over the pipes of a supervised child."""

import asyncio
import json
import os
from collections.abc import Callable
from contextlib import suppress
from typing import Any

import acp
from acp import schema
from acp.utils import validate_model

from turnkeeper.agents.acp import bounds
from turnkeeper.models.limits import MIB
from turnkeeper.supervision.process import ChildProcess

# How long a child's exit and the end of its output may be apart.
EXIT_WAIT = 1.0


class LineTransport:
    """A transport for the SDK, whose own has no bound on a line and ends without saying why. Lives on the loop.

    `death` resolves to the error that says how the child ended.
    """

    on_update: Callable[[schema.SessionNotification], None]

    def __init__(self, child: ChildProcess, death: asyncio.Future[BaseException]) -> None:
        self._child = child
        self._death = death
        self._ending = False
        self._lines = asyncio.StreamReader(bounds.LINE_BYTES)

    async def open(self) -> None:
        loop, child = asyncio.get_running_loop(), self._child
        stdin, stdout = (os.fdopen(os.dup(pipe.fileno()), pipe.mode, 0) for pipe in (child.stdin, child.stdout))
        child.stdin.close()  # or the agent would never see the end of its input
        self._stdin, _ = await loop.connect_write_pipe(asyncio.Protocol, stdin)
        self._stdout, _ = await loop.connect_read_pipe(lambda: asyncio.StreamReaderProtocol(self._lines), stdout)
        self._death.add_done_callback(lambda _: loop.call_later(EXIT_WAIT, self._stdout.close))

    @property
    def alive(self) -> bool:
        return not (self._ending or self._death.done())

    async def send(self, message: dict[str, Any]) -> None:
        if self._stdin.is_closing():
            await self.end("closed its stdin")
        else:
            self._stdin.write(json.dumps(message).encode() + b"\n")

    async def receive(self) -> dict[str, Any] | None:
        try:
            while line := await self._lines.readline():
                if message := self._read(line):
                    return message
        except ValueError:
            self.kill(f"was killed for a message of more than {bounds.LINE_BYTES // MIB} MiB")
        await self.end("closed its stdout")
        return None

    def hang_up(self) -> None:
        """Close the agent's input, which is how ACP asks it to exit."""
        self._stdin.close()

    async def close(self) -> None:
        self._stdin.close()
        self._stdout.close()

    def kill(self, cause: str) -> None:
        self._ending = True
        self._child.kill(cause)

    async def end(self, cause: str) -> BaseException:
        """How the child ended. If it does not end by itself, it is killed for `cause`."""
        self._ending = True
        await asyncio.wait([self._death], timeout=EXIT_WAIT)
        if not self._child.wait(0):
            self.kill(cause)
        return await asyncio.shield(self._death)

    def _read(self, line: bytes) -> dict[str, Any] | None:
        """The message for the SDK, if there is one."""
        try:
            message = json.loads(line)
        except (ValueError, RecursionError):
            message = None
        if not isinstance(message, dict):
            self._child.report(line.decode(errors="replace").rstrip())
            return None
        if message.get("method") != acp.CLIENT_METHODS["session_update"]:
            return message
        # Read here, because the SDK logs an update that it does not know, with the model's text in it.
        with suppress(ValueError):
            self.on_update(validate_model(message.get("params"), schema.SessionNotification))
        return None
