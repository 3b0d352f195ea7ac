"""A toy French-English system whose stream uses the rarer sense of every noun."""

import random
from pathlib import Path
from typing import NamedTuple

from streaming_bls.settings.grammar import GrammarSettings
from streaming_bls.translation.aligned import read_aligned
from streaming_bls.translation.building import build_system

NOUNS = {
    "avocat": ("lawyer", "avocado"),
    "livre": ("book", "pound"),
    "mémoire": ("report", "memory"),
    "vol": ("theft", "flight"),
    "tour": ("turn", "tower"),
    "poste": ("job", "radio"),
}
ADJECTIVES = {"rouge": "red", "vert": "green", "lourd": "heavy", "neuf": "new"}
VERBS = {"suit": "follows", "cache": "hides", "touche": "touches", "remplace": "replaces"}


class TinySystem(NamedTuple):
    """`reference` and `stream` have lines of `source ||| translation`."""

    grammar: Path
    language_model: Path
    reference: Path
    stream: Path
    aligned: Path


def write_tiny_system(directory, stream_sentences=600):
    chance = random.Random(0)
    directory.mkdir(parents=True, exist_ok=True)

    def write(name, sentences, rare_share, fields):
        rows = (_sentence(chance, rare_share)[:fields] for _ in range(sentences))
        path = directory / name
        path.write_text("".join(" ||| ".join(row) + "\n" for row in rows), encoding="utf-8")
        return path

    aligned = write("aligned.txt", 300, 0.3, 3)
    built = build_system(read_aligned(aligned), GrammarSettings(), directory)
    reference, stream = write("tune.txt", 30, 0.2, 2), write("stream.txt", stream_sentences, 1, 2)
    return TinySystem(built.grammar, built.language_model, reference, stream, aligned)


def _sentence(chance, rare_share):
    source, target, links = [], [], []

    def add(french, english, order):
        links.extend(f"{len(source) + at}-{len(target) + to}" for at, to in enumerate(order))
        source.extend(french)
        target.extend(english)

    for last in (False, True):
        noun, adjective = chance.choice(list(NOUNS)), chance.choice([*ADJECTIVES, None])
        sense = NOUNS[noun][chance.random() < rare_share]
        if adjective:
            add(["le", noun, adjective], ["the", ADJECTIVES[adjective], sense], [0, 2, 1])
        else:
            add(["le", noun], ["the", sense], [0, 1])
        word = "." if last else chance.choice(list(VERBS))
        add([word], [VERBS.get(word, word)], [0])
    return " ".join(source), " ".join(target), " ".join(links)
