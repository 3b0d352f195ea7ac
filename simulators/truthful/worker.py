"""Playing many draws, in this process or in one that runs another release."""

import pickle
import subprocess
import sys
from collections.abc import Callable, Mapping, Sequence
from itertools import groupby
from pathlib import Path

from .draws import Corpus, Draw
from .play import Player

Curves = dict[Draw, list[float]]


def play_all(
    corpora: Mapping[str, Corpus],
    draws: Sequence[Draw],
    new_player: Callable[[Corpus], Player] = Player,
) -> Curves:
    """Draws that share a start follow each other, so that its encoder's vectors are kept."""
    curves: Curves = {}
    for name, some in groupby(sorted(draws), lambda each: each.corpus):
        player = new_player(corpora[name])
        curves |= {each: player.play(each) for each in some}
    return curves


def play_under(
    python: Sequence[str], corpora: Mapping[str, Corpus], draws: Sequence[Draw]
) -> Curves:
    """`python` starts an interpreter that has another `streaming_bls`."""
    job = {name: tuple(it) for name, it in corpora.items()}, [*map(tuple, draws)]
    folder = str(Path(__file__).parents[1])
    code = f"import sys; sys.path.append({folder!r}); from truthful.worker import work; work()"
    played = subprocess.check_output([*python, "-c", code], input=pickle.dumps(job))
    return dict(zip(draws, pickle.loads(played), strict=True))


def work() -> None:
    corpora, habits = pickle.load(sys.stdin.buffer)
    draws = [Draw(*each) for each in habits]
    curves = play_all({name: Corpus(*it) for name, it in corpora.items()}, draws)
    pickle.dump([curves[each] for each in draws], sys.stdout.buffer)
