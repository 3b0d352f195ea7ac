"""The public surface as a set of facts, one a line. The release and today's code both run this."""

import inspect
import json
import re
from pathlib import Path

import click
import msgspec

import streaming_bls
from streaming_bls.cli import app

_ADMIN = {"authorization": "Bearer admin"}
_BAD_CALLS = {
    "broken JSON": ("POST", "/v1/predict", b"{", {}),
    "an unknown request field": ("POST", "/v1/predict", b'{"no such field": 1}', {}),
    "feedback with no judgement": ("POST", "/v1/feedback", b'{"id": "a"}', {}),
    "a long token": ("POST", "/v1/predict", b'{"tokens": ["%b"]}' % (b"a" * 10**6), {}),
    "a compressed body": ("POST", "/v1/predict", b"{}", {"content-encoding": "br"}),
    "an unknown route": ("GET", "/no-such-route", None, {}),
    "a wrong method": ("GET", "/v1/predict", None, {}),
    "no admin key": ("POST", "/v1/admin/pause", None, {}),
    "a foreign origin": ("GET", "/v1/status", None, {"origin": "https://other.example"}),
    "an unknown snapshot": ("POST", "/v1/admin/pin", b'{"id": "none"}', _ADMIN),
}


def describe(loop):
    """`loop` is a LocalLoop whose admin key is `admin`."""
    return {*_names(), *_commands("streaming-bls", app), *_routes(loop), *_errors(loop)} | {
        f"metric {name} is a {kind}"
        for name, kind in re.findall(r"# TYPE (\S+) (\S+)", _get(loop, "/metrics"))
    }


def _names():
    for name in streaming_bls.__all__:
        yield f"name {name}"
        kind = getattr(streaming_bls, name)
        if not inspect.isclass(kind):
            continue
        yield from (f"{name} is a {base.__name__}" for base in kind.__mro__[1:] if _is_public(base))
        if issubclass(kind, msgspec.Struct):
            yield from _signature(name, kind)
            continue
        for member, value in vars(kind).items():
            if not member.startswith("_") or member in ("__init__", "__enter__", "__exit__"):
                yield f"name {name}.{member}"
                if not isinstance(value, property):
                    yield from _signature(f"{name}.{member}", getattr(kind, member))


def _is_public(kind):
    return kind.__name__ in (*streaming_bls.__all__, "Exception")


def _signature(name, function):
    parameters = list(inspect.signature(function).parameters.values())
    variadic = [each for each in parameters if each.kind in (each.VAR_POSITIONAL, each.VAR_KEYWORD)]
    named = [each for each in parameters if each not in variadic]
    yield f"{name} requires {[each.name for each in named if each.default is each.empty]}"
    yield from (f"{name} takes {each.kind.description} arguments" for each in variadic)
    for position, each in enumerate(named):
        if each.kind is not each.KEYWORD_ONLY:
            yield f"{name} takes {each.name} at position {position}"
        if each.kind is not each.POSITIONAL_ONLY:
            yield f"{name} takes {each.name} by name"


def _commands(path, command):
    yield f"command {path}"
    if isinstance(command, click.Group):
        context = click.Context(command)
        for name in command.list_commands(context):
            yield from _commands(f"{path} {name}", command.get_command(context, name))
    for parameter in command.params:
        yield from (f"{path} takes {flag}" for flag in parameter.opts + parameter.secondary_opts)
    for setting in getattr(command, "settings", ()):
        yield f"variable {setting.variable}"
        yield from (f"{setting.flag} may be {choice}" for choice in setting.choices or ())


def _routes(loop):
    document = json.loads(_get(loop, "/openapi.json"))
    schemas = document["components"]["schemas"]

    def fields(schema, path):
        if "$ref" in schema:
            schema = schemas[schema["$ref"].rpartition("/")[2]]
        for other in (*schema.get("anyOf", ()), schema.get("items")):
            if other:
                yield from fields(other, path)
        for name, inner in schema.get("properties", {}).items():
            yield f"{path}.{name}"
            yield from fields(inner, f"{path}.{name}")

    for path, operations in document["paths"].items():
        for method, operation in operations.items():
            route = f"{method.upper()} {path}"
            yield from (f"{route} ?{each['name']}" for each in operation.get("parameters", ()))
            bodies = {"request": operation.get("requestBody"), **operation["responses"]}
            for name, body in bodies.items():
                if body is not None:
                    yield f"{route} {name}"
                    schema = body["content"].get("application/json", {}).get("schema", {})
                    yield from fields(schema, f"{route} {name} ")
    yield from (f"status counts {name}" for name in loop.client.status()["feedback"])


def _errors(loop):
    for name, (method, path, body, headers) in _BAD_CALLS.items():
        response = loop.request(method, path, body=body, headers=headers)
        yield f"error for {name}: {response.status} {response.json()['error']['code']}"
    # Those that only an outage or an overload brings about.
    for source in Path(streaming_bls.__file__).parent.rglob("*.py"):
        for code, status in re.findall(r'"(\w+)": ([45]\d\d),', source.read_text("utf-8")):
            yield f"error {code} has status {status}"


def _get(loop, path):
    return loop.client.call("GET", path).decode()
