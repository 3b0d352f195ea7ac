"""The ways that tools write one span in JSON."""

import re
from functools import cache
from typing import Any, NamedTuple

import msgspec

_TYPES = (
    *("label", "labels", "type", "tag", "entitytype", "entitygroup", "labelname", "tagname"),
    *("category", "class", "kind", "ner", "entity", "slot", "name"),
)
_STARTS = ("start", "begin", "from", "offset")
_ENDS = ("end", "exclusiveend", "stop", "to")
_PAIRS = ("span", "offsets", "offset", "position", "pos", "range", "charspan")
_UNIT = re.compile(r"^(char|offset)(?=start|begin|end)|(?<=.)(offset|char|index|idx|pos|position)$")


class FileSpan(NamedTuple):
    kind: str
    start: int
    end: int
    quote: str | None = None  # The text that the file says it covers.
    in_tokens: bool = False  # Whether its keys say that it counts tokens.


def parse_span(item: Any, *, prefer_tokens: bool = False) -> FileSpan:
    """Raises ValueError, with the cause, for what is not a span.

    >>> parse_span({"entity": "Ada", "tag": "PER", "startOffset": 0, "endOffset": 3})[:3]
    ('PER', 0, 3)
    >>> parse_span(["PER", 0, 3]) == parse_span([0, 3, "PER"])
    True
    """
    if isinstance(item, dict):
        kind, start, end, quote, in_tokens = _from_object(item, prefer_tokens)
    else:
        (kind, start, end, quote), in_tokens = _from_list(item), False
    if isinstance(kind, list) and len(kind) > 1:
        raise ValueError(f"the span {start}-{end} has {len(kind)} labels, and a token can have one")
    kind = kind[0] if isinstance(kind, list) and kind else kind
    try:
        start, end = msgspec.convert((start, end), tuple[int, int], strict=False)
        kind = str(msgspec.convert(kind, str | int, strict=False)).strip()
    except msgspec.ValidationError as error:
        raise ValueError("a span needs a whole `start` and `end`, and a `label`") from error
    if not kind:
        raise ValueError(f"the span {start}-{end} has an empty label")
    return FileSpan(kind, start, end, quote if isinstance(quote, str) else None, in_tokens)


def is_span(item: Any) -> bool:
    try:
        return bool(parse_span(item))
    except ValueError:
        return False


@cache
def _plain(key: str) -> str:
    """`startOffset`, `char_start` and `start` are one key."""
    return _UNIT.sub("", re.sub("[^a-z]", "", key.lower()))


def _from_object(item: dict[str, Any], prefer_tokens: bool) -> tuple[Any, Any, Any, Any, bool]:
    if isinstance(item.get("value"), dict):  # A result of Label Studio.
        item = item["value"]
    fields = {_plain(key): value for key, value in reversed(item.items()) if value is not None}

    def first(names: tuple[str, ...]) -> Any:
        return next((fields[name] for name in names if name in fields), None)

    kind, start, end = first(_TYPES), first(_STARTS), first(_ENDS)
    if kind is None and isinstance(paths := fields.get("taxonomy"), list):  # Of Label Studio.
        kind = ["/".join(map(str, path)) for path in paths if isinstance(path, list)]
    tokens = first(("tokenstart", "starttoken")), first(("tokenend", "endtoken"))
    if None not in tokens and (prefer_tokens or start is None):
        return kind, *tokens, None, True
    if end is None and isinstance(start, int) and isinstance(fields.get("length"), int):
        end = start + fields["length"]
    if end is None and isinstance(pair := first(_PAIRS), list):
        pair = pair[0] if len(pair) == 1 and isinstance(pair[0], list) else pair
        start, end = pair if len(pair) == 2 else (None, None)
    quote = fields.get("text")
    return kind, start, end, quote[0] if isinstance(quote, list) and quote else quote, False


def _from_list(item: Any) -> tuple[Any, Any, Any, Any]:
    match item:
        case [[start, end], kind] | [str(kind), [start, end]]:
            return kind, start, end, None
        case [str(quote), int(start), int(end), str(kind)]:
            return kind, start, end, quote
        case [str(quote), str(kind), int(start), int(end)]:
            return kind, start, end, quote
        case [str(kind), int(start), int(end)] if not kind.isdigit():
            return kind, start, end, None
        case [start, end, kind, *rest]:
            return kind, start, end, rest[0] if rest else None
    return None, None, None, None
