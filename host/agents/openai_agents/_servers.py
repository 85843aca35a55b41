"""Connects MCP servers. That must happen on the host's event loop, which a program with a `Host` cannot reach."""

import asyncio
from collections.abc import AsyncIterator, Iterable
from contextlib import asynccontextmanager
from typing import Any

from agents import Agent


class Servers:
    """Those that the program has not connected itself stay connected for as long as any turn runs."""

    def __init__(self, team: Iterable[Agent[Any]]) -> None:
        self._all = [server for agent in team for server in agent.mcp_servers]
        self._turns = 0
        self._manager: Any = None
        self._loop: asyncio.AbstractEventLoop | None = None

    @asynccontextmanager
    async def connected(self) -> AsyncIterator[None]:
        if not self._all:
            yield
            return
        if self._loop is not (loop := asyncio.get_running_loop()):  # a later host has a loop of its own
            self._loop, self._changing = loop, asyncio.Lock()
        self._turns += 1
        try:
            async with self._changing:
                await self._connect()
            yield
        finally:
            self._turns -= 1
            async with self._changing:
                if self._manager and not self._turns:
                    manager, self._manager = self._manager, None
                    await manager.cleanup_all()

    async def _connect(self) -> None:
        idle = [server for server in self._all if getattr(server, "session", True) is None]
        if idle and not self._manager:
            from agents.mcp import MCPServerManager  # slow to import

            # In parallel, each server has a task of its own, so another turn can close it.
            manager = MCPServerManager(
                idle, strict=True, connect_in_parallel=True, connect_timeout_seconds=60, suppress_cancelled_error=False
            )
            await manager.connect_all()
            self._manager = manager
