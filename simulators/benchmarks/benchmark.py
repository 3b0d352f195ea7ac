"""Tokens per CPU-second on one core, beside Vowpal Wabbit's native driver in the same run.

Ours is a first pass over raw tokens in batches, through the calls that the loop's actors make. The
simulated user's own time is left out. The limit is a loop that only sums the same weight rows.
"""

import argparse
import statistics
import time
from collections import defaultdict
from collections.abc import Sequence

import numpy as np
from msgspec.structs import replace
from numpy.typing import NDArray

from simulators.support.benchmarking import print_table, save
from simulators.support.encoder_speed import encoder_ratios
from simulators.support.learning import learn
from simulators.support.peers import native_search
from simulators.support.standard import read_scenario, reference_policy
from streaming_bls.compiled import kernel
from streaming_bls.events.decision import Decision
from streaming_bls.events.example import Example
from streaming_bls.learners import build_learner
from streaming_bls.learners.base import Learner
from streaming_bls.learners.search.learner import SearchLearner
from streaming_bls.model import Model
from streaming_bls.policies.rollout import best_derivations, first_step
from streaming_bls.policies.search import Search, begin, find_rows
from streaming_bls.scores import Tally
from streaming_bls.settings.learning import LearningSettings
from streaming_bls.settings.simulation import UserSettings
from streaming_bls.settings.training import TrainingSettings
from streaming_bls.simulation.local import simulate
from streaming_bls.simulation.user import SimulatedUser
from streaming_bls.tasks import metric_for
from streaming_bls.text.detokenising import detokenise
from streaming_bls.training import new_spec, train
from streaming_bls.weights.random import new_random
from streaming_bls.weights.rows import add_rows, prefetch_rows

BATCH = 64
Batches = list[Sequence[Example]]


def predict_seconds(learner: Learner, batches: Batches) -> float:
    inputs = [[example.input for example in batch] for batch in batches]
    start = time.process_time()
    for batch in inputs:
        learner.exploit(batch)
    return time.process_time() - start


def learn_seconds(learner: Learner, batches: Batches) -> tuple[float, float]:
    """The time to predict and learn, and the share of tokens right, as the peer counts its own."""
    task, random, seconds = learner.spec.task, new_random(0), 0.0
    user, tally = (
        SimulatedUser(task, ["marks"], UserSettings(), 0),
        Tally(metric_for("parse" if task == "parse" else "tag")),
    )
    for batch in batches:
        inputs = [example.input for example in batch]
        start = time.process_time()
        outputs = learner.explore(inputs, random)
        seconds += time.process_time() - start
        events = []
        for example, (output, _) in zip(batch, outputs, strict=True):
            tally.add(example, output)
            if feedback := user.judge("0", example, output):
                events.append((Decision("0", 0, example.input, output), feedback))
        start = time.process_time()
        learn(learner, events)
        seconds += time.process_time() - start
    return seconds, tally.score


def model_seconds(learner: Learner, batches: Batches, *, learns: bool) -> float:
    """Through `predict_many` and `learn_many`, from Python's objects to Python's objects."""
    model, seconds = Model(learner), 0.0
    user = SimulatedUser(learner.spec.task, ["marks"], UserSettings(), 0)
    for batch in batches:
        requests = [{"tokens": it.input.tokens, "columns": it.input.columns} for it in batch]
        start = time.process_time()
        predictions = model.predict_many(requests, learn=learns)
        seconds += time.process_time() - start
        if learns:
            judged = [
                (it, user.judge(it.id, gold, it))
                for gold, it in zip(batch, predictions, strict=True)
            ]
            events = [(it, {"wrong": feedback.wrong}) for it, feedback in judged if feedback]
            start = time.process_time()
            model.learn_many(events)
            seconds += time.process_time() - start
    return seconds


def raw_text_rates(scenario: str, rounds: int) -> tuple[float, float]:
    """Tokens a second through `predict_many`, from a text for each sentence and from its tokens."""
    spec, reference, stream = read_scenario(scenario)
    task = spec.task
    if task != "parse":  # A parser tags for itself, and nothing else gives a text its columns.
        reference = [replace(it, input=replace(it.input, columns=[])) for it in reference]
    settings = TrainingSettings(task=task)
    model = Model(train(new_spec(settings, LearningSettings()), settings, reference))
    texts = [
        it.written.text if it.written else detokenise(it.input.tokens, set())[0] for it in stream
    ]
    ready = [answer.tokens or [] for answer in model.predict_many(texts)]

    def rate(requests: Sequence[str | list[str]]) -> float:
        start = time.process_time()
        for first in range(0, len(requests), BATCH):
            model.predict_many(requests[first : first + BATCH])
        return sum(map(len, ready)) / (time.process_time() - start)

    of_texts, of_tokens = zip(*[(rate(texts), rate(ready)) for _ in range(rounds)], strict=True)
    return statistics.median(of_texts), statistics.median(of_tokens)


def fresh(reference: Learner) -> Learner:
    return build_learner(reference.spec, reference.state.export())


def rows_read(learner: SearchLearner, stream: Sequence[Example]) -> NDArray[np.uint32]:
    """The weight rows of every state that predicting the stream passes through."""
    search = learner.search([example.input for example in stream])
    actions = best_derivations(search, learner.policy.values, 1.0).actions
    rows = np.empty((len(actions), len(search.rows)), np.uint32)
    _collect_rows(search, actions, rows)
    return rows


@kernel
def _collect_rows(search: Search, actions: NDArray[np.int32], rows: NDArray[np.uint32]) -> None:
    for sentence in range(len(search.words.starts) - 1):
        first = first_step(search, sentence)
        for step in range(begin(search, sentence)):
            find_rows(search, step)
            for template, row in enumerate(search.rows):
                rows[first + step, template] = row
            search.system.apply(search.states, step, actions[first + step], step + 1)


@kernel
def sum_rows(values: NDArray[np.float32], rows: NDArray[np.uint32]) -> NDArray[np.float32]:
    sums = np.zeros(values.shape[1], np.float32)
    for step in range(len(rows)):
        prefetch_rows(values, rows[min(step + 1, len(rows) - 1)])
        add_rows(values, rows[step], sums, sums)
    return sums


def measure(scenario: str, rounds: int) -> dict[str, float]:
    """Medians over rounds in which we and the peer take turns, after one to warm up."""
    stream = read_scenario(scenario).stream
    tokens = sum(len(example.input.tokens) for example in stream)
    batches: Batches = [stream[start : start + BATCH] for start in range(0, len(stream), BATCH)]
    references = {name: reference_policy(scenario, learner=name) for name in ("marginal", "bls")}
    frozen = references["marginal"]
    assert isinstance(frozen, SearchLearner)
    rows, found = rows_read(frozen, stream), defaultdict(list)
    with native_search(scenario) as peer:
        for _ in range(1 + rounds):
            found["predict"].append(tokens / predict_seconds(frozen, batches))
            found["peer predict"].append(peer.tokens_per_second(learn=False))
            for name, reference in references.items():
                seconds, score = learn_seconds(fresh(reference), batches)
                found[name].append(tokens / seconds)
                found[f"{name} score"].append(score)
            found["predict_many"].append(tokens / model_seconds(frozen, batches, learns=False))
            found["learn_many"].append(tokens / model_seconds(fresh(frozen), batches, learns=True))
            report = simulate(fresh(frozen), stream, score_reference=False)
            found["simulate"].append(tokens / report.cpu_seconds)
            found["peer learn"].append(peer.tokens_per_second(learn=True))
            found["peer score"].append(peer.accuracy)
            start = time.process_time()
            sum_rows(frozen.policy.values, rows)
            found["limit"].append(tokens / (time.process_time() - start))
    rates = dict(zip(("raw text", "ready tokens"), raw_text_rates(scenario, rounds), strict=True))
    return rates | {name: statistics.median(values[1:]) for name, values in found.items()}


def _ratio(ours: float, theirs: float) -> str:
    return f"{ours / 1e3:,.0f} / {theirs / 1e3:,.0f} = {ours / theirs:.2f}"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("scenarios", nargs="*", default=["pos", "np", "parse"])
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--encoder", action="store_true", help="the encoders' ratios instead")
    options = parser.parse_args()
    if options.encoder:
        print_table("Words per CPU-second", table := encoder_ratios(options.rounds))
        save("benchmark_encoder", table)
        return
    results = {scenario: measure(scenario, options.rounds) for scenario in options.scenarios}
    comparisons = {
        "predict": ("predict", "peer predict"),
        "predict and learn, marginal": ("marginal", "peer learn"),
        "predict and learn, bls": ("bls", "peer learn"),
        "simulate, one in flight": ("simulate", "peer learn"),
        "predict_many, against predict": ("predict_many", "predict"),
        "and learn_many, against marginal": ("learn_many", "marginal"),
        "predict_many on raw text, against ready tokens": ("raw text", "ready tokens"),
        "predict, against the limit": ("predict", "limit"),
    }
    table = [
        {"": title} | {scenario: _ratio(it[ours], it[theirs]) for scenario, it in results.items()}
        for title, (ours, theirs) in comparisons.items()
    ]
    table += [
        {"": f"tokens right, {name}"}
        | {key: f"{it[f'{name} score']:.2f}" for key, it in results.items()}
        for name in ("marginal", "bls", "peer")
    ]
    print_table("Thousand tokens per CPU-second: ours / the peer's", table)
    save("benchmark", results)


if __name__ == "__main__":
    main()
