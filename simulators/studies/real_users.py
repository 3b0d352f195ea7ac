"""What partial, mistaken and hostile users do to `marginal`, with its safeguards on and off.

Each trial starts from a model that was trained on a third of a shuffled stream, and is
scored on the last fifth, which it never learns from.
"""

import argparse
import random
import statistics
from collections.abc import Callable, Sequence
from functools import cache
from itertools import chain
from typing import Any, NamedTuple

from msgspec.structs import replace

from simulators.benchmarks.benchmark import Batches, predict_seconds
from simulators.support.benchmarking import print_table, save
from simulators.support.learning import learn
from simulators.support.standard import read_scenario, with_encoder
from streaming_bls.editing import with_labels, with_rules
from streaming_bls.encoders.encoder import Encoder
from streaming_bls.events.decision import Decision
from streaming_bls.events.example import Example
from streaming_bls.events.feedback import Feedback
from streaming_bls.events.spans import SpanEdit
from streaming_bls.learners import with_settings
from streaming_bls.learners.base import Learner
from streaming_bls.learners.reference import train_reference
from streaming_bls.scores import Tally
from streaming_bls.scores.spans import labels_of, spans_of
from streaming_bls.settings.learning import LearningSettings
from streaming_bls.settings.simulation import SimulationSettings
from streaming_bls.simulation.crowd import joined, staged
from streaming_bls.simulation.local import simulate
from streaming_bls.simulation.sentence_scores import score_policy
from streaming_bls.spec import Spec
from streaming_bls.tasks import metric_for
from streaming_bls.training import labels_in
from streaming_bls.weights.state import constant_tensors

Figures = dict[str, float]
_SENTENCES = 4_000


class Start(NamedTuple):
    """A trained model, the sentences that it learned from, more to stream, and more to score."""

    model: Learner
    learned: list[Example]
    stream: list[Example]
    held_out: list[Example]

    def fresh(self) -> Learner:
        return with_settings(self.model, LearningSettings())

    def after(self, stream: Sequence[Example] | None = None, **users: Any) -> Learner:
        learner, settings = self.fresh(), SimulationSettings(**users)
        stream = staged([*(stream or self.stream)], learner.spec.task, settings)
        simulate(learner, stream, settings, score_reference=False)
        return learner

    def change(self, learner: Learner) -> float:
        return (
            score_policy(learner, self.held_out).score
            - score_policy(self.model, self.held_out).score
        )


@cache
def start(scenario: str, encoder: str | None) -> Start:
    stream = [*read_scenario(scenario).stream]
    random.Random(0).shuffle(stream)
    third, fifth = len(stream) // 3, len(stream) // 5
    model = _trained(*with_encoder(scenario, encoder), stream[:third], labels_in(stream))
    return Start(model, stream[:third], stream[third:-fifth][:_SENTENCES], stream[-fifth:])


def removals(begun: Start) -> Figures:
    return {
        "remove only: change": begun.change(begun.after(feedback="removals")),
        "with `reviewed`: change": begun.change(begun.after(feedback="removals", reviewed="spans")),
        "removes one in two: change": begun.change(begun.after(feedback="removals", miss=0.5)),
        "adds one miss in five: change": begun.change(begun.after(feedback="spans", miss=0.8)),
        "adds and removes: change": begun.change(begun.after(feedback="spans")),
        "an event a click: change": begun.change(begun.after(feedback="spans", clicks=True)),
        "adds only: change": begun.change(begun.after(feedback="additions")),
    }


def vandal(begun: Start) -> Figures:
    figures = {}
    for size in (40, 400, 10_000):
        learner, users = begun.fresh(), SimulationSettings(vandal=size)
        simulate(learner, [joined(begun.stream, size)], users, score_reference=False)
        figures[f"{size:,} wrong corrections: change"] = begun.change(learner)
    return figures


def slips(begun: Start) -> Figures:
    learner = begun.fresh()
    for example in [each for each in begun.stream if "the" in each.input.tokens][:5]:
        _learn(learner, example, corrections={example.input.tokens.index("the"): "VB"})
    outputs = learner.exploit([each.input for each in begun.held_out])
    right = [
        gold == label
        for example, output in zip(begun.held_out, outputs, strict=True)
        for word, gold, label in zip(
            example.input.tokens, example.labels or (), output.labels or (), strict=True
        )
        if word == "the"
    ]
    return {'"the" right after five slips': 100 * statistics.mean(right)}


def asking_again(begun: Start) -> Figures:
    learner, sentences, mentions = begun.fresh(), [], []
    for example in begun.stream[:600]:
        if fixes := _fixes(learner, example):
            _learn(learner, example, corrections=fixes)
            sentences.append(not _fixes(learner, example))
    for at in range(600, 1200, 30):
        some = begun.stream[at : at + 30]
        document = joined(some, sum(len(each.input.tokens) for each in some))
        fixes = _fixes(learner, document)
        _learn(learner, document, corrections=fixes)
        again = _fixes(learner, document)
        mentions += [position not in again for position in fixes]
    return {
        "a corrected sentence is right": 100 * statistics.mean(sentences),
        "a token corrected in a document is right": 100 * statistics.mean(mentions),
    }


def names(begun: Start) -> Figures:
    """A name counts if no word of it was in what the model had learned from."""
    seen = {word.lower() for each in begun.learned for word in each.input.tokens}
    places: dict[tuple[str, ...], dict[tuple[str, ...], tuple[Example, int, int]]] = {}
    for example in chain(begun.stream, begun.held_out):
        tokens = example.input.tokens
        for kind, first, end in spans_of(example.labels or []):
            if seen.isdisjoint(map(str.lower, tokens[first:end])):
                found = places.setdefault((kind, *tokens[first:end]), {})
                found[(*tokens[max(first - 3, 0) : end + 3],)] = example, first, end
    learner, right = begun.fresh(), []
    for (example, first, end), (other, start, stop), *_ in (
        each.values() for each in places.values() if len(each) > 1
    ):
        if (fixes := _fixes(learner, example)).keys() & range(first, end):
            _learn(learner, example, corrections=fixes)
            right.append(not _fixes(learner, other).keys() & range(start, stop))
    return {"a corrected name is right elsewhere": 100 * statistics.mean(right)}


def new_type(begun: Start) -> Figures:
    """The model is trained again without its third commonest type, which is then added."""
    kinds = [kind for each in begun.learned for kind, _, _ in spans_of(each.labels or [])]
    new = sorted({*kinds}, key=kinds.count)[-3]

    def without(labels: list[str]) -> list[str]:
        return labels_of([span for span in spans_of(labels) if span[0] != new], len(labels))

    def old_types(learner: Learner) -> float:
        tally = Tally(metric_for("chunk"))
        outputs = learner.exploit([each.input for each in begun.held_out])
        for example, output in zip(begun.held_out, outputs, strict=True):
            output.labels = without(output.labels or [])
            tally.add(replace(example, labels=without(example.labels or [])), output)
        return tally.score

    learned = [replace(each, labels=without(each.labels or [])) for each in begun.learned]
    learner = _trained(replace(begun.model.spec, labels=()), begun.model.encoder, learned, set())
    before, learner = old_types(learner), with_labels(learner, [new])
    added = [
        (it, span) for it in begun.stream for span in spans_of(it.labels or []) if span[0] == new
    ]
    for example, (_, first, end) in added[:10]:
        span = SpanEdit(token_start=first, token_end=end, label=new)
        _learn(learner, example, add=[span], complete=False)
    return {"ten spans of a new type: change in the old": old_types(learner) - before}


def reviewers(begun: Start) -> Figures:
    """The run without the false reviewers has a fifth of its events dropped instead."""
    honest = begun.after(feedback="corrections", reviewers=10, drop=0.2)
    mixed = begun.after(feedback="corrections", reviewers=10, false_reviewers=2)
    return {
        "two false reviewers in ten: change": begun.change(mixed),
        "without their events: change": begun.change(honest),
    }


def tenants(begun: Start) -> Figures:
    users = SimulationSettings(feedback="corrections", tenants=2)
    stream = staged(begun.stream, begun.model.spec.task, users)
    shared = simulate(begun.fresh(), stream, users, score_reference=False)
    figures = {}
    for tenant in range(2):
        alone = [replace(it, input=replace(it.input, tenant=None)) for it in stream[tenant::2]]
        own = simulate(begun.fresh(), alone, users, score_reference=False).score
        figures[f"tenant {tenant}, against its own loop"] = (
            shared.score_of(shared.counts[tenant::2]) - own
        )
    return figures


def rules(begun: Start) -> Figures:
    """Phrases of two of the stream's words, so that most tokens begin one and few complete it."""
    stream, draw = begun.stream, random.Random(0)
    words = sorted({word for each in stream for word in each.input.tokens if word.isalpha()})
    phrases = (" ".join(draw.sample(words, 2)) for _ in range(100_000))
    ruled = with_rules(begun.model, dict.fromkeys(phrases, begun.model.spec.labels[1]))
    batches: Batches = [stream[at : at + 64] for at in range(0, len(stream), 64)]
    rounds = [[predict_seconds(it, batches) for it in (begun.model, ruled)] for _ in range(7)]
    plain, slower = map(min, zip(*rounds, strict=True))
    return {"speed with 100,000 rules, %": 100 * plain / slower}


def _trained(
    spec: Spec, encoder: Encoder | None, examples: list[Example], labels: set[str]
) -> Learner:
    return train_reference(
        spec, examples, labels, constant_tensors(encoder.files if encoder else {})
    )


def _fixes(learner: Learner, example: Example) -> dict[int, Any]:
    pairs = zip(example.labels or (), learner.exploit([example.input])[0].labels or (), strict=True)
    return {at: gold for at, (gold, shown) in enumerate(pairs) if gold != shown}


def _learn(learner: Learner, example: Example, **fields: Any) -> None:
    decision = Decision("0", 0, example.input, learner.exploit([example.input])[0])
    learner.check_feedback(decision, feedback := Feedback("0", **fields))
    learn(learner, [(decision, feedback)])


TRIALS: dict[str, Sequence[Callable[[Start], Figures]]] = {
    "ner": (removals,),
    "ner-shift": (removals, vandal, asking_again, names, new_type, reviewers, tenants, rules),
    "pos": (vandal, slips, asking_again, reviewers, tenants, rules),
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("scenarios", nargs="*", default=TRIALS)
    parser.add_argument("--only", nargs="+", help="trials, by the names of their functions")
    parser.add_argument("--encoders", nargs="+", default=["none", "small"])
    parser.add_argument("--unguarded", action="store_true", help="add a column with no safeguards")
    options = parser.parse_args()
    for scenario in options.scenarios:
        starts = {it: start(scenario, None if it == "none" else it) for it in options.encoders}
        if options.unguarded:
            plain = start(scenario, None)
            off = with_settings(plain.model, LearningSettings(safeguards=False))
            starts["none, no safeguards"] = plain._replace(model=off)
        trials = [it for it in TRIALS[scenario] if not options.only or it.__name__ in options.only]
        columns = {
            name: {"at the start": score_policy(begun.model, begun.held_out).score}
            | {row: figure for trial in trials for row, figure in trial(begun).items()}
            for name, begun in starts.items()
        }
        rows = next(iter(columns.values()))
        table = [{"Encoder": row} | {name: it[row] for name, it in columns.items()} for row in rows]
        print_table(scenario, table)
        save(f"real_users_{scenario}", table)


if __name__ == "__main__":
    main()
