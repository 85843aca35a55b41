"""Runs `turnkeeper serve`: a host, and its page on a loopback address that outlasts a restart."""

import hashlib
import os
import re
import secrets
import socket
import threading
import webbrowser
from collections.abc import Callable, Mapping
from contextlib import suppress
from pathlib import Path

import uvicorn

from turnkeeper.host import AsyncHost
from turnkeeper.models.errors import InvalidArgument
from turnkeeper.models.store.location import is_connection_string
from turnkeeper.web._page import TokenGuard, create_page

LOOPBACK = "127.0.0.1"


class _Server(uvicorn.Server):
    """Closes the host as part of its own shutdown, after which uvicorn lets the signal end the process."""

    host: AsyncHost

    async def shutdown(self, sockets: list[socket.socket] | None = None) -> None:
        await super().shutdown(sockets)
        await self.host.close(grace=0)  # whoever quits does not want to wait; the turn can be retried


async def serve(
    host: AsyncHost,
    store: str,
    *,
    port: int | None,
    new_token: bool,
    browse: bool,
    suggestions: Mapping[str, str],
    tell: Callable[[str], object],
) -> None:
    """Serve until a signal comes. Without a `port`, it is the one that this store had last, or else any."""
    async with host:
        record = _record_of(store)
        last_port, token = _recall(record)
        with _listen(port, last_port) as listener:
            port = listener.getsockname()[1]
            # Whatever has the old port now may have been sent the old token, by a tab that is still open.
            if new_token or port != last_port:
                token = secrets.token_urlsafe(24)
                try:
                    _remember(record, f"{port} {token}")
                except OSError as error:
                    tell(f"The address will change at the next start, since {record} cannot be written: {error}")
            gate = TokenGuard(create_page(host, suggestions), port, token)
            config = uvicorn.Config(
                gate,
                lifespan="off",
                ws="none",
                proxy_headers=False,
                log_level="warning",
                access_log=False,
                timeout_graceful_shutdown=2,
            )
            server = _Server(config)
            server.host = host
            tell(f"Turnkeeper is at http://{LOOPBACK}:{port}/{token}/\nKeep that address to yourself. Ctrl+C quits.")
            if browse:
                _open_browser(f"http://{LOOPBACK}:{port}/{gate.ticket()}")
            await server.serve([listener])


def _listen(port: int | None, last_port: int) -> socket.socket:
    if port is None:
        with suppress(OSError):
            return socket.create_server((LOOPBACK, last_port))
    try:
        return socket.create_server((LOOPBACK, port or 0))
    except OSError as error:
        raise InvalidArgument(f"cannot listen on port {port or 0}: {os.strerror(error.errno or 0)}") from None


def _open_browser(url: str) -> None:
    # With no display, Python would start a text browser in this terminal, and that cannot run the page.
    if os.name == "nt" or os.uname().sysname == "Darwin" or {"DISPLAY", "WAYLAND_DISPLAY", "BROWSER"} & {*os.environ}:
        threading.Thread(target=webbrowser.open, args=(url,), daemon=True).start()


def _record_of(store: str) -> Path:
    """Where the store's port and token are kept. Not beside it, where they might be shared or committed."""
    name = store if is_connection_string(store) or store == ":memory:" else os.path.realpath(store)
    state = os.environ.get("XDG_STATE_HOME") or os.path.expanduser("~/.local/state")
    return Path(state, "turnkeeper", f"serve-{hashlib.sha256(os.fsencode(name)).hexdigest()[:16]}")


def _recall(record: Path) -> tuple[int, str]:
    with suppress(OSError, ValueError):
        if (found := re.fullmatch(r"(\d{1,5}) ([\w-]{32})", record.read_text("ascii"))) and int(found[1]) < 2**16:
            return int(found[1]), found[2]
    return 0, ""


def _remember(record: Path, address: str) -> None:
    record.parent.mkdir(0o700, parents=True, exist_ok=True)
    record.unlink(missing_ok=True)
    with open(os.open(record, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o600), "w", encoding="ascii") as file:
        file.write(address)
