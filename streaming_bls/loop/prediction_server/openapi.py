"""The OpenAPI document and the feedback event's JSON Schema, made from the types in use."""

import inspect
from collections.abc import Sequence
from importlib.metadata import version
from types import UnionType
from typing import Any, get_args, get_origin

import msgspec

from streaming_bls.events.feedback import Feedback
from streaming_bls.events.replies import Refusal
from streaming_bls.loop.prediction_server.http import Call, Response, Route, json_response

_REFERENCE = "#/components/schemas/{name}"
_MEDIA_TYPES = {bytes: "application/octet-stream", str: "text/plain"}


def schema_routes(routes: Sequence[Route]) -> list[Route]:
    async def openapi(call: Call) -> Response:
        """This document."""
        return json_response(openapi_document([*routes, *own]))

    async def feedback_event_schema(call: Call) -> Response:
        """The JSON Schema of a feedback event, over HTTP or on the feedback topic."""
        return json_response(feedback_schema())

    own = [
        Route("GET", "/openapi.json", "page", openapi, dict),
        Route("GET", "/v1/schemas/feedback.json", "page", feedback_event_schema, dict),
    ]
    return own


def feedback_schema() -> dict[str, Any]:
    dialect = {"$schema": "https://json-schema.org/draft/2020-12/schema"}
    return dialect | msgspec.json.schema(Feedback)


def openapi_document(routes: Sequence[Route]) -> dict[str, Any]:
    components: dict[str, Any] = {}
    paths: dict[str, dict[str, Any]] = {}
    for route in routes:
        if route.gives is not None:
            paths.setdefault(route.path, {})[route.method.lower()] = _operation(route, components)
    return {
        "openapi": "3.1.0",
        "info": {"title": "streaming-bls", "version": version("streaming-bls")},
        "paths": paths,
        "components": {
            "schemas": components,
            "securitySchemes": {
                "api": {"type": "http", "scheme": "bearer", "description": "If the loop has one."},
                "admin": {"type": "http", "scheme": "bearer", "description": "The admin key."},
            },
        },
    }


def _operation(route: Route, components: dict[str, Any]) -> dict[str, Any]:
    operation: dict[str, Any] = {
        "operationId": route.handler.__name__ + route.suffix,
        "summary": inspect.getdoc(route.handler),
        "responses": {
            str(route.status): {"description": "Done.", **_content(route.gives, components)},
            "default": {"description": "Refused.", **_content(Refusal, components)},
        },
    }
    if route.takes is not None:
        operation["requestBody"] = {"required": True, **_content(route.takes, components)}
    if route.query:
        operation["parameters"] = [
            {"name": name, "in": "query", "schema": {"type": kind}} for name, kind in route.query
        ]
    if route.path.endswith("{id}"):
        operation["parameters"] = [
            {"name": "id", "in": "path", "required": True, "schema": {"type": "string"}}
        ]
    if route.clearance in ("api", "admin"):
        operation["security"] = [{route.clearance: []}]
    return operation


def _content(kind: Any, components: dict[str, Any]) -> dict[str, Any]:
    if kind in _MEDIA_TYPES:
        return {"content": {_MEDIA_TYPES[kind]: {}}}
    return {"content": {"application/json": {"schema": _schema(kind, components)}}}


def _schema(kind: Any, components: dict[str, Any]) -> dict[str, Any]:
    """msgspec describes no union of untagged Structs, so unions and lists are taken apart here."""
    if isinstance(kind, UnionType):
        return {"anyOf": [_schema(each, components) for each in get_args(kind)]}
    if get_origin(kind) is list:
        return {"type": "array", "items": _schema(get_args(kind)[0], components)}
    (schema,), used = msgspec.json.schema_components([kind], ref_template=_REFERENCE)
    for component in used.values():
        # Generators take a field that has a default for one that is always there.
        for field in component.get("properties", {}).values():
            field.pop("default", None)
    components |= used
    return schema
