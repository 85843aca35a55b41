"""Follows the health of the host behind the chat."""

import asyncio
from collections.abc import AsyncIterator, Callable
from typing import NamedTuple

from turnkeeper import AsyncClient, AsyncHost, ChildStatus, TurnkeeperError
from turnkeeper.console.advice import explained, problems_of_a_client

EVERY = 1.0


class HealthView(NamedTuple):
    children: tuple[ChildStatus, ...] = ()
    restartable: tuple[str, ...] = ()
    """The children that this process supervises."""
    problems: tuple[str, ...] = ()
    """Why an attached chat reaches no host."""


async def health_of(
    host: AsyncHost | AsyncClient, agent: Callable[[], ChildStatus | None]
) -> AsyncIterator[HealthView]:
    # No event tells of a process that the agent itself keeps, so the heartbeat stands in.
    while True:
        try:
            async with host.events(heartbeat=EVERY) as stream:
                yield await _read(host, agent)
                async for event in stream:
                    if event.kind not in ("session", "deleted"):  # a busy host has many
                        yield await _read(host, agent)
            return
        except TurnkeeperError as error:
            yield HealthView(problems=(explained(error),))
            await asyncio.sleep(EVERY)


async def _read(host: AsyncHost | AsyncClient, agent: Callable[[], ChildStatus | None]) -> HealthView:
    status = await host.status()
    if problems := problems_of_a_client(status):
        return HealthView(problems=problems)
    sidecar = status.children.get("sidecar")
    in_process = sidecar is None or (sidecar.state == "running" and sidecar.pid is None)
    children = (status.children["core"], agent() if in_process else sidecar)
    return HealthView(tuple(filter(None, children)), tuple(status.children) if isinstance(host, AsyncHost) else ())
