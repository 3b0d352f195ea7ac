"""Checks that sentences from any format must pass before a learner sees them."""

import re
import unicodedata
from functools import cache
from itertools import compress
from typing import Any

from msgspec.structs import astuple

from streaming_bls.corpora.document import Document, Source, quoted
from streaming_bls.corpora.schemes import convert_to_iob2
from streaming_bls.events.example import Example
from streaming_bls.limits import MAX_COLUMNS, MAX_LABEL_LENGTH, MAX_TOKEN_BYTES, MAX_TOKENS

_INVISIBLE = re.compile("[\xad\u200b\u200e\u200f\u2060\ufeff]")
_CONTROL = re.compile("[\0-\x1f\x7f]")
_INTEGER = re.compile(r"-?\d{1,9}(\.0)?")
_LANGUAGE = re.compile(r"[a-z]{2,3}(?:-[a-z]+)*:|simple:")
Fault = tuple[str, int]  # A cause, and the token that it is about.


def check_sentences(source: Source, document: Document) -> None:
    """Refuse the first faulty sentence, and bring the labels of the others into one form."""
    if not document.examples:
        raise source.error("the file holds no sentences")
    name_integer_tags(source, document)
    columns = source.model_columns
    if columns is None:
        columns = len(document.examples[0].input.columns)
    clean = cache(clean_label)  # This also makes equal labels one object.
    for sentence, example in enumerate(document.examples):
        if source.annotation == "trees" and set(example.labels or ()) <= {"_", "-", ""}:
            example.labels = None
        if example.labels is not None:
            example.labels = list(map(clean, example.labels))
        if source.spec.tags and not any(set(column) - {"_"} for column in example.input.columns):
            example.input.columns = []  # The parser tags for itself.
        fault = _input_fault(source, example, columns)
        if fault is None and source.labelled:
            fault = answer_fault(example, is_tree=source.annotation == "trees")
        if fault is not None:
            raise source.error(fault[0], document.line_of(sentence, fault[1]))
    if source.labelled and source.annotation == "spans":
        convert_to_iob2(source, document)
    if source.labelled and source.annotation != "trees":
        _drop_blank_tokens(source, document)
    _drop_language_prefixes(source, document)


def clean_label(label: str) -> str:
    return unicodedata.normalize("NFC", " ".join(_INVISIBLE.sub("", label).split()))


def name_integer_tags(source: Source, document: Document) -> None:
    found = {label for example in document.examples for label in example.labels or ()}
    if not found or not all(map(_INTEGER.fullmatch, found)) or found <= set(source.tag_names):
        return
    if not source.tag_names:
        known = source.spec.labels
        if source.annotation == "spans" or (known and found.isdisjoint(known)):
            cause = "the labels are numbers; give --labels a file of their names, in order from 0"
            raise source.error(cause, document.line_of(0))
        return
    names = {label: int(float(label)) for label in found}
    for sentence, example in enumerate(document.examples):
        for at, label in enumerate(labels := example.labels or []):
            if not 0 <= names[label] < len(source.tag_names):
                cause = (
                    f"the tag {label} has no name; --labels has 0 to {len(source.tag_names) - 1}"
                )
                raise source.error(cause, document.line_of(sentence, at))
            labels[at] = source.tag_names[names[label]]


def _drop_blank_tokens(source: Source, document: Document) -> None:
    """An empty token is no word. Nor is a space among spans, where a tagger may have to tag one."""
    blanks = " \t\r\n" if source.annotation == "spans" else ""
    for example in document.examples:
        given, labels = example.input, example.labels or []
        if given.text is not None or all(
            kept := [bool(token.strip(blanks)) for token in given.tokens]
        ):
            continue
        source.notes["blank token(s) left out"] += kept.count(False)
        for at in range(len(labels) - 1):
            if not kept[at] and blanks and labels[at][0] == "B" and labels[at + 1][0] == "I":
                labels[at + 1] = labels[at]
        lists: list[list[Any]] = [given.tokens, *given.columns, given.offsets or [], labels]
        lists += filter(None, astuple(given.base)) if given.base else ()
        for values in lists:
            values[:] = compress(values, kept)
    kept = [bool(example.input.tokens) for example in document.examples]
    document.examples[:] = compress(document.examples, kept)
    document.objects[:] = compress(document.objects, kept)
    document.lines[:] = compress(document.lines, kept)
    if not document.examples:
        raise source.error("the file holds no sentences")


def _drop_language_prefixes(source: Source, document: Document) -> None:
    """WikiANN writes `en:` before every token."""
    lengths = []
    for given in document.inputs:
        match = _LANGUAGE.match(given.tokens[0])
        if not match or not all(token.startswith(match[0]) for token in given.tokens):
            return
        lengths.append(match.end())
    if (tokens := sum(len(given.tokens) for given in document.inputs)) > 2:
        source.notes["language prefix(es) such as `en:` left out"] += tokens
        for given, length in zip(document.inputs, lengths, strict=True):
            given.tokens = [token[length:] or token for token in given.tokens]


def _input_fault(source: Source, example: Example, columns: int) -> Fault | None:
    tokens, given = example.input.tokens, example.input.columns
    longest = max(end - first for first, end in example.input.ranges)
    if not 0 < longest <= MAX_TOKENS:
        hint = "; are the breaks between sentences missing?" if tokens else ""
        return f"this sentence has {longest} tokens, not 1 to {MAX_TOKENS}{hint}", 0
    if len(given) != columns and (given or not source.spec.tags):
        other = "the first sentence has" if source.model_columns is None else "the model takes"
        hint = "--input-columns chooses them"
        if not given and source.model_columns:
            hint = "a model trained with `--input-columns none` needs only the tokens"
        return f"this sentence has {len(given)} input column(s), and {other} {columns}; {hint}", 0
    if columns > MAX_COLUMNS:
        return f"there are {columns} input columns, and the limit is {MAX_COLUMNS}", 0
    if "" in tokens and (source.annotation == "trees" or not source.labelled):
        return "a token is empty", tokens.index("")
    for column in (tokens, *given):
        if len(column) != len(tokens):
            return f"there are {len(tokens)} tokens, and {len(column)} values in a column", 0
        if 4 * max(map(len, column)) > MAX_TOKEN_BYTES:
            for at, value in enumerate(column):
                if len(value.encode()) > MAX_TOKEN_BYTES:
                    return f"{quoted(value)} is longer than {MAX_TOKEN_BYTES} bytes", at
    return None


def answer_fault(example: Example, *, is_tree: bool) -> Fault | None:
    labels, heads, length = example.labels, example.heads, len(example.input.tokens)
    if (heads if is_tree else labels) is None:
        return f"this sentence has no {'heads' if is_tree else 'labels'}", 0
    for name, values in (("labels", labels), ("heads", heads)):
        if values is not None and len(values) != length:
            return f"there are {length} tokens and {len(values)} {name}", 0
    if labels and "" in labels:
        return f"{quoted(example.input.tokens[labels.index('')])} has no label", labels.index("")
    if labels and len(longest := max(labels, key=len)) > MAX_LABEL_LENGTH:
        return f"a label is longer than {MAX_LABEL_LENGTH} characters", labels.index(longest)
    if labels and _CONTROL.search("".join(labels)):
        odd = next(filter(_CONTROL.search, labels))
        return f"the label {quoted(odd)} holds a control character", labels.index(odd)
    return _tree_fault(heads) if heads else None


def _tree_fault(heads: list[int]) -> Fault | None:
    """Several roots and crossing arcs are fine. Every word must lead up to the root."""
    for at, head in enumerate(heads):
        if not 0 <= head <= len(heads):
            return f"the head {head} is not 0 or one of the sentence's {len(heads)} words", at
    reached_from = [-1] + [0] * len(heads)
    for start in range(1, len(heads) + 1):
        word = start
        while not reached_from[word]:
            reached_from[word] = start
            word = heads[word - 1]
        if reached_from[word] == start:
            return (
                f"word {word} is its own ancestor; heads count from 1, and 0 is the root",
                word - 1,
            )
    return None
