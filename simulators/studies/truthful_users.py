"""Whether true feedback ever makes a model worse, over users drawn at random."""

import argparse
import shlex
import statistics
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import Any

from simulators.support.benchmarking import print_table, save
from simulators.support.truthful_corpora import TUNED, UNSEEN, read
from simulators.truthful.draws import Corpus, Draw, draw
from simulators.truthful.one_event import single_events
from simulators.truthful.play import Player
from simulators.truthful.worker import Curves, play_all, play_under
from streaming_bls import Model
from streaming_bls.learners.marginal.knowledge import Safeguards
from streaming_bls.learners.marginal.learner import Marginal
from streaming_bls.weights.table import new_table

Table = list[dict[str, Any]]
Corpora = Mapping[str, Corpus]
_FIRST_SEED = 10_000  # The defaults were chosen on lower ones.
_STARTS = ("blank", "weak", "good", "base")
MECHANISMS = (*Safeguards._fields, "discovery", "cold_start")


class PlayerWithout(Player):
    def __init__(self, corpus: Corpus, mechanism: str) -> None:
        super().__init__(corpus)
        self._mechanism = mechanism

    def start(self, habits: Draw) -> Model:
        model = super().start(habits)
        learner = model._learner
        assert isinstance(learner, Marginal)
        if self._mechanism == "discovery":
            learner.trials = new_table(0, 0, 0)
        elif self._mechanism == "cold_start":
            learner.cold[0] = 0
        else:
            learner.safeguards = learner.safeguards._replace(**{self._mechanism: False})
        return model


def summary(curves: Curves) -> dict[str, Any]:
    ends = [curve[-1] - curve[0] for curve in curves.values()]
    dips = [min(curve) - curve[0] for curve in curves.values()]
    return {
        "Mean change": statistics.mean(ends),
        "With losses as zero": statistics.mean(max(end, 0) for end in ends),
        "Worst end": min(ends),
        "Ends under -2": sum(end < -2 for end in ends),
        "Worst on the way": min(dips),
        "Dips under -4": sum(dip < -4 for dip in dips),
    }


def played(corpora: Corpora, draws: Sequence[Draw], options: argparse.Namespace) -> Table:
    """The change in the held-out score"""
    python = shlex.split(options.python)
    curves = play_under(python, corpora, draws) if python else play_all(corpora, draws)
    save(f"truthful_curves{'_other' * bool(python)}", [*curves.items()])
    for each, curve in curves.items():
        if curve[-1] < curve[0] - 2 or min(curve) < curve[0] - 4:
            print(each, [round(score, 1) for score in curve])
    return [summary(curves)]


def ablation(corpora: Corpora, draws: Sequence[Draw], options: argparse.Namespace) -> Table:
    """With each mechanism taken out"""
    return [{"Without": "nothing"} | summary(play_all(corpora, draws))] + [
        {"Without": name}
        | summary(play_all(corpora, draws, partial(PlayerWithout, mechanism=name)))
        for name in MECHANISMS
    ]


def one_event(corpora: Corpora, draws: Sequence[Draw], options: argparse.Namespace) -> Table:
    """One event, at any age"""
    table = []
    for start in _STARTS:
        trials = [
            trial
            for name, corpus in corpora.items()
            for trial in single_events(Player(corpus), Draw(name, start), options.trials)
        ]
        row: dict[str, Any] = {"Start": start, "Trials": len(trials)}
        for kind, title in ((True, "true"), (False, "false")):
            changes = [change for is_true, change, _ in trials if is_true == kind]
            row |= {
                f"Worst {title}": min(changes),
                f"{title} under -1": sum(it < -1 for it in changes),
            }
        row["True holds, %"] = 100 * statistics.mean(holds for true, _, holds in trials if true)
        table.append(row)
    return table


def twins(corpora: Corpora, draws: Sequence[Draw], options: argparse.Namespace) -> Table:
    """The same knowledge, sent in two ways"""
    plain = [Draw(name, start, delay=32, seed=1) for name in corpora for start in _STARTS[:3]]
    named = [each for each in draws if each.reviewers and not each.encoded][: len(plain)]
    pairs = {
        "Confirmed `shown`, against corrections": [(it._replace(kind="shown"), it) for it in plain],
        "Named reviewers, against unnamed": [(it, it._replace(reviewers=0)) for it in named],
    }
    table = []
    for title, found in pairs.items():
        curves = play_all(corpora, [each for pair in found for each in pair])
        gaps = [curves[one][-1] - curves[other][-1] for one, other in found]
        table.append(
            {"": title, "Pairs": len(gaps), "Mean": statistics.mean(gaps), "Worst": min(gaps)}
        )
    return table


TABLES: dict[str, Callable[[Corpora, Sequence[Draw], argparse.Namespace], Table]] = {
    each.__name__: each for each in (played, ablation, one_event, twins)
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("tables", nargs="*", default=["played"], help=", ".join(TABLES))
    parser.add_argument("--draws", type=int, default=300)
    parser.add_argument("--trials", type=int, default=10, help="of one event, for each start")
    parser.add_argument("--tuned", action="store_true", help="the corpora of the defaults")
    parser.add_argument("--no-encoder", action="store_true", help="leave out the draws with one")
    parser.add_argument("--python", default="", help="play under this one, with another release")
    options = parser.parse_args()
    corpora = {name: read(it) for name, it in (TUNED if options.tuned else UNSEEN).items()}
    draws = [draw(_FIRST_SEED + at, corpora) for at in range(options.draws)]
    draws = [each for each in draws if not (each.encoded and options.no_encoder)]
    for name in options.tables:
        table = TABLES[name](corpora, draws, options)
        print_table(f"{TABLES[name].__doc__}, of {len(draws)} draws", table)
        save(f"truthful_{name}", table)


if __name__ == "__main__":
    main()
