"""Checks that sentences from any format must pass before a learner sees them."""

import re
import unicodedata
from functools import cache

from streaming_bls.corpora.document import Document, Source, quoted
from streaming_bls.events.example import Example
from streaming_bls.limits import MAX_COLUMNS, MAX_LABEL_LENGTH, MAX_TOKEN_BYTES, MAX_TOKENS

_INVISIBLE = re.compile("[\xad\u200b\u200e\u200f\u2060\ufeff]")
_CONTROL = re.compile("[\0-\x1f\x7f]")
Fault = tuple[str, int]  # A cause, and the token that it is about.


def check_sentences(source: Source, document: Document) -> None:
    """Refuse the first faulty sentence, and bring the labels of the others into one form."""
    columns = source.model_columns
    if columns is None:
        columns = len(document.examples[0].input.columns)
    clean = cache(clean_label)  # This also makes equal labels one object.
    for sentence, example in enumerate(document.examples):
        if source.spec.task == "parse" and set(example.labels or ()) <= {"_", "-", ""}:
            example.labels = None
        if example.labels is not None:
            example.labels = list(map(clean, example.labels))
        fault = _input_fault(example, columns, source.model_columns is not None)
        if fault is None and source.labelled:
            fault = _answer_fault(example, source.spec.task)
        if fault is not None:
            raise source.error(fault[0], document.line_of(sentence, fault[1]))


def clean_label(label: str) -> str:
    return unicodedata.normalize("NFC", " ".join(_INVISIBLE.sub("", label).split()))


def _input_fault(example: Example, columns: int, for_model: bool) -> Fault | None:
    tokens, given = example.input.tokens, example.input.columns
    if not 0 < len(tokens) <= MAX_TOKENS:
        hint = "; are the breaks between sentences missing?" if tokens else ""
        return f"this sentence has {len(tokens)} tokens, not 1 to {MAX_TOKENS}{hint}", 0
    if len(given) != columns:
        other = "the model takes" if for_model else "the first sentence has"
        return f"this sentence has {len(given)} input column(s), and {other} {columns}", 0
    if columns > MAX_COLUMNS:
        return f"there are {columns} input columns, and the limit is {MAX_COLUMNS}", 0
    if "" in tokens:
        return "a token is empty", tokens.index("")
    for column in (tokens, *given):
        if len(column) != len(tokens):
            return f"there are {len(tokens)} tokens, and {len(column)} values in a column", 0
        if 4 * max(map(len, column)) > MAX_TOKEN_BYTES:
            for at, value in enumerate(column):
                if len(value.encode()) > MAX_TOKEN_BYTES:
                    return f"{quoted(value)} is longer than {MAX_TOKEN_BYTES} bytes", at
    return None


def _answer_fault(example: Example, task: str) -> Fault | None:
    labels, heads, length = example.labels, example.heads, len(example.input.tokens)
    if (heads if task == "parse" else labels) is None:
        return f"this sentence has no {'heads' if task == 'parse' else 'labels'}", 0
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
