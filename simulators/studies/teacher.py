"""Learning from a base until it can be retired, and asking it only where there is doubt.

python -m simulators teacher [CORPUS...] [--seeds N] [--encoder small]
"""

import argparse
import random
from collections.abc import Sequence
from pathlib import Path
from statistics import fmean
from tempfile import TemporaryDirectory
from typing import Any

from msgspec.structs import replace

from simulators.support.benchmarking import print_table, save
from simulators.support.reviewing import corrected, score_of
from simulators.support.stand_in_teacher import StandInTeacher
from simulators.support.stepped_loop import SteppedLoop
from streaming_bls.corpora import read_examples
from streaming_bls.events.decision import GivenOutput, Output
from streaming_bls.events.example import Example
from streaming_bls.learners import build_learner
from streaming_bls.learners.base import Learner
from streaming_bls.scores.doubt import doubts_of
from streaming_bls.settings.learning import LearningSettings, TaskName
from streaming_bls.settings.log import LogSettings
from streaming_bls.settings.training import TrainingSettings
from streaming_bls.spec import Spec
from streaming_bls.training import new_spec, train

CORPORA: dict[str, tuple[TaskName, tuple[str, ...]]] = {
    "snips": ("chunk", ("dev", "test")),
    "bc5cdr": ("chunk", ("test",)),
    "banking77": ("classify", ("test",)),
}
_REQUESTS, _ROUTED, _HELD_OUT, _BATCH = 3_000, 1_000, 1_400, 50
_SCORED_AT = (100, 250, 500, 1_000, 1_500, 2_000, 2_500, 3_000)


class Run:
    """A real loop under default settings. Its users correct so many answers of each batch."""

    def __init__(self, loop: SteppedLoop, teacher: StandInTeacher, corrections: int) -> None:
        self.loop, self._teacher, self._corrections = loop, teacher, corrections

    def based(self, examples: Sequence[Example]) -> list[Example]:
        bases = (GivenOutput(self._teacher.answer(each)) for each in examples)
        pairs = zip(examples, bases, strict=True)
        return [replace(each, input=replace(each.input, base=base)) for each, base in pairs]

    def answers(self, examples: Sequence[Example]) -> list[Output]:
        return self.loop.predictor.learner.exploit([each.input for each in examples])

    def serve(self, examples: Sequence[Example]) -> None:
        judged = {id(each) for each in examples[: self._corrections]}
        self.loop.play(examples, lambda at, it: corrected(at, it) if id(it) in judged else None)
        imitated = -1
        while imitated < (imitated := self.loop.checks.imitated):
            self.loop.settle()

    def warm_up(self, stream: Sequence[Example], held_out: Sequence[Example]) -> dict[str, float]:
        metric, with_base = self.loop.learner.task.metric, self.based(held_out)
        teacher = score_of(metric, held_out, [Output(self._teacher.answer(it)) for it in held_out])
        margins = []
        for end in range(_BATCH, _REQUESTS + 1, _BATCH):
            self.serve(self.based(stream[end - _BATCH : end]))
            if end in _SCORED_AT:
                served = self.answers(with_base)
                margins.append(score_of(metric, held_out, served) - teacher)
        alone = self.answers(held_out)
        coming = stream[_REQUESTS:]
        pairs = zip(coming, self.answers(self.based(coming)), strict=True)
        as_served = [replace(example, labels=output.labels) for example, output in pairs]
        return {
            "Teacher": teacher,
            "Without the base": score_of(metric, held_out, alone),
            "With it": teacher + margins[-1],
            "Least over the teacher": min(margins),
            "`agreement`": self.loop.checks.agreement(metric) or 0.0,
            "True agreement": score_of(metric, as_served, self.answers(coming)),
        }

    def route(self, stream: Sequence[Example]) -> dict[str, float]:
        """Go on, and ask the teacher only above the level that `status` gave for half."""
        metric = self.loop.learner.task.metric
        levels = self.loop.checks.levels(metric, [], based=_REQUESTS)
        above = min(levels, key=lambda level: abs(level.share - 0.5)).above
        routed, always, calls = list[Output](), list[Output](), 0
        for start in range(0, len(stream), _BATCH):
            part = stream[start : start + _BATCH]
            doubts, based = doubts_of(self.answers(part)), self.based(part)
            sent = [(part, based)[doubt > above][at] for at, doubt in enumerate(doubts)]
            routed += self.answers(sent)
            always += self.answers(based)
            calls += sum(doubt > above for doubt in doubts)
            self.serve(sent)
        return {
            "Calls, %": 100 * calls / len(stream),
            "Asking in doubt": score_of(metric, stream, routed),
            "Asking always": score_of(metric, stream, always),
        }


def study(corpus: str, encoder: str, seeds: int) -> list[dict[str, Any]]:
    task, splits = CORPORA[corpus]
    examples = read_examples(f"{corpus}/train", Spec(task=task))
    unseen = [it for split in splits for it in read_examples(f"{corpus}/{split}", Spec(task=task))]
    held_out = random.Random(0).sample(unseen, _HELD_OUT)
    training = TrainingSettings(task=task, base="request", encoder=encoder or None)
    labels = {label for each in examples + unseen for label in each.labels or ()}
    blank = train(new_spec(training, LearningSettings()), training, [], labels, 0)
    if blank.encoder:
        blank.encoder.cache_bytes = 2**30  # Each run meets the same sentences.
    stream = random.Random(0).sample(examples, _REQUESTS + _ROUTED)
    rows = []
    for corrections in (0, _BATCH // 10):
        runs = [
            _run(
                blank,
                StandInTeacher(examples, task == "classify", seed),
                corrections,
                stream,
                held_out,
                seed,
            )
            for seed in range(seeds)
        ]
        row = {name: fmean(each[name] for each in runs) for name in runs[0]}
        row["Least over the teacher"] = min(each["Least over the teacher"] for each in runs)
        rows.append({"Corpus": corpus, "Corrected": "A tenth" if corrections else "None", **row})
    return rows


def _run(
    blank: Learner,
    teacher: StandInTeacher,
    corrections: int,
    stream: list[Example],
    held_out: list[Example],
    seed: int,
) -> dict[str, float]:
    stream, model = (
        random.Random(seed).sample(stream, len(stream)),
        build_learner(blank.spec, blank.state.export()),
    )
    with (
        TemporaryDirectory() as state,
        SteppedLoop(model, LogSettings(), Path(state), seed) as loop,
    ):
        run = Run(loop, teacher, corrections)
        figures = run.warm_up(stream, held_out) | run.route(stream[_REQUESTS:])
        return figures | {"Alarms": sum(loop.guard.raised.values())}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("corpora", nargs="*", default=[*CORPORA])
    parser.add_argument("--encoder", default="small", help="An empty name means none.")
    parser.add_argument("--seeds", type=int, default=3)
    asked = parser.parse_args()
    rows = []
    for corpus in asked.corpora:
        rows += study(corpus, asked.encoder, asked.seeds)
        print_table(
            f"After {_REQUESTS:,} requests with a base, and {_ROUTED:,} by doubt", rows[-2:]
        )
    save("teacher", rows)


if __name__ == "__main__":
    main()
