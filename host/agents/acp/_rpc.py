"""Calls to an ACP agent, as plain JSON: the SDK's typed client drops fields that real agents rely on, such as usage."""

from collections.abc import Awaitable, Callable
from typing import Any

import acp
from acp import schema
from acp.connection import Connection
from acp.utils import validate_model

from turnkeeper.agents.acp._transport import LineTransport

Json = dict[str, Any]
Permit = Callable[[schema.RequestPermissionRequest], Awaitable[str | None]]


def dig(value: Any, *keys: str) -> Any:
    """What nested objects hold under `keys`, or `None`."""
    for key in keys:
        value = value.get(key) if isinstance(value, dict) else None
    return value


class Rpc:
    """`permit` answers a permission request with the id of an option, or `None` for no choice."""

    def __init__(self, transport: LineTransport, permit: Permit) -> None:
        self._permit = permit
        self._connection = Connection(self._handle, transport)

    async def call(self, method: str, **params: Any) -> Json:
        answer = await self._connection.send_request(method, params)
        return answer if isinstance(answer, dict) else {}

    async def cancel(self, session_id: str) -> None:
        await self._connection.send_notification("session/cancel", {"sessionId": session_id})

    async def close(self) -> None:
        await self._connection.close()

    async def _handle(self, method: str, params: Any, is_notification: bool) -> Json | None:
        if is_notification:
            return None
        if method != "session/request_permission":  # this client offers no files or terminals
            raise acp.RequestError.method_not_found(method)
        chosen = await self._permit(validate_model(params, schema.RequestPermissionRequest))
        return {"outcome": {"outcome": "cancelled"} if chosen is None else {"outcome": "selected", "optionId": chosen}}
