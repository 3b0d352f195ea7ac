"""What a single event, true or false, does to a model's score on held-out sentences."""

import random
from collections.abc import Iterator
from typing import Any

from streaming_bls import Model

from .draws import Draw
from .play import Player
from .user import Event, User

_SENTENCES = (1, 1, 1, 20, 200)  # In the event's text.


def single_events(player: Player, start: Draw, trials: int) -> Iterator[tuple[bool, float, bool]]:
    """For each trial: whether it was true, the change in score, and whether the tokens that it
    corrected are then right. The model has first learned from up to 300 true events."""
    held_out = player.texts("held_out", start)
    for trial in range(trials):
        chance, model = random.Random(trial), player.start(start)
        user = User(player.task, start)
        for request, gold in player.texts("stream", start)[: chance.choice((0, 0, 3, 30, 300))]:
            answer = model.predict(request)
            model.learn_many((answer, it) for it in user.events(gold, player.read(answer)))
        texts = player.texts("stream", start._replace(sentences=chance.choice(_SENTENCES)))
        request, gold = chance.choice(texts[len(texts) // 2 :])
        before, answer, is_true = player.score(model, held_out), model.predict(request), trial % 2
        events = user.events(gold, player.read(answer)) if is_true else [_lie(model, gold, chance)]
        model.learn_many((answer, it) for it in events)
        answers = player.read(answer), player.read(model.predict(request, learn=False))
        holds = all(right in (old, new) for right, old, new in zip(gold, *answers, strict=True))
        yield bool(is_true), player.score(model, held_out) - before, holds


def _lie(model: Model, gold: list[Any], chance: random.Random) -> Event:
    """Random corrections of one token, of three or of all."""
    size = min(chance.choice((1, 3, len(gold))), len(gold))
    labels = [label for label in model.labels if not label.startswith("I-")]
    return {
        "corrections": {
            at: (at or 2 * (len(gold) > 1)) if model.task == "parse" else chance.choice(labels)
            for at in chance.sample(range(len(gold)), size)
        }
    }
