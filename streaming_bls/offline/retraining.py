"""`retrain`: several passes over the kept examples, and a fair contest with the live model.

The live model has learned the examples that are held back, so it is made again without them, and
that copy stands for it.
"""

from collections.abc import Sequence

from msgspec.structs import replace

from streaming_bls.carrying import check_carriable
from streaming_bls.errors import SettingsError
from streaming_bls.events.example import Example
from streaming_bls.events.judgement import UNJUDGED, Judgement, confirmation_of
from streaming_bls.events.replies import Retraining
from streaming_bls.learners.base import Learner
from streaming_bls.loop.bookmark import Bookmark
from streaming_bls.loop.log.journal import Cursor
from streaming_bls.loop.log.records import Recipe, Restore
from streaming_bls.loop.protocol import Rebuilt, RetrainOrder
from streaming_bls.loop.state.signs import rightness
from streaming_bls.offline.confirmed import Confirmed
from streaming_bls.offline.handover import caught_up
from streaming_bls.offline.kept_examples import KeptExamples
from streaming_bls.offline.rebuilding import Footing, Rebuilding
from streaming_bls.pretrained import (
    check_pretrained,
    fine_tuned_encoder,
    has_classifier,
    with_pretrained,
)
from streaming_bls.scores.evaluation import evaluate_outputs
from streaming_bls.settings.training import TrainingSettings
from streaming_bls.storage.model_file import encode_model, encoder_name

_LEAST_HELD = 20
# Under marks the whole answers are those that the live model got right, which is no fair test.
_WHOLE_SHARE = 0.9


def retrain(kept: KeptExamples, order: RetrainOrder) -> Rebuilt:
    live, training = kept.live, _completed(kept.live, order.training)
    rebuilding = Rebuilding(kept, [live.task.renaming.example(it.example) for it in order.taught])
    _check(live, rebuilding.first, training)
    held, confirmed = rebuilding.held_back(), Confirmed(live.task)
    for lesson in held:
        judged = [each for each in lesson.judgements if each.decision.id not in lesson.silent]
        confirmed.add(judged, lesson.taught)
    whole, others = confirmed.sorted()
    partial = [each for each in others if each.verdicts]
    if (count := len(whole) + len(partial)) < _LEAST_HELD:
        raise SettingsError(
            f"only {count} judged sentences could be held back, and comparing two models takes "
            f"{_LEAST_HELD}. A tenth is held back; `teach` more, or raise --keep-examples"
        )
    learner, judge = rebuilding.refitted(_footing(kept, rebuilding, training))
    metric, score = _score(learner, whole, partial)
    rival, _ = next(rebuilding.replayed([kept.end], Footing(live.spec, live.encoder), blind=True))
    result = Retraining(order.id, "kept", metric=metric, held_back=count, score=score)
    result.live_score = _score(rival, whole, partial)[1]
    result.examples = kept.count + len(order.taught)
    del rival
    if not order.out and score <= result.live_score:
        return Rebuilt([], result)
    rebuilding.finish(learner, held)
    recipe = Recipe(is_retrained=True, tuned_from=_tuned_from(rebuilding, training))
    learner = caught_up(kept, learner, judge)
    if order.out:
        # Files that were given only here would be lost if the model were made again.
        bookmark = Bookmark(kept.identity, Cursor(kept.end), None if order.taught else recipe)
        data = encode_model(learner.spec, learner.state.views(), bookmark.as_extra())
        return Rebuilt(
            [], replace(result, state="written", model=kept.store.keep_draft(data, kept.end))
        )
    model = kept.store.keep_for_restore(learner, kept.end)
    restore = Restore(order.id, model, "retrain", recipe=recipe, taught=order.taught)
    if training.fine_tune and learner.encoder:
        restore.tuned_encoder = encoder_name(learner.encoder.spec)
    return Rebuilt([restore], replace(result, state="replaced"))


def _completed(live: Learner, training: TrainingSettings) -> TrainingSettings:
    """`--fine-tune` alone is for the encoder that the loop has."""
    if not training.fine_tune or training.encoder or (encoder := live.spec.encoder) is None:
        return training
    if encoder.revision is None:
        raise SettingsError(f"give --encoder the folder that {encoder.source} came from")
    layers = training.encoder_layers or encoder.layers
    return replace(training, encoder=f"{encoder.source}@{encoder.revision}", encoder_layers=layers)


def _check(live: Learner, first: Learner, training: TrainingSettings) -> None:
    """Before anything is fetched."""
    check_pretrained(live.spec, training)
    for name in ("encoder", "base"):
        if getattr(training, name) and name not in live.task.training_settings:
            raise SettingsError(f"--{name} is not for {live.spec.task}")
    if training.encoder or training.base:
        wanted = replace(live.spec, base=None)
        if has_classifier(training):
            wanted = replace(wanted, base="classifier")
        elif training.base or live.spec.base == "request":
            wanted = replace(wanted, base="request")
        for learner in (first, live):
            check_carriable(learner, wanted)


def _footing(kept: KeptExamples, rebuilding: Rebuilding, training: TrainingSettings) -> Footing:
    live, fetches = kept.live, training.encoder or has_classifier(training)
    sample = rebuilding.sample() if fetches and not training.fine_tune else []
    text = [words for given in sample for words in live.task.sentences_of(given)]
    kept.report("Preparing the encoder" if fetches else "Training", 0, 0)
    spec, encoder = with_pretrained(live.spec, training, text, live.task.labels)
    if training.fine_tune:
        encoder = fine_tuned_encoder(spec, training, rebuilding.judged_sentences(), kept.report)
    labels = tuple(map(live.task.renaming.of, spec.classifier_labels))
    return Footing(replace(spec, classifier_labels=labels), encoder or live.encoder)


def _tuned_from(rebuilding: Rebuilding, training: TrainingSettings) -> str | None:
    """An encoder that an earlier retrain tuned stays, unless another is given."""
    if training.encoder or has_classifier(training):
        return training.encoder if training.fine_tune else None
    earlier = rebuilding.lineage.retrain and rebuilding.lineage.retrain.restore.recipe
    return earlier.tuned_from if earlier else None


def _score(
    learner: Learner, whole: Sequence[Example], partial: Sequence[Judgement]
) -> tuple[str, float]:
    if len(whole) >= _WHOLE_SHARE * (len(whole) + len(partial)):
        outputs = learner.exploit_all([each.input for each in whole])
        evaluation = evaluate_outputs(learner.task.metric, whole, outputs)
        return evaluation.metric, evaluation.score
    judgements = [*map(confirmation_of, whole), *partial]
    outputs = learner.exploit_all([each.decision.input for each in judgements])
    # Another answer for a token that was crossed out may be right, and counts half.
    points = [
        0.5 if is_right is None else is_right
        for judgement, output in zip(judgements, outputs, strict=True)
        for is_right, verdict in zip(
            rightness(learner.task, judgement, output), judgement.verdicts, strict=True
        )
        if verdict != UNJUDGED
    ]
    return "accuracy", 100 * sum(points) / max(len(points), 1)
