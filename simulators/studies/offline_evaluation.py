"""Offline estimates and bounds against the truth.

A loop learns from a stream. A candidate, which learned from other sentences, is then judged from
that loop's log, and its true loss and accuracy on the same inputs come from the gold labels.
"""

from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from statistics import fmean
from tempfile import TemporaryDirectory
from typing import Any

from simulators.support.benchmarking import print_table, save
from simulators.support.stepped_loop import SteppedLoop, User, generated_reference, honest_user
from streaming_bls.corpora.generated import generate
from streaming_bls.events.example import Example
from streaming_bls.events.judgement import Judgement
from streaming_bls.learners import build_learner
from streaming_bls.learners.base import Learner
from streaming_bls.offline.estimators import LossEstimates, NoSupportError
from streaming_bls.offline.evaluation import Answers, evaluate
from streaming_bls.offline.logged_feedback import LoggedFeedback
from streaming_bls.settings.learning import LearnerName, LearningSettings, TaskName
from streaming_bls.settings.log import LogSettings
from streaming_bls.settings.offline import Selection
from streaming_bls.settings.simulation import SimulationSettings, UserKind
from streaming_bls.simulation.local import simulate
from streaming_bls.simulation.user import token_answers
from streaming_bls.tasks import metric_for
from streaming_bls.weights.random import new_random

EVENTS = 2_000
WARM_EVENTS = 3_000
CANDIDATE_EVENTS = 300
BATCH = 200
RUNS = 10
TRUTH_DRAWS = 3
ESTIMATORS = {"ips": "IPS", "self_normalised": "Self-normalised", "doubly_robust": "Doubly robust"}
Row = dict[str, Any]


def logged(
    model: Learner, stream: Sequence[Example], user: User, seed: int
) -> list[list[Judgement]]:
    with (
        TemporaryDirectory(prefix="offline-") as state,
        SteppedLoop(model, LogSettings(), Path(state), seed) as loop,
    ):
        for start in range(0, len(stream), BATCH):
            loop.play(stream[start : start + BATCH], user)
        with LoggedFeedback(loop.settings, Selection(state=loop.state), print) as book:
            return list(book.batches())


def taught(model: Learner, events: int, seed: int = 1000) -> Learner:
    """A copy that has learned from sentences which no log here holds."""
    copy = build_learner(model.spec, model.state.export())
    stream = generate("chat", model.spec.task, events, seed)
    simulate(copy, stream, SimulationSettings(in_flight=16), score_reference=False)
    return copy


def serving_and_candidate(task: TaskName, name: LearnerName) -> tuple[Learner, Learner]:
    reference = generated_reference(task, LearningSettings(learner=name, bits=14))
    serving = taught(reference, WARM_EVENTS, seed=1001)
    return serving, taught(serving, CANDIDATE_EVENTS)


def true_loss(learner: Learner, stream: Sequence[Example], answers: Answers) -> float:
    metric, examples = metric_for(learner.spec.task), list(stream)
    if answers == "best":
        outputs = learner.exploit([example.input for example in examples])
    else:
        examples *= TRUTH_DRAWS
        drawn = learner.explore([example.input for example in examples], new_random(1))
        outputs = [output for output, _ in drawn]
    return fmean(map(metric.loss, map(metric.count, examples, outputs)))


def true_accuracy(learner: Learner, stream: Sequence[Example]) -> float:
    task, outputs = learner.spec.task, learner.exploit([example.input for example in stream])
    return 100 * fmean(
        gold == given
        for example, output in zip(stream, outputs, strict=True)
        for gold, given in zip(
            token_answers(task, example), token_answers(task, output), strict=True
        )
    )


def estimates(task: TaskName, name: LearnerName, kind: UserKind) -> list[Row]:
    model, candidate = serving_and_candidate(task, name)
    runs: dict[Answers, list[tuple[LossEstimates, float]]] = {"sampled": [], "best": []}
    for seed in range(RUNS):
        stream = generate("chat", task, EVENTS, seed)
        log = logged(model, stream, honest_user(task, kind), seed)
        for answers, found in runs.items():
            with suppress(NoSupportError):
                if loss := evaluate(candidate, log, answers).loss:
                    found.append((loss, true_loss(candidate, stream, answers)))
    return [
        {"Log": f"{task}, {name}", "Outputs": answers} | _summary(found)
        for answers, found in runs.items()
    ]


def _summary(runs: list[tuple[LossEstimates, float]]) -> Row:
    row: Row = {"Refused": RUNS - len(runs)}
    if not runs:
        return row
    row["True loss"] = f"{fmean(truth for _, truth in runs):.3f}"
    row["Log's loss"] = f"{fmean(loss.shown for loss, _ in runs):.3f}"
    for name, title in ESTIMATORS.items():
        intervals = [(getattr(loss, name), truth) for loss, truth in runs]
        error = fmean((each.estimate - truth) ** 2 for each, truth in intervals) ** 0.5
        width = fmean(each.high - each.low for each, _ in intervals)
        held = sum(each.low <= truth <= each.high for each, truth in intervals)
        row[title] = f"{error:.3f}, {width:.3f}, {held}/{len(runs)}"
    return row


def bounds(task: TaskName, kind: UserKind) -> Row:
    model = generated_reference(task, LearningSettings(bits=14))
    candidate, stream = taught(model, CANDIDATE_EVENTS), generate("chat", task, EVENTS)
    found = evaluate(candidate, logged(model, stream, honest_user(task, kind), 0)).bounds
    assert found is not None
    return {
        "Log": f"{task}, {kind}",
        "Lower": found.lower,
        "Truth": true_accuracy(candidate, stream),
        "Upper": found.upper,
        "Log's accuracy": found.shown,
    }


def main() -> None:
    marked = [bounds("tag", "marks"), bounds("parse", "marks"), bounds("tag", "corrections")]
    print_table("Accuracy of the candidate", marked)
    sampled = [
        *estimates("chunk", "el", "loss"),
        *estimates("chunk", "pr", "pairs"),
        *estimates("chunk", "ce", "loss"),
    ]
    print_table("Loss: root mean square error, mean width, intervals that hold the truth", sampled)
    save("offline_evaluation", {"bounds": marked, "estimates": sampled})


if __name__ == "__main__":
    main()
