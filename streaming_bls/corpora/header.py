"""Telling from a table's header, or a JSON object's keys, which field is which."""

import re
from collections.abc import Sequence

from streaming_bls.spec import Spec
from streaming_bls.tasks import task_named

TOKEN = ("token", "word", "form", "wordform", "text")
SENTENCE = tuple(
    stem + ending
    for ending in ("id", "number", "num", "no", "nr", "index", "idx", "")
    for stem in ("sentence", "sent")
)
DOCUMENT = ("doc", "docid", "document", "documentid")
HEAD = ("head", "parent", "governor")
TAG = ("upos", "pos", "postag", "upostag", "xpos")
_LABEL = ("label", "tag", "gold")
_SPAN = ("ner", "nertag", "chunk", "chunktag", "entity", "bio", "biotag", "iob", "iobtag", "ne")
_RELATION = ("deprel", "relation", "dep", "rel")
INPUT = (*TAG, "lemma", "chunk", "chunktag", "feat")


def plain(name: str) -> str:
    """`Sentence #`, `sentence` and `SENTENCES` are one name."""
    letters = re.sub(r"[^a-z]", "", name.lower())
    return letters if letters.endswith("pos") else letters.removesuffix("s")


def label_names(spec: Spec) -> tuple[str, ...]:
    """What the column to predict may be called, the likeliest first."""
    annotation = task_named(spec.task).annotation
    if annotation == "trees":
        return (*_RELATION, "label")
    if annotation == "spans":
        return ("label", *_SPAN, *_LABEL)
    return ("xpos", *_LABEL) if spec.label_column == "xpos" else (*_LABEL, *TAG, *_SPAN)


def find(names: Sequence[str], wanted: Sequence[str]) -> int | None:
    """The position among plain `names` of the first of `wanted` that is there."""
    return next((names.index(name) for name in wanted if name in names), None)


def is_known(name: str) -> bool:
    return name in (*TOKEN, *SENTENCE, *HEAD, *INPUT, *_LABEL, *_SPAN, *_RELATION)
