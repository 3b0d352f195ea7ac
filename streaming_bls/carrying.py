"""Carrying what a model has learned over to another encoder or base.

Hashed weights stay as they are. The weights on an earlier encoder's vectors go through the linear
map that best predicts those vectors from the new ones, which is fitted on the examples' text.
"""

from collections.abc import Sequence

import numpy as np
from msgspec.structs import replace
from numpy.typing import NDArray

from streaming_bls.encoders.encoder import Encoder
from streaming_bls.errors import SettingsError
from streaming_bls.events.decision import Input
from streaming_bls.learners import build_learner
from streaming_bls.learners.base import Learner
from streaming_bls.learners.understudy import PREFIX
from streaming_bls.spec import Spec
from streaming_bls.tasks.tokens import TokenTask
from streaming_bls.weights.state import constant_tensors
from streaming_bls.weights.table import USED, Table, used_rows

_RIDGE = 0.01
_LEAST_EXPLAINED = 0.5  # Of the old vectors' variance, on text that the map was not fitted to.
_CHECKED_EVERY = 5

Projection = NDArray[np.float32]  # A row for each new dimension, and a column for each old one.


def carried(
    learner: Learner, wanted: Spec, encoder: Encoder | None, sentences: Sequence[Input]
) -> Learner:
    """`learner` over the base of `wanted` and an encoder. It has that base's labels already."""
    old = learner.spec
    spec = replace(
        old,
        encoder=encoder and encoder.spec,
        base=wanted.base,
        classifier_labels=wanted.classifier_labels,
    )
    if spec == old:
        return learner
    check_carriable(learner, spec)
    tables = learner.state.tables
    rest = {
        name: tensor
        for name, tensor in learner.state.export().items()
        if name.rpartition(".")[0] not in tables
    }
    moved = build_learner(spec, rest | constant_tensors(encoder.files if encoder else {}))
    projection = None
    if learner.encoder and encoder and encoder is not learner.encoder and _has_learned(learner):
        projection = _projection(learner, encoder, sentences)
    elif learner.encoder and encoder is learner.encoder:
        projection = np.eye(encoder.spec.dimensions, dtype=np.float32)
    plain = build_learner(replace(spec, encoder=None), rest).state.tables
    for name, table in moved.state.tables.items():
        source = tables[name if name in tables else name.removeprefix(PREFIX)]
        # A table may hold several policies, each with its hashed rows and then its dense ones.
        copies = max(1, len(plain[name].flags) >> (spec.settings.bits or 0))
        hashed = len(plain[name].flags) // copies
        for ours, theirs in zip(_split(table, copies), _split(source, copies), strict=True):
            _carry(theirs, ours, hashed, projection)
    return moved


def check_carriable(learner: Learner, wanted: Spec) -> None:
    old = learner.spec
    if not learner.searches:
        raise _cannot("only a search learner's weights fit another encoder")
    if old.base not in (None, wanted.base):
        raise _cannot(f"its weights only mend the answers of its base, which is a {old.base}'s")
    if old.tags and old.encoder:
        raise _cannot("the parser's own tagger reads the present encoder")


def _has_learned(learner: Learner) -> bool:
    return any(table.flags.any() for table in learner.state.tables.values())


def _projection(learner: Learner, encoder: Encoder, sentences: Sequence[Input]) -> Projection:
    task = learner.task
    assert isinstance(task, TokenTask) and learner.encoder is not None
    old, new = (
        task.encoded(each, sentences)[:, : each.spec.dimensions]
        for each in (learner.encoder, encoder)
    )
    checked = np.arange(len(old)) * _CHECKED_EVERY < len(old)
    guessed = new[checked] @ _fitted(new[~checked], old[~checked])
    explained = 1 - np.square(guessed - old[checked]).sum() / np.square(old[checked]).sum()
    if not explained >= _LEAST_EXPLAINED:
        raise _cannot(
            f"on {len(sentences):,} sentences the new encoder explains only "
            f"{max(explained, 0):.0%} of the present one"
        )
    return _fitted(new, old)


def _fitted(new: NDArray[np.float32], old: NDArray[np.float32]) -> Projection:
    squares = (new.T @ new).astype(float)
    ridge = np.eye(len(squares)) * (_RIDGE * squares.trace() / len(squares) + 1e-9)
    return np.linalg.solve(squares + ridge, new.T @ old).astype(np.float32)


def _split(table: Table, copies: int) -> list[Table]:
    parts = (np.split(array, copies) for array in (table.values, table.squares, table.flags))
    return [
        table._replace(values=values, squares=squares, flags=flags)
        for values, squares, flags in zip(*parts, strict=True)
    ]


def _carry(source: Table, target: Table, hashed: int, projection: Projection | None) -> None:
    rows = used_rows(source)
    plain, dense = rows[rows < hashed], rows[rows >= hashed]
    target.values[plain], target.squares[plain] = source.values[plain], source.squares[plain]
    target.flags[plain] = USED
    if projection is None:
        return
    new, old = projection.shape
    for block in np.unique((dense - hashed) // old):
        theirs, ours = hashed + block * old, hashed + block * new
        target.values[ours : ours + new] = projection @ source.values[theirs : theirs + old]
        target.squares[ours], target.flags[ours : ours + new] = source.squares[theirs], USED


def _cannot(cause: str) -> SettingsError:
    return SettingsError(
        f"what the model learned before its examples begin cannot be carried over: {cause}. "
        "`export` the examples, `train` on them and your first files, and `snapshots import` that"
    )
