"""Reading labelled examples for a model that is already trained."""

from collections.abc import Iterable
from typing import Any

import msgspec

from streaming_bls.corpora import AS_RECOGNISED, Corpus, read_corpus, warn_of_notes
from streaming_bls.corpora.document import Document
from streaming_bls.corpora.writing import as_classes, as_json_lines
from streaming_bls.errors import FileError
from streaming_bls.events.example import NO_RELATION, Example, Owners, Taught
from streaming_bls.protocols import Predicting
from streaming_bls.scores.spans import spans_of
from streaming_bls.settings.reading import ReadingSettings
from streaming_bls.training import require_columns

# In a table, a column `subject` is more often that of an e-mail.
_WITH_OWNERS = ("jsonl", "prodigy", "doccano")


def read_taught(
    model: Predicting, file: Corpus, options: ReadingSettings = AS_RECOGNISED
) -> list[Taught]:
    """Each sentence of a file, with whose it is. A fault anywhere raises, and names its line."""
    spec, task = model.spec, model.task
    warn_of_notes(file, document := read_corpus(file, spec, options, model.tokeniser))
    if document.examples[0].input.columns or not spec.tags:
        require_columns(file, document.examples, spec.columns)
    known, taught = {*task.labels}, []
    for at, example in enumerate(task.renaming.example(it.exact or it) for it in document.examples):
        for token, label in enumerate(example.labels or () if known else ()):
            if label not in known and not (example.heads and label == NO_RELATION):
                raise FileError(
                    str(file),
                    f"the model has no label {task.name_of(label)!r}; `streaming-bls labels add` "
                    "gives a loop one, or train with --labels",
                    document.line_of(at, token),
                )
        whose = _owners(file, document, at)
        if whose.tenant is not None and not model.searches:
            cause = "`tenant` needs a search learner, such as marginal"
            raise FileError(str(file), cause, document.line_of(at))
        example.input.tenant, example.written = whose.tenant, None
        # Where a span overruled the tokeniser, the model learns that from the whole text.
        parts = [example] if example.input.overruled else task.split_examples([example])
        taught += [Taught(part, whose.subject, whose.reviewer) for part in parts]
    return taught


def as_objects(model: Predicting, taught: Iterable[Taught], others: Owners) -> list[dict[str, Any]]:
    """What `read_taught` reads back the same. `others` own the examples that name nobody."""
    return [_object(model, each.example) | _whose(each, others) for each in taught]


def _object(model: Predicting, example: Example) -> dict[str, Any]:
    given = example.input
    if not (given.overruled and (text := given.text) and (offsets := given.offsets)):
        write = as_classes if model.task.labels_whole_texts else as_json_lines
        return msgspec.json.decode(write([example]))

    def placed(label: str, first: int, end: int) -> dict[str, Any]:
        return {"start": offsets[first][0], "end": offsets[end - 1][1], "label": label}

    # These are the very spans that miss the words. With a unit and quotes, no reader doubts them.
    spans = [placed(*each) for each in spans_of(example.labels or ())]
    quoted = [each | {"text": text[each["start"] : each["end"]]} for each in spans]
    record: dict[str, Any] = {"text": text, "offset_unit": "codepoint", "spans": quoted}
    if base := given.base:
        sure = base.confidence or [1.0] * len(offsets)
        of_base = spans_of(base.labels or ())
        record["base"] = {"spans": [placed(*it) | {"confidence": sure[it[1]]} for it in of_base]}
    return record


def _whose(taught: Taught, others: Owners) -> dict[str, str]:
    owners = Owners(
        taught.subject or others.subject,
        taught.example.input.tenant or others.tenant,
        taught.reviewer or others.reviewer,
    )
    return msgspec.to_builtins(owners)


def _owners(file: Corpus, document: Document, at: int) -> Owners:
    if document.format not in _WITH_OWNERS:
        return Owners()
    try:
        return msgspec.convert(document.objects[at], Owners)
    except msgspec.ValidationError as error:
        raise FileError(str(file), str(error), document.line_of(at)) from error
