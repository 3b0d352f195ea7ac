"""Vowpal Wabbit on the standard scenarios: its native `--search` driver and its per-token bandit.

It gets the features that our templates extract, ready-made, and reads them from its binary cache,
so none of its time goes on text.
"""

import re
import statistics
import tempfile
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

from vowpalwabbit import Workspace

from simulators.support.standard import read_scenario
from streaming_bls.events.decision import Input, Output
from streaming_bls.events.example import Example
from streaming_bls.scores import Tally
from streaming_bls.scores.spans import labels_of, spans_of
from streaming_bls.tasks import metric_for

_SHARED = "--quiet -b 22 --search_history_length 2 --search_rollout none --search_rollin learn"
_BANDIT = "--quiet --cb_explore_adf -q fa --ignore_linear f --noconstant -b 22 --epsilon 0 -l 1"
_REFERENCE_PASSES = 5


class NativeSearch:
    """VW's driver with a trained reference and a cached stream, ready to be timed."""

    def __init__(self, scenario: str, folder: Path) -> None:
        spec, reference, stream = read_scenario(scenario)
        task = spec.task
        labels = _label_order(task, [*reference, *stream])
        self._tokens = sum(len(example.input.tokens) for example in stream)
        self._folder = folder
        self._worst_loss = self._tokens * (2 if task == "parse" else 1)  # A wrong head costs it 2.
        self.accuracy = 0.0  # Of the last pass, by tokens: it shows that the peer did the job.
        for name, examples in (("reference", reference), ("stream", stream)):
            text = "".join(_search_example(task, example, labels) for example in examples)
            (folder / name).write_text(text, encoding="utf-8")
        Workspace(
            f"{_SHARED} {_search_arguments(task, len(labels))} -d {folder}/reference -c "
            f"--passes {_REFERENCE_PASSES} --holdout_off -f {folder}/model"
        ).finish()
        self._rate = 0.5 if task == "tag" else 0.25
        self.tokens_per_second(learn=False)  # Writes the cache.

    def tokens_per_second(self, *, learn: bool) -> float:
        """Over one pass, by the CPU time of all its threads; loading the model does not count."""
        mode = f"{_SHARED} -l {self._rate}" if learn else "--quiet -t"
        # With `-d` the constructor would run the pass itself.
        workspace = Workspace(f"{self._folder}/stream -c -i {self._folder}/model {mode}")
        start = time.process_time()
        workspace.run_parser()
        seconds = time.process_time() - start
        self.accuracy = 100 * (1 - workspace.get_sum_loss() / self._worst_loss)
        workspace.finish()
        return self._tokens / seconds


@contextmanager
def native_search(scenario: str) -> Iterator[NativeSearch]:
    with tempfile.TemporaryDirectory() as folder:
        yield NativeSearch(scenario, Path(folder))


def vw_tokens_per_second(scenario: str, runs: int = 3) -> tuple[float, float]:
    """The medians for predicting, and for predicting and learning."""
    with native_search(scenario) as peer:
        rates = [[peer.tokens_per_second(learn=it) for _ in range(runs)] for it in (False, True)]
    return statistics.median(rates[0]), statistics.median(rates[1])


def bandit_score(scenario: str) -> float:
    """The progressive score of a greedy contextual bandit for each token, learning from marks."""
    spec, reference, stream = read_scenario(scenario)
    task = spec.task
    labels = _label_order(task, [*reference, *stream])
    bandit = _TokenBandit(task, labels)
    for example in [*reference] * _REFERENCE_PASSES:
        bandit.play(example, supervised=True)
    tally = Tally(metric_for("chunk" if task == "chunk" else "tag"))
    for example in stream:
        tally.add(example, Output(bandit.play(example, supervised=False)))
    return tally.score


class _TokenBandit:
    def __init__(self, task: str, labels: list[str]) -> None:
        self._task, self._labels = task, labels
        self._workspace = Workspace(_BANDIT)
        self._actions = [f"|a {number}" for number in range(len(labels))]

    def play(self, example: Example, *, supervised: bool) -> list[str]:
        """Label a sentence, then learn each token's mark and, if supervised, its true label."""
        chosen, contexts = [-1, -1], []
        for token in range(len(example.input.tokens)):
            history = f"h={chosen[-1]} hh={chosen[-1]},{chosen[-2]} bias"
            contexts.append(f"shared |f {_features(example.input, token)} {history}")
            chances = self._workspace.predict([contexts[-1], *self._actions])
            chosen.append(max(range(len(chances)), key=chances.__getitem__))
        for context, action, gold in zip(contexts, chosen[2:], example.labels or (), strict=True):
            right = self._labels.index(gold)
            self._learn(context, action, -1 if action == right else 0)
            if supervised and action != right:
                self._learn(context, right, -1)
        shown = [self._labels[action] for action in chosen[2:]]
        return labels_of(spans_of(shown), len(shown)) if self._task == "chunk" else shown

    def _learn(self, context: str, action: int, cost: float) -> None:
        lines = [context, *self._actions]
        lines[action + 1] = f"0:{cost}:1 {lines[action + 1]}"
        self._workspace.learn(lines)


def _label_order(task: str, examples: Sequence[Example]) -> list[str]:
    """For spans VW wants O first, then each type's B and I."""
    labels = {label for example in examples for label in example.labels or ()}
    if task != "chunk":
        return sorted(labels)
    types = sorted({label[2:] for label in labels - {"O"}})
    return ["O", *(f"{prefix}-{name}" for name in types for prefix in "BI")]


def _search_arguments(task: str, labels: int) -> str:
    if task == "parse":
        return (
            "--search 4 --search_task dep_parser --transition_system 2 --one_learner "
            "--num_label 1 --root_label 2 -l 0.25"
        )
    kind, rate = ("sequence", 0.5) if task == "tag" else ("sequencespan", 0.25)
    return f"--search {labels} --search_task {kind} --search_max_bias_ngram_length 2 -l {rate}"


def _search_example(task: str, example: Example, labels: list[str]) -> str:
    given = example.input
    if task != "parse":
        lines = [
            f"{labels.index(label) + 1} |f {_features(given, token)}"
            for token, label in enumerate(example.labels or ())
        ]
        return "\n".join(lines) + "\n\n"
    # VW's parser builds its own templates, and its root is a token at the end.
    root = len(given.tokens) + 1
    lines = [
        f"{head or root},1 |w {_escape(word.lower())} |p {_escape(tag)}"
        for word, tag, head in zip(given.tokens, given.columns[0], example.heads or (), strict=True)
    ]
    return "\n".join([*lines, "0,1 |w <root> |p <root>"]) + "\n\n"


def _features(given: Input, token: int) -> str:
    """Twenty templates over words, and twelve more over a column of tags."""

    def near(values: list[str], offset: int) -> str:
        return values[token + offset] if 0 <= token + offset < len(values) else "<>"

    word = {at: near(given.tokens, at).lower() for at in range(-2, 3)}
    shape = {at: _shape(near(given.tokens, at)) for at in range(-1, 2)}
    found = [given.tokens[token], *word.values(), *shape.values()]
    found += [word[0][-size:] for size in range(1, 5)] + [word[0][:size] for size in range(1, 4)]
    found += [word[-1][-3:], word[1][-3:], f"{word[-1]}+{word[0]}", f"{word[0]}+{word[1]}"]
    for column in given.columns:
        tags = [near(column, at) for at in range(-2, 3)]
        found += ["+".join(tags[at : at + size]) for size in (1, 2, 3) for at in range(6 - size)]
    return " ".join(f"{number}={_escape(value)}" for number, value in enumerate(found))


def _shape(word: str) -> str:
    kinds = (
        "X" if it.isupper() else "x" if it.isalpha() else "0" if it.isdigit() else it for it in word
    )
    return re.sub(r"(.)\1+", r"\1", "".join(kinds))


def _escape(text: str) -> str:
    return text.replace(":", "<colon>").replace("|", "<bar>").replace(" ", "_")
