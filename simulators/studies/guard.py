"""The guard, at its default share and thresholds, against faults and against calm.

`python -m simulators guard` takes about six minutes. `--scenario pos` plays calm runs on a real
corpus instead, and shows what the control group costs its score.
"""

import argparse
import logging
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import cache
from pathlib import Path
from statistics import median
from tempfile import TemporaryDirectory
from typing import Any, NamedTuple

from simulators.studies import real_users
from simulators.support.benchmarking import print_table, save
from simulators.support.scenarios import load_scenario
from simulators.support.stepped_loop import (
    SteppedLoop,
    User,
    generated_reference,
    honest_user,
    inverted_user,
)
from streaming_bls.corpora.generated import generate
from streaming_bls.events.example import Example
from streaming_bls.learners import with_settings
from streaming_bls.learners.base import Learner
from streaming_bls.learners.search.learner import SearchLearner
from streaming_bls.limits import MAX_TOKENS
from streaming_bls.scores import Tally
from streaming_bls.settings.learning import LearnerName, LearningSettings, TaskName
from streaming_bls.settings.log import LogSettings
from streaming_bls.settings.simulation import UserKind, UserSettings
from streaming_bls.simulation.crowd import Crowd, joined
from streaming_bls.simulation.sentence_scores import score_policy
from streaming_bls.simulation.user import SimulatedUser
from streaming_bls.tasks import metric_for

BATCH = 100
SNAPSHOT_EVENTS = 2_000
CALM_EVENTS = 14_000
EVENTS_BEFORE_FAULT = 3_000
MOST_EVENTS_AFTER = 6_000
SEEDS = range(4)
Row = dict[str, Any]


class Calm(NamedTuple):
    task: TaskName
    learner: LearnerName
    kind: UserKind
    habits: UserSettings
    user: str
    shyness: float = 0.0  # About what `O` is given at the start, beyond its due.


class Fault(NamedTuple):
    name: str
    learner: LearnerName
    begin: Callable[[SteppedLoop], User]


CALM = (
    Calm("tag", "marginal", "marks", UserSettings(), "marks"),
    Calm("parse", "marginal", "marks", UserSettings(noise=0.1), "marks, 10% flipped"),
    Calm("chunk", "marginal", "marks", UserSettings(judged=0.3), "marks on 30% of tokens"),
    Calm("tag", "bls", "marks", UserSettings(), "marks"),
    Calm("chunk", "el", "loss", UserSettings(loss_levels=2, noise=0.2), "thumbs, 20% at random"),
    Calm("chunk", "marginal", "removals", UserSettings(), "only removals"),
    Calm(
        "chunk", "marginal", "spans", UserSettings(), "span edits, from a model that finds few", 3
    ),
)


def _raise_learning_rate(loop: SteppedLoop) -> User:
    loop.control.retune(LearningSettings(plain=True, learning_rate=100))
    return honest_user("tag")


FAULTS = (
    Fault("learning rate set to 100", "el", _raise_learning_rate),
    Fault("every mark inverted", "marginal", lambda loop: inverted_user),
)


@contextmanager
def guarded(model: Learner, seed: int, share: float | None = None) -> Iterator[SteppedLoop]:
    settings = LogSettings(control_share=share, guard_rollback=True, guard_pause=True)
    with (
        TemporaryDirectory(prefix="guard-") as state,
        SteppedLoop(model, settings, Path(state), seed) as loop,
    ):
        yield loop


def play(loop: SteppedLoop, stream: Sequence[Example], user: User) -> tuple[float, float]:
    """The progressive score, and the most evidence that either test had."""
    tally, evidence = Tally(metric_for(loop.learner.spec.task)), 0.0
    for start in range(0, len(stream), BATCH):
        examples = stream[start : start + BATCH]
        for decision, example in zip(loop.play(examples, user), examples, strict=True):
            tally.add(example, decision.output)
        evidence = max(evidence, *loop.guard.evidence.values())
        if start % SNAPSHOT_EVENTS == 0:
            loop.parameter_server.snapshot()
    return tally.score, evidence


@cache
def chat(task: TaskName, sentences: int, seed: int) -> list[Example]:
    return generate("chat", task, sentences, seed)


def calm_runs(case: Calm) -> Row:
    model = generated_reference(case.task, LearningSettings(learner=case.learner, bits=14))
    if case.shyness:
        assert isinstance(model, SearchLearner)
        policy = model.policy
        policy.values[policy.flags > 0, model.task.outside] += case.shyness / 10
    alarms, promoted, evidence = 0, 0, 0.0
    for seed in SEEDS:
        user = honest_user(case.task, case.kind, case.habits, seed)
        with guarded(model, seed) as loop:
            _, most = play(loop, chat(case.task, CALM_EVENTS, seed), user)
            alarms += sum(loop.guard.raised.values())
            promoted += loop.guard.trusted_version > 0
            evidence = max(evidence, most)
    return {
        "Task, learner": f"{case.task}, {case.learner}",
        "Feedback": case.user,
        "Runs": len(SEEDS),
        "Alarms": alarms,
        "Most evidence": evidence,
        "Runs that trusted a snapshot": promoted,
    }


def fault_runs(fault: Fault) -> Row:
    model = generated_reference("tag", LearningSettings(learner=fault.learner, bits=14))
    test = generate("chat", "tag", 500, seed=1000)
    delays, alarms, scores = [], set(), []
    for seed in SEEDS:
        stream = chat("tag", EVENTS_BEFORE_FAULT + MOST_EVENTS_AFTER, seed)
        with guarded(model, seed) as loop:
            play(loop, stream[:EVENTS_BEFORE_FAULT], honest_user("tag"))
            before = worst = score_policy(loop.learner, test).score
            user = fault.begin(loop)
            for start in range(EVENTS_BEFORE_FAULT, len(stream), BATCH):
                worst = min(worst, score_policy(loop.learner, test).score)
                loop.play(stream[start : start + BATCH], user)
                if loop.guard.rollbacks:
                    delays.append(start + BATCH - EVENTS_BEFORE_FAULT)
                    break
            alarms |= {kind for kind, count in loop.guard.raised.items() if count}
            scores.append((before, worst, score_policy(loop.learner, test).score))
    return {
        "Fault": f"{fault.name} ({fault.learner})",
        "Caught": f"{len(delays)} of {len(SEEDS)}",
        "Alarm": ", ".join(sorted(alarms)),
        "Events to rollback": f"{min(delays):,} to {max(delays):,}" if delays else "never",
        **dict(
            zip(("Before", "Worst", "After"), map(median, zip(*scores, strict=True)), strict=True)
        ),
    }


def unguarded_run(scenario: str, events: int = 1_000) -> Row:
    """With the learner's safeguards off: users who only remove or, for tags, a vandal's event."""
    begun = real_users.start(scenario, None)
    model = with_settings(begun.model, LearningSettings(safeguards=False))
    spans = model.spec.task == "chunk"
    user, alarm = honest_user(model.spec.task, "removals" if spans else "marks"), None
    with TemporaryDirectory() as state, SteppedLoop(model, LogSettings(), Path(state)) as loop:
        if not spans:
            text, settings = [joined(begun.stream, MAX_TOKENS)], UserSettings(vandal=MAX_TOKENS)
            vandal = Crowd(SimulatedUser("tag", ["marks"], settings, 0), text, settings, 0)
            loop.play(text, lambda it, gold: vandal.judge(it.id, gold, it.output, None, None)[0])
        for start in range(0, events, BATCH // 2):
            loop.play(begun.stream[start : start + BATCH // 2], user)
            if alarm is None and loop.guard.alarms:
                alarm = f"`{loop.guard.alarms[0]}`, after {start + BATCH // 2} events"
                change = begun.change(loop.learner)
        return {
            "Users": "only remove" if spans else "one event of 10,000 wrong corrections",
            "Scenario": scenario,
            "Alarm": alarm or "none",
            "Change in score by then": change if alarm else begun.change(loop.learner),
            "Trusted version": loop.guard.trusted_version,
        }


def real_runs(name: str) -> list[Row]:
    scenario, _ = load_scenario(name)
    assert scenario.learner is not None
    rows = []
    for share, seed in [(0.0, 0), *((None, seed) for seed in SEEDS)]:
        with guarded(scenario.learner, seed, share) as loop:
            user = honest_user(scenario.learner.spec.task)
            score, evidence = play(loop, scenario.stream, user)
            alarms = sum(loop.guard.raised.values())
            row = {"Control share": loop.settings.share, "Seed": seed, "Score": score}
            rows.append(row | {"Alarms": alarms, "Most evidence": evidence})
    return rows


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--scenario")
    scenario = parser.parse_args().scenario
    logging.getLogger("streaming_bls.loop.parameter_server.guard_actions").disabled = True
    if scenario:
        print_table(f"Calm runs of {scenario}", real_runs(scenario))
        return
    print_table("Faults; accuracy is the median", faults := [fault_runs(each) for each in FAULTS])
    print_table("With no safeguards", [*map(unguarded_run, ("ner-shift", "pos"))])
    print_table("Calm runs", calm := [calm_runs(case) for case in CALM])
    save("guard", {"faults": faults, "calm": calm})


if __name__ == "__main__":
    main()
