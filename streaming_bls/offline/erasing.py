"""The rebuild that `forget` owes: the live model as it would be had they never taught it."""

import uuid

import msgspec
from msgspec.structs import replace

from streaming_bls.loop.examples.starts import kept_starts
from streaming_bls.loop.log.records import Erased, Restore
from streaming_bls.loop.protocol import Rebuilt
from streaming_bls.offline.handover import caught_up
from streaming_bls.offline.kept_examples import KeptExamples
from streaming_bls.offline.rebuilding import Footing, Rebuilding
from streaming_bls.pretrained import fine_tuned_encoder
from streaming_bls.settings.training import TrainingSettings
from streaming_bls.storage.model_file import encode_model, encoder_name, without_encoder
from streaming_bls.storage.snapshots import place_of


def erase(kept: KeptExamples) -> Rebuilt:
    rebuilding, store = Rebuilding(kept), kept.store
    start, oldest = rebuilding.start, kept.starts()[0].place
    erased = Erased(
        uuid.uuid4().hex,
        {name: len(kept.erased[name]) for name in kept.gate.owed},
        start.time_ms if start.place else None,
        is_imported=place_of(start.name) is None,
    )
    since = min(oldest, start.place)
    undoable = [at for name in erased.examples for at in kept.erased[name] if at >= since]
    if not undoable:
        return Rebuilt([erased])
    first = min(undoable)
    footing = _footing(kept, rebuilding, first)
    tainted = [it for it in kept_starts(store) if it.place > first and it != start]
    renewed = [
        it for it in tainted if it.place > start.place and rebuilding.lineage.passes(it.place)
    ]
    models = rebuilding.replayed([*(each.place for each in renewed), kept.end], footing)
    for each, (learner, judge) in zip(renewed, models, strict=False):
        store.keep_encoder(learner)
        extra = {"ledger": {"judge": msgspec.to_builtins(judge)}}
        store.write(each.name, encode_model(learner.spec, without_encoder(learner), extra))
    store.remove(each.name for each in tainted if each not in renewed)
    learner = caught_up(kept, *next(models))
    restore = Restore(uuid.uuid4().hex, store.keep_for_restore(learner, kept.end), "forget")
    if learner.encoder and learner.encoder is not kept.live.encoder:
        restore.tuned_encoder = encoder_name(learner.encoder.spec)
    in_use = {encoder_name(it.spec) for it in (learner.encoder, rebuilding.first.encoder) if it}
    encoders = sorted(_tuned_since(rebuilding, first) - in_use)
    erased = replace(
        erased, restore=restore.id, model=restore.model, first=first, encoders=encoders
    )
    return Rebuilt([restore, erased])


def _tuned_since(rebuilding: Rebuilding, first: int) -> set[str]:
    """A rebuild like this one tunes again on what the last retrain had."""
    names, reached = set(), 0
    for offset, _, restore in rebuilding.lineage.changes:
        reached = offset if restore.recipe and restore.recipe.is_retrained else reached
        if restore.tuned_encoder and reached >= first:
            names.add(restore.tuned_encoder)
    return names


def _footing(kept: KeptExamples, rebuilding: Rebuilding, first: int) -> Footing:
    """The live one, unless its encoder was tuned on their examples."""
    spec, retrain = kept.live.spec, rebuilding.lineage.retrain
    recipe = retrain and retrain.restore.recipe
    if not (retrain and recipe and recipe.tuned_from and spec.encoder and first <= retrain.offset):
        return Footing(spec, kept.live.encoder)
    training = TrainingSettings(
        encoder=recipe.tuned_from, encoder_layers=spec.encoder.layers, fine_tune=True
    )
    judged = rebuilding.judged_sentences(retrain.offset + 1)
    return Footing(spec, fine_tuned_encoder(spec, training, judged, kept.report))
