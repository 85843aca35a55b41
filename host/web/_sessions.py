"""A route for each call of a session. Its arguments, answer and description are those of the call."""

import asyncio
from functools import partial
from types import NoneType
from typing import Annotated, Any

import msgspec
from msgspec import UNSET, Meta, UnsetType
from starlette.responses import Response

from turnkeeper._calls import SESSION_CALLS, CallSpec
from turnkeeper.models import errors
from turnkeeper.models.records import Attachment, Draft
from turnkeeper.web import _attachments
from turnkeeper.web._access import Visit
from turnkeeper.web._chat import Chat
from turnkeeper.web._endpoint import Endpoint, Nothing, convert, json_response
from turnkeeper.web._errors import STATUS
from turnkeeper.web._views import Views

SESSION = "/sessions/{session_id}"
PageSize = Annotated[int, Meta(ge=1, le=1000)]

# Any other call is `POST /its-name`, or `GET /its-name` if it only reads.
_ROUTES = {
    "info": ("GET", ""),
    "configure": ("PATCH", ""),
    "delete": ("DELETE", ""),
    "submit": ("POST", "/messages"),
    "message": ("GET", "/messages/{id:path}"),
    "edit": ("PATCH", "/messages/{id:path}"),
    "cancel": ("DELETE", "/messages/{id:path}"),
    "send_now": ("POST", "/messages/{id:path}/send-now"),
    "move": ("POST", "/messages/{id:path}/move"),
    "trace": ("GET", "/messages/{id:path}/trace"),
    "wait": ("GET", "/messages/{id:path}/wait"),
    "retry": ("POST", "/turns/{turn_id}/retry"),
    "regenerate": ("POST", "/turns/{turn_id}/regenerate"),
    "rewind": ("POST", "/entries/{entry_id}/rewind"),
    "answer": ("POST", "/requests/{request_id}"),
}
_NARROWER: dict[str, Any] = {"before": str | None, "limit": PageSize}


class Moved(msgspec.Struct):
    moved: bool


def _endpoint(spec: CallSpec) -> Endpoint:
    method, path = _ROUTES.get(spec.name, ("POST" if spec.writes else "GET", f"/{spec.name.replace('_', '-')}"))
    fields: list[Any] = []
    for each in spec.parameters:
        if each.name == "draft":
            fields += [
                ("text", str, "" if spec.name == "submit" else msgspec.NODEFAULT),
                ("attachments", list[Attachment] | UnsetType, UNSET),
                ("metadata", Any, UNSET),
            ]
        elif f"{{{each.name}" not in path:
            described = Annotated[_NARROWER.get(each.name, each.type), Meta(description=each.description or None)]  # type: ignore[valid-type]
            fields.append((each.name, described, each.default))
    name = spec.arguments.__name__
    return Endpoint(
        method,
        SESSION + path,
        spec.name,
        f"{spec.description}\n\nIt needs the role `{spec.needs}`.",
        partial(_serve, spec),
        msgspec.defstruct(name, fields, kw_only=True, forbid_unknown_fields=True) if fields else Nothing,
        answer=Moved if spec.name == "move" else spec.answer,
        status=202 if spec.name == "submit" else 204 if spec.answer is NoneType else 200,
        uploads=any(each.name == "draft" for each in spec.parameters),
        stays_open=spec.name == "wait",
        other_answers=_other_answers(spec),
    )


def _other_answers(spec: CallSpec) -> dict[int, str]:
    answers: dict[int, str] = {}
    for name, when in spec.raises.items():
        status = 204 if name == "TimeoutError" else STATUS.get(getattr(errors, name).code, 503)
        answers[status] = f"{answers.get(status, '')} {when}".lstrip()
    return answers


async def _serve(spec: CallSpec, visit: Visit, given: msgspec.Struct, session_id: str, **in_path: str) -> Response:
    chat = await Chat.enter(visit, session_id)
    arguments = {name: value for name, value in msgspec.structs.asdict(given).items() if value is not UNSET} | in_path
    if "text" in arguments:
        draft: dict[str, Any] = {name: arguments.pop(name) for name in Draft.__struct_fields__ if name in arguments}
        arguments["draft"] = draft["text"] if len(draft) == 1 else await chat.with_files(Draft(**draft))
    answer = await (_wait(chat, arguments) if spec.name == "wait" else chat.call(spec.name, **arguments))
    if answer is None:
        return Response(status_code=204)
    if spec.name == "export":
        return json_response(Views(visit.site.reveal).data("export", answer))
    shown = Moved(bool(answer)) if spec.name == "move" else chat.views.of(answer)
    return json_response(shown, 202 if spec.name == "submit" else 200)


async def _wait(chat: Chat, arguments: dict[str, Any]) -> object:
    """`None` if the time runs out."""
    waiting = asyncio.create_task(chat.call("wait", **arguments))
    chat.visit.stay.on_end(waiting.cancel)
    await asyncio.wait([waiting])
    if waiting.cancelled():
        raise errors.HostClosed("the server is shutting down; ask again")
    return None if isinstance(waiting.exception(), TimeoutError) else waiting.result()


async def _attachment(visit: Visit, _: Nothing, session_id: str, id: str, number: str) -> Response:
    chat = await Chat.enter(visit, session_id)
    place = convert(number, int, "the attachment's number", from_text=True)
    return _attachments.download(_attachments.numbered(await chat.call("message", id=id), place))


ENDPOINTS = (
    *(_endpoint(spec) for name, spec in SESSION_CALLS.items() if name != "import_transcript"),
    Endpoint(
        "GET",
        SESSION + "/messages/{id:path}/attachments/{number}",
        "attachment",
        "The content of a message's attachment, counted from 0. Whatever a browser could run is a download.",
        _attachment,
        media_type="*/*",
    ),
)
