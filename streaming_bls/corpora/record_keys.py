"""Which key of a file's JSON objects holds the tokens, the text, the answers and the inputs.

Options decide first, then a key's name, then what it holds.
"""

from collections import Counter
from collections.abc import Callable, Sequence
from itertools import islice
from typing import Any, NamedTuple

from streaming_bls.corpora import header
from streaming_bls.corpora.document import Record, Source, quoted
from streaming_bls.corpora.roles import PLACEHOLDERS
from streaming_bls.corpora.schemes import are_span_labels
from streaming_bls.corpora.span_shapes import is_span
from streaming_bls.corpora.text_key import text_keys
from streaming_bls.tasks import task_named

_TOKENS = ("token", "word", "form", "tokenizedtext", "text", "sentence")
_TEXT = ("text", "sentence", "source", "content", "data", "document", "utterance", "utt", "raw")
_SPANS = ("span", "entitie", "ent", "label", "annotation")
# Another system's output, and annotation of other things, are answers only if an option says so.
_NEVER_ANSWERS = ("base", "pred", "suggest", "relation", "offset", "sentence", "column", "meta")
_SAMPLE = 200


class Keys(NamedTuple):
    """The keys for each role, the likeliest first. An object is read by the first that it has."""

    tokens: list[str]
    text: list[str]
    labels: list[str]
    spans: list[str]
    heads: list[str]
    inputs: list[str] | None  # None for `columns`, which holds them all.

    def taken(self) -> dict[str, str]:
        inputs = ["columns"] if self.inputs is None else self.inputs
        named = {
            "tokens": (self.tokens or self.text)[:1],
            "inputs": inputs,
            "answers": self.heads[:1] + (self.labels or self.spans)[:1],
        }
        return {role: ", ".join(f"`{key}`" for key in keys) for role, keys in named.items()}


def find_keys(source: Source, records: Sequence[Record]) -> Keys:
    values: dict[str, list[Any]] = {}
    for _, fields in records:
        for key, value in fields.items():
            if value is not None:
                values.setdefault(key, []).append(value)
    finder, options = _Finder(source, values, records[0][0]), source.options
    tokens, text = finder.named(_TOKENS, _is_list), finder.named(_TEXT, _is_text)
    if options.token_column is not None:
        key = finder.asked(options.token_column)
        tokens, text = ([], [key]) if _is_text(values[key][0]) else ([key], text)
    elif not tokens and source.annotation in ("spans", "tags", "trees"):
        text = text_keys(source, records, text)
    heads = finder.named(header.HEAD, _is_list) if source.annotation == "trees" else []
    if options.answer_column is None:
        labels, spans = finder.answers(tokens + text)
    elif source.annotation == "trees":
        (labels, spans), heads = (
            finder.answers(tokens + text),
            [finder.asked(options.answer_column)],
        )
    elif not source.labelled and options.answer_column not in values:
        labels, spans = [], []
    else:
        key = finder.asked(options.answer_column)
        labels, spans = ([key], []) if any(map(_is_labels, values[key])) else ([], [key])
    return Keys(tokens, text, labels, spans, heads, finder.inputs())


class _Finder:
    def __init__(self, source: Source, values: dict[str, list[Any]], line: int) -> None:
        self._source, self._values, self._line = source, values, line

    def asked(self, wanted: str) -> str:
        found = [key for key in self._values if key.casefold() == wanted.casefold()]
        if not found:
            cause = f"no object has the key {quoted(wanted)}; they have {', '.join(self._values)}"
            raise self._source.error(" ".join(cause.split())[:300])
        return wanted if wanted in found else found[0]

    def named(self, names: Sequence[str], fits: Callable[[Any], bool]) -> list[str]:
        """The keys with one of `names`, the likeliest first, that hold a fitting value."""
        return [
            key
            for name in names
            for key, values in self._values.items()
            if header.plain(key) == name and any(map(fits, values))
        ]

    def answers(self, taken: list[str]) -> tuple[list[str], list[str]]:
        """The keys of labels, one a token, and those of spans."""
        spec = self._source.spec
        labels = self.named(header.label_names(spec), lambda it: _is_list(it) and _is_labels(it))
        # A string is more often a whole text's class, so it is the answer only if nothing else is.
        if not labels and not self.named(_SPANS, _is_spans):
            labels = self.named(header.label_names(spec), _is_labels)
            labels = [key for key in labels if key not in taken]
        if task_named(spec.task).annotation != "spans":
            return labels, []
        others = [
            key
            for key in self._values
            if key not in taken and not header.plain(key).startswith(_NEVER_ANSWERS)
        ]
        labels = [key for key in labels if self._holds_span_labels(key, or_numbers=True)] or labels
        spans = self.named(_SPANS, _is_spans)
        if not labels and not spans:
            labels = [key for key in others if self._holds_span_labels(key)]
            spans = [key for key in others if any(map(_starts_with_span, self._values[key]))]
            self._require_one(labels + spans)
        self._require_one([key for key in spans if any(map(_starts_with_span, self._values[key]))])
        spans.sort(key=lambda key: not any(map(_starts_with_span, self._values[key])))
        if labels and not self._holds_span_labels(labels[0], or_numbers=True) and spans:
            return [], spans
        if not labels and not spans:  # Nothing is marked anywhere in the file.
            spans = self.named((*_SPANS, "ner"), _is_list)
        return labels, spans

    def inputs(self) -> list[str] | None:
        source = self._source
        if source.options.inputs is not None:
            return [self.asked(name) for name in source.options.inputs]
        if source.model_columns == 0:
            return []
        if "columns" in self._values:
            return None
        if source.annotation != "trees" and not source.model_columns:
            return []
        tags = self.named(header.INPUT, _is_labels)
        filled = [key for key in tags if not self._counts(key).keys() <= PLACEHOLDERS]
        return filled[: source.model_columns or 1]

    def _counts(self, key: str) -> Counter[str]:
        lists = islice(filter(_is_labels, self._values[key]), _SAMPLE)
        return Counter(str(label) for each in lists for label in items_of(each))

    def _holds_span_labels(self, key: str, *, or_numbers: bool = False) -> bool:
        counts = self._counts(key)
        return are_span_labels(counts) or (or_numbers and ("O" in counts or "0" in counts))

    def _require_one(self, keys: list[str]) -> None:
        """Keys that hold the same, or that no object has together, are no rivals."""
        values = [self._values[key] for key in keys]
        objects = max(map(len, self._values.values()), default=0)
        if any(each != values[0] for each in values) and sum(map(len, values)) > objects:
            readings = {
                f"--answer-column {key}": quoted(next(filter(None, each), ""))
                for key, each in zip(keys, values, strict=True)
            }
            raise self._source.ambiguity(
                "more than one key could be the answer", readings, self._line
            )


def items_of(value: Any) -> Any:
    """A list, also where it is written as words between spaces."""
    return value.split() if isinstance(value, str) else value


def _is_list(value: Any) -> bool:
    return isinstance(value, list)


def _is_text(value: Any) -> bool:
    return isinstance(value, str)


def _is_labels(value: Any) -> bool:
    if isinstance(value, str):
        return " " in value.strip() or are_span_labels({value: 1})
    return bool(_is_list(value) and value and not isinstance(value[0], dict | list))


def _is_spans(value: Any) -> bool:
    return bool(_is_list(value) and value and isinstance(value[0], dict | list))


def _starts_with_span(value: Any) -> bool:
    return _is_spans(value) and is_span(value[0])
