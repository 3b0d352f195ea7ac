"""The guard at its defaults: under faults, in calm, under drift, and its measure of the gain.

    python -m simulators guard [--only faults calm drift truthful gain] [--runs 100]

No Ray and no log take part: `GuardedLearner` drives the loop's own `Guard` and `Gain`.
"""

import argparse
import logging
import random
from collections.abc import Iterator, Sequence
from functools import cache
from statistics import mean
from typing import Any, NamedTuple, cast

from simulators.studies import classes
from simulators.support import broken_clients as clients
from simulators.support.benchmarking import print_table, save
from simulators.support.guarded_learner import GuardedLearner, copy_of
from simulators.support.scenarios import load_scenario
from simulators.truthful.draws import Corpus, Draw, draw
from simulators.truthful.play import Player
from streaming_bls import Model
from streaming_bls.errors import EventError
from streaming_bls.events.decision import Decision, Output
from streaming_bls.events.example import Example
from streaming_bls.events.feedback import Feedback
from streaming_bls.judging import Judge
from streaming_bls.learners.base import Learner
from streaming_bls.scores import Tally
from streaming_bls.settings.guard import GuardSettings
from streaming_bls.settings.learning import LearningSettings, TaskName
from streaming_bls.settings.simulation import UserKind, UserSettings
from streaming_bls.simulation.sentence_scores import score_policy
from streaming_bls.simulation.user import SimulatedUser
from streaming_bls.tasks.base import Task
from streaming_bls.weights.random import new_random

SCENARIOS = ("pos", "ner-shift", "np", "parse", "banking77")
BATCH, CHECKED_EVERY, HELD_OUT = 20, 100, 1_000
BEFORE, GRACE, FAULTY, MENDED = 3_000, 300, 1_500, 1_000
CALM_EVENTS = 2_000
BUGS = (
    *(clients.shifted_corrections, clients.shifted_answers, clients.inverted_marks),
    *(clients.random_corrections, clients.random_answers, clients.wrong_unit),
)
CALM_USERS: tuple[tuple[UserKind, UserSettings], ...] = (
    ("corrections", UserSettings()),
    ("marks", UserSettings()),
    ("marks", UserSettings(noise=0.05)),
    ("corrections", UserSettings(miss=0.5)),
    ("marks", UserSettings(judged=0.3)),
    ("loss", UserSettings()),
    ("loss", UserSettings(loss_levels=2, noise=0.1)),
)
# A scenario, its changes, and how many of the users above it is played with.
DRIFTS: dict[str, tuple[str, dict[str, Any], int]] = {
    "tags": ("drift", {}, len(CALM_USERS)),
    "spans": (
        "ner-shift",
        {"reference": ("btc/h",), "stream": ("btc/g", "wikigold", "btc/a")},
        2,
    ),
    "trees": (
        "parse",
        {"reference": ("ewt/test",), "stream": ("ewt/dev", "tweebank/train")}
        | {"stream_sentences": 1_500},
        2,
    ),
}
ON, OFF = GuardSettings(), GuardSettings(guard_hold=False, control_share=0)
Row = dict[str, Any]


class Data(NamedTuple):
    model: Learner
    stream: list[Example]
    held_out: list[Example]


class Run:
    """An application, and the loop that it asks."""

    def __init__(self, loop: GuardedLearner, seed: int = 0) -> None:
        self.loop, self.judge, self.tally = loop, Judge(), Tally(loop.task.metric)
        self._chance, self._random = random.Random(seed), new_random(seed)

    def play(self, examples: Sequence[Example], client: clients.Client) -> None:
        for start in range(0, len(examples), BATCH):
            some, task, events = examples[start : start + BATCH], self.loop.live.task, []
            decisions = [Decision("", 0, each.input, Output()) for each in some]
            self.loop.decide(decisions, self._random)
            for decision, example in zip(decisions, some, strict=True):
                self.tally.add(example, decision.output)
                feedback = client(task, decision, task.answers(example), self._chance)
                try:
                    self.loop.live.check_feedback(decision, feedback)
                except EventError:
                    continue
                events.append((decision, feedback))
            self.loop.learn(self.judge.believed(task, events))

    def watch(self, examples: Sequence[Example], client: clients.Client) -> float:
        """Play, and give the most evidence that the guard ever had."""
        evidence = 0.0
        for start in range(0, len(examples), BATCH):
            self.play(examples[start : start + BATCH], client)
            evidence = max(evidence, *self.loop.guard.status(ON).evidence.values())
        return evidence


@cache
def data(name: str) -> Data:
    if name in classes.CORPORA:
        examples = shuffled(classes.read(name, "train"), 0)
        start, stream = examples[HELD_OUT : 2 * HELD_OUT], examples[2 * HELD_OUT :]
        return Data(classes.trained(start, "none"), stream, examples[:HELD_OUT])
    scenario, _ = load_scenario(name)
    assert scenario.learner is not None
    stream = shuffled(scenario.stream, 0)
    return Data(scenario.learner, stream[HELD_OUT:], stream[:HELD_OUT])


def shuffled(examples: Sequence[Example], seed: int) -> list[Example]:
    return random.Random(seed).sample(examples, len(examples))


def simulated(task: TaskName, kind: UserKind, habits: UserSettings, seed: int) -> clients.Client:
    user = SimulatedUser(task, [kind], habits, seed)

    def client(task: Task, seen: Decision, gold: list[Any], _: random.Random) -> Feedback:
        example = (
            Example(seen.input, gold) if task.labels_words else Example(seen.input, heads=gold)
        )
        return user.judge(seen.id, example, seen.output) or Feedback(seen.id, relations={})

    return client


def fault_runs(name: str) -> Iterator[Row]:
    model, stream, held_out = data(name)
    warm = Run(GuardedLearner(copy_of(model), ON))
    warm.play(stream[:BEFORE], clients.working)
    level = score_policy(warm.loop.served, held_out).score
    for bug in (*BUGS, None):
        if bug is not clients.wrong_unit or model.task.annotation != "classes":
            fault = bug.__name__.replace("_", " ") if bug else "rate times 1,000"
            yield {"Scenario": name, "Fault": fault, "Level": level} | _fault_run(name, warm, bug)


def _fault_run(name: str, warm: Run, bug: clients.Client | None) -> Row:
    model, stream, held_out = data(name)
    faulty, mended = stream[BEFORE:][:FAULTY], stream[BEFORE + FAULTY :][:MENDED]
    run, bare, rate = Run(warm.loop.fork(ON)), Run(warm.loop.fork(OFF)), model.spec.settings
    if bug is None:
        for each in (run, bare):
            each.loop.retune(LearningSettings(learning_rate=1000 * (rate.learning_rate or 1)))
    bare.play(faulty, bug or clients.working)
    scores: list[float] = []
    trusted_score = cache(lambda policy: score_policy(policy, held_out).score)

    def play(examples: list[Example], client: clients.Client, until_held: bool) -> int | None:
        """Gives the events after which it first was held, or was not."""
        found = None
        for start in range(0, len(examples), BATCH):
            run.play(examples[start : start + BATCH], client)
            is_held = run.loop.guard.hold is not None
            found = found or (start + BATCH if is_held == until_held else None)
            if (start + BATCH) % CHECKED_EVERY == 0:
                served = run.loop.served
                scores.append(
                    trusted_score(served) if is_held else score_policy(served, held_out).score
                )
        return found

    held = play(faulty, bug or clients.working, until_held=True)
    was_held = run.loop.guard.hold is not None
    if bug is None:
        run.loop.retune(LearningSettings(learning_rate=rate.learning_rate))
    freed = play(mended, clients.working, until_held=False)
    return {
        "Unguarded": score_policy(bare.loop.served, held_out).score,
        "Held after": held or "never",
        "Alarms": ", ".join(run.loop.guard.raised),
        "Holds": run.loop.holds,
        f"Worst from {GRACE} on": min(scores[GRACE // CHECKED_EVERY - 1 :]),
        "Freed after": (freed or "never") if was_held else "",
        "At the end": scores[-1],
    }


def calm_runs(names: Sequence[str], runs: int) -> Iterator[Row]:
    for name in names:
        model, stream, _ = data(name)
        seeds, held, alarms, evidence = range(names.index(name), runs, len(names)), 0, [], 0.0
        for seed in seeds:
            kind, habits = CALM_USERS[seed // len(names) % len(CALM_USERS)]
            run = Run(GuardedLearner(copy_of(model), ON, seed), seed)
            client = simulated(model.spec.task, kind, habits, seed)
            evidence = max(evidence, run.watch(shuffled(stream, seed)[:CALM_EVENTS], client))
            alarms += [f"{', '.join(it)} in run {seed}" for it in [run.loop.guard.raised] if it]
            held += bool(run.loop.holds)
        yield {"Scenario": name, "Runs": len(seeds), "Held": held} | {
            "Alarms": "; ".join(alarms) or "none",
            "Most evidence": evidence,
        }


def drift_runs() -> Iterator[Row]:
    for title, (name, changes, users) in DRIFTS.items():
        scenario, _ = load_scenario(name, **changes)
        assert scenario.learner is not None
        for kind, habits in CALM_USERS[:users]:
            on, off = (Run(GuardedLearner(copy_of(scenario.learner), it)) for it in (ON, OFF))
            evidence = on.watch(scenario.stream, simulated(scenario.spec.task, kind, habits, 0))
            off.play(scenario.stream, simulated(scenario.spec.task, kind, habits, 0))
            odd = {it: getattr(habits, it) for it in ("noise", "miss", "judged", "loss_levels")}
            said = [f"{it} {n}" for it, n in odd.items() if n != getattr(UserSettings(), it)]
            yield {
                "Drift": title,
                "Users": ", ".join([kind, *said]),
                "Guarded": on.tally.score,
                "Unguarded": off.tally.score,
                "Holds": on.loop.holds,
                "Alarms": ", ".join(on.loop.guard.raised),
                "Most evidence": evidence,
            }


class GuardedPlayer(Player):
    loop: GuardedLearner

    def start(self, habits: Draw) -> Model:
        model = super().start(habits)
        if habits.corpus:  # Otherwise it is the good model that stands for another system.
            self.loop = GuardedLearner(model._learner, ON, habits.seed)
            model._learner = cast(Learner, self.loop)
        return model


def truthful_runs(names: Sequence[str], runs: int) -> Iterator[Row]:
    """A run that is never held is not played again without the guard."""
    corpora = {name: _corpus(name) for name in names if name not in classes.CORPORA}
    players = {name: (GuardedPlayer(it), Player(it)) for name, it in corpora.items()}
    losses: list[float] = []
    for seed in range(runs):
        guarded, bare = players[(habits := draw(seed, corpora)).corpus]
        with_guard = guarded.play(habits)[-1]
        if guarded.loop.holds:
            losses.append(bare.play(habits)[-1] - with_guard)
            print(f"Held, by {guarded.loop.guard.raised}, for {losses[-1]:.2f} points: {habits}")
    yield {"Draws": runs, "Held": len(losses), "Most lost to a hold": max(losses, default=0.0)}


def _corpus(name: str) -> Corpus:
    model, stream, held_out = data(name)
    field = "labels" if model.task.labels_words else "heads"
    records = [
        {"tokens": it.input.tokens, field: model.task.answers(it)}
        | ({"columns": it.input.columns} if it.input.columns else {})
        for it in (*held_out[:300], *stream[: 1_000 + CALM_EVENTS])
    ]
    return Corpus(model.spec.task, records[300:1_300], records[1_300:], records[:300], None)


def gain_runs(names: Sequence[str], runs: int) -> Iterator[Row]:
    """The truth is the held-out gain: over the answers that the figure covers, and at the end."""
    for name in names:
        model, stream, held_out = data(name)
        first = score_policy(model, held_out).score
        found: dict[int, list[tuple[bool, bool, float]]] = {300: [], 1_200: []}
        for seed in range(runs):
            run, examples = (
                Run(GuardedLearner(copy_of(model), ON, seed), seed),
                shuffled(stream, seed),
            )
            truths = []  # In the middle of each hundred events.
            for end in range(CHECKED_EVERY, max(found) + 1, CHECKED_EVERY):
                run.play(examples[end - 100 : end - 60], clients.working)
                truths.append(score_policy(run.loop.served, held_out).score - first)
                run.play(examples[end - 60 : end], clients.working)
                if end in found and (status := run.loop.gain.status):
                    said = status.scores[model.task.metric.name]
                    lately = mean(truths[-status.answers // CHECKED_EVERY :])
                    now = score_policy(run.loop.served, held_out).score - first
                    holds = [said.low <= truth <= said.high for truth in (lately, now)]
                    found[end].append((holds[0], holds[1], said.high - said.low))
        for events, results in found.items():
            of_lately, of_now, widths = zip(*results, strict=True)
            yield {"Scenario": name, "Events": events, "Runs": len(results)} | {
                "Holds the gain over its answers": sum(of_lately),
                "Holds the gain at the end": sum(of_now),
                "Width": mean(widths),
            }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parts = ["faults", "calm", "drift", "truthful", "gain"]
    parser.add_argument("--only", nargs="+", choices=parts, default=parts)
    parser.add_argument("--scenarios", nargs="+", default=SCENARIOS)
    parser.add_argument(
        "--runs", type=int, default=100, help="calm ones, and half as many for gain"
    )
    options = parser.parse_args()
    logging.getLogger("streaming_bls.loop").setLevel(logging.CRITICAL)
    names = options.scenarios
    tables = {
        "faults": (row for name in names for row in fault_runs(name)),
        "calm": calm_runs(names, options.runs),
        "drift": drift_runs(),
        "truthful": truthful_runs(names, options.runs),
        "gain": gain_runs(names, options.runs // 2 // len(names)),
    }
    for part in options.only:
        print_table(part.capitalize(), rows := [*tables[part]])
        save(f"guard-{part}", rows)


if __name__ == "__main__":
    main()
