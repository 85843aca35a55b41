"""Every refusal as JSON, with a `code` and a `message`."""

from http import HTTPStatus
from typing import Any

from starlette.exceptions import HTTPException
from starlette.requests import ClientDisconnect, Request
from starlette.responses import JSONResponse, Response

from turnkeeper.models.errors import TurnkeeperError, storable

STATUS = {
    "invalid_argument": 422,
    "too_large": 413,
    "forbidden": 403,
    "not_found": 404,
    "conflict": 409,
    "busy": 409,
    "queue_full": 429,
    "unsupported": 501,
    "outcome_unknown": 504,
}
# The messages of the others may quote a provider, a path or a database.
_FIT_TO_SHOW = {*STATUS, "host_closed"} - {"outcome_unknown"}
_AWAY = "the session cannot be served at the moment; try again"
_UNKNOWN = "the change may or may not be stored; look at the session, or send the message again with the same id"


class Refusal(HTTPException):
    """One that has no `TurnkeeperError`, because only the web has its cause."""

    def __init__(self, status: int, code: str, message: str) -> None:
        super().__init__(status, message)
        self.code = code


def shown(error: dict[str, Any], *, raw: bool) -> dict[str, Any]:
    """What a browser gets of an error's `to_dict()`."""
    if raw or error["code"] in _FIT_TO_SHOW:
        return error | {"message": storable(error["message"])}
    return error | {"message": _UNKNOWN if error["code"] == "outcome_unknown" else _AWAY}


def error_handlers(*, raw: bool) -> dict[Any, Any]:
    async def ours(_: Request, error: TurnkeeperError) -> Response:
        return JSONResponse(shown(error.to_dict(), raw=raw), STATUS.get(error.code, 503))

    async def http(_: Request, error: HTTPException) -> Response:
        code = error.code if isinstance(error, Refusal) else HTTPStatus(error.status_code).name.lower()
        return JSONResponse({"code": code, "message": error.detail}, error.status_code, error.headers)

    async def left(_: Request, error: ClientDisconnect) -> Response:
        return JSONResponse({"code": "invalid_argument", "message": "the body was cut short"}, 422)

    async def unforeseen(_: Request, error: Exception) -> Response:
        return JSONResponse({"code": "error", "message": "the server failed; its log has the cause"}, 500)

    return {TurnkeeperError: ours, HTTPException: http, ClientDisconnect: left, Exception: unforeseen}
