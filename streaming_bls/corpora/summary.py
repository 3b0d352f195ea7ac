"""An account of what was read from a file, for the user to check."""

from collections import Counter

from streaming_bls.corpora.document import Document
from streaming_bls.events.example import Example
from streaming_bls.scores.spans import spans_of
from streaming_bls.tasks import task_named

_LABELS_SHOWN = 24
_TOKENS_SHOWN, _CHARACTERS_SHOWN = 30, 160


def summarise(document: Document, task: str) -> dict[str, str]:
    """Rows of a name and a value: the format, the columns taken, counts and the first sentence."""
    examples = task_named(task).split_examples(document.examples)
    has_spans = task_named(task).annotation == "spans"
    rows = {"format": document.format}
    if document.encodings:
        rows["encoding"] = ", ".join(sorted(document.encodings))
    rows |= {role: place or "none" for role, place in document.taken.items()}
    tokens = sum(len(example.input.tokens) for example in examples)
    if task_named(task).labels_whole_texts:
        rows["texts"] = f"{len(examples):,}"
    else:
        rows["sentences"] = f"{len(examples):,}" + (f", with {tokens:,} tokens" if tokens else "")
    if has_spans:
        counts = Counter(span[0] for each in examples for span in spans_of(each.labels or ()))
    else:
        counts = Counter(label for each in examples for label in each.labels or ())
    if counts or has_spans:
        shown = [f"{label} {count:,}" for label, count in counts.most_common(_LABELS_SHOWN)]
        rest = [f"and {len(counts) - len(shown):,} more"] * (len(counts) > len(shown))
        rows["spans" if has_spans else "labels"] = ", ".join(shown + rest) or "none"
    rows["first"] = _shown(examples[0])
    if document.notes:
        rows["note"] = "; ".join(notes_of(document))
    return rows


def notes_of(document: Document) -> list[str]:
    return [f"{count:,} {note}" for note, count in document.notes.items()]


def _shown(example: Example) -> str:
    given = example.input
    if given.candidates is not None:
        return f"{len(given.candidates):,} candidates"
    columns = [given.tokens, *given.columns, *filter(None, (example.heads, example.labels))]
    words = [
        "/".join(str(field)[:_CHARACTERS_SHOWN] for field in fields)
        for fields in zip(*columns, strict=True)
    ]
    text = " ".join(words[:_TOKENS_SHOWN] + ["..."] * (len(words) > _TOKENS_SHOWN))
    return "".join(each if each.isprintable() else repr(each)[1:-1] for each in text)
