"""The OpenAPI description of the endpoints."""

from collections.abc import Sequence
from importlib.metadata import version
from typing import Any

import msgspec

from turnkeeper.models.checks import MAX_ID_LENGTH
from turnkeeper.web._endpoint import EVENTS, JSON, Endpoint


class Error(msgspec.Struct):
    """Why a request was refused. A conflict has a `reason`, and a message that may be stored its `message_id`."""

    code: str
    message: str
    reason: str | msgspec.UnsetType = msgspec.UNSET
    message_id: str | msgspec.UnsetType | None = msgspec.UNSET


_ID = {"type": "string", "minLength": 1, "maxLength": MAX_ID_LENGTH}
_NUMBER = {"type": "integer", "minimum": 0}
_REFUSALS = {"401": "Nobody is signed in.", "422": "An argument is not valid.", "default": "The request was refused."}


def describe(endpoints: Sequence[Endpoint]) -> dict[str, Any]:
    types = [Error, *(kind for each in endpoints for kind in (each.arguments, each.answer))]
    (error, *schemas), components = msgspec.json.schema_components(types, ref_template="#/components/schemas/{name}")
    paths: dict[str, dict[str, Any]] = {}
    for endpoint, arguments, answer in zip(endpoints, schemas[::2], schemas[1::2], strict=True):
        summary, _, rest = endpoint.description.partition("\n\n")
        operation = {"operationId": endpoint.name, "summary": summary, "description": rest}
        operation |= _request(endpoint, arguments, components[arguments["$ref"].rpartition("/")[2]])
        responses = {"responses": _responses(endpoint, answer, error)}
        paths.setdefault(endpoint.path.replace(":path", ""), {})[endpoint.method.lower()] = operation | responses
    return {
        "openapi": "3.1.0",
        "info": {"title": "Turnkeeper", "version": version("turnkeeper")},
        "paths": paths,
        "components": {"schemas": components},
    }


def _request(endpoint: Endpoint, reference: dict[str, Any], arguments: dict[str, Any]) -> dict[str, Any]:
    schemas = {name: _NUMBER if name == "number" else _ID for name in endpoint.path_names}
    parameters = [{"name": name, "in": "path", "required": True, "schema": each} for name, each in schemas.items()]
    if endpoint.has_body:
        body = {"required": bool(arguments.get("required")), "content": {JSON: {"schema": reference}}}
        return {"parameters": parameters, "requestBody": body}
    query = [{"name": name, "in": "query", "schema": schema} for name, schema in arguments["properties"].items()]
    return {"parameters": parameters + query}


def _responses(endpoint: Endpoint, answer: dict[str, Any], error: dict[str, Any]) -> dict[str, Any]:
    success: dict[str, Any] = {"description": "Done."}
    if endpoint.media_type == EVENTS:
        success = {"description": "Server-sent events, whose `data` is JSON."}
    if endpoint.status != 204:
        success["content"] = {endpoint.media_type: {"schema": answer} if endpoint.media_type == JSON else {}}
    responses = {str(endpoint.status): success}
    for status, when in [*_REFUSALS.items(), *endpoint.other_answers.items()]:
        responses[str(status)] = {"description": when} | (
            {} if status == 204 else {"content": {JSON: {"schema": error}}}
        )
    return responses
