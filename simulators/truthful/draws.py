"""A draw: a corpus, a model to start from, and the habits of its users."""

import random
from collections.abc import Mapping
from typing import Any, NamedTuple

Record = dict[str, Any]  # A sentence, as `Model.train` takes it.
KINDS = ("edits", "edits", "marks", "loss", "stars", "thumbs", "shown", "parts", "silence")


class Corpus(NamedTuple):
    task: str
    training: list[Record]  # For the starts. It may be of another domain than the rest.
    stream: list[Record]
    held_out: list[Record]
    encoder: str | None  # One that suits its language.


class Draw(NamedTuple):
    corpus: str
    start: str = "good"  # Or blank, weak, or base: a good model's answers under `--base request`.
    encoded: bool = False
    kind: str = "edits"
    misses: float = 1.0  # The share of missed spans that users report.
    errors: float = 1.0  # And of all other errors.
    clean: bool = True  # Whether an answer gets an event when its user has no complaint.
    judged: float = 1.0  # The share of answers that are looked at.
    sentences: int = 1  # In a text.
    delay: int = 1  # Sentences that are answered before the first of them is learned from.
    tenants: int = 0
    reviewers: int = 0
    seed: int = 0


def draw(seed: int, corpora: Mapping[str, Corpus]) -> Draw:
    pick = random.Random(seed).choice
    name, kind = pick(sorted(corpora)), pick(KINDS)
    misses, errors = pick((0, 0.2, 0.5, 1, 1)), pick((0.2, 0.5, 1, 1))
    return Draw(
        name,
        start=pick(("blank", "weak", "good", "good", "base")),
        encoded=pick((False, False, False, True)) and corpora[name].encoder is not None,
        kind=kind,
        misses=misses,
        errors=errors,
        clean=pick((True, False)) or kind == "silence",
        judged=pick((1, 1, 0.5, 0.1)),
        sentences=1 if corpora[name].task == "classify" else pick((1, 1, 1, 5, 20)),
        delay=pick((1, 32, 256)),
        tenants=pick((0, 0, 0, 3)),
        reviewers=pick((0, 0, 1, 5)),
        seed=seed,
    )
