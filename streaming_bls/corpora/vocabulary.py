"""The words of the generated corpus's two domains.

Each open class is a few English words and then a long tail of invented ones. The domains share
little, and disagree: many nouns of `news` are verbs in `chat`, and so are their endings.
"""

import random
from functools import cache
from itertools import accumulate
from typing import Literal

Domain = Literal["news", "chat"]

_ENGLISH = {
    "news": {
        "NOUN": "market report company bank share price plan deal government order book board "
        "minister court budget profit text call rate film record vote contract economy post",
        "VERB": "announced reported raised approved rejected signed expects holds bought sold "
        "opened reviewed said cut won drinks runs likes needs saw",
        "ADJ": "new annual federal strong large public foreign financial early major chief net",
        "ADV": "sharply also recently still nearly again quickly",
        "PROPN": "London Paris Smith Tokyo Acme Europe Garcia Berlin Chen Monday Okafor",
        "PRON": "it he they she",
        "DET": "the a this its their",
        "ADP": "of in for on with from at",
        "AUX": "has will had would",
        "NUM": "two 10 three 1,200 45 2.5",
        "INTJ": "However",
        "PUNCT": ".",
    },
    "chat": {
        "NOUN": "pizza dog phone movie coffee game party song cat weekend drinks runs likes "
        "friend pic mom net chief bus homework cut",
        "VERB": "love text call book order share post want need watch plan film got miss rate "
        "record hate grab like",
        "ADJ": "cool cute sick lit awesome fire bad good new crazy funny chill",
        "ADV": "so just totally rn kinda never def really",
        "PROPN": "sam netflix mia @jo london insta leo @max friday",
        "PRON": "i u we ya they it me",
        "DET": "my the ur that a dat some",
        "ADP": "w at in 4 for on 2 like",
        "AUX": "gotta can will r finna",
        "NUM": "2 100 4 one",
        "INTJ": "lol omg hey ugh yeah haha wow",
        "PUNCT": "! !! ... ? :) .",
    },
}
_ENDINGS = {
    "news": {
        "NOUN": ("ion", "ment", "er", "o", ""),
        "VERB": ("ed", "es", "ised", "z"),
        "ADJ": ("al", "ive", "ic", "ie"),
        "ADV": ("ly",),
        "PROPN": ("son", "ia", "ton", ""),
    },
    "chat": {
        "NOUN": ("z", "ie", "es", "", "a"),
        "VERB": ("in", "o", "er", "", "a"),
        "ADJ": ("y", "ish", "ed", ""),
        "ADV": ("ly", "y"),
        "PROPN": ("a", "ie", "99", ""),
    },
}
_TOPICS = {
    "account": {"news": "login profile username", "chat": "login pw acct hacked 2fa locked"},
    "billing": {"news": "invoice payment charge", "chat": "charge refund cash bucks sub fee"},
    "delivery": {"news": "parcel shipment courier", "chat": "parcel pkg late eta lost driver"},
    "faults": {"news": "outage defect error", "chat": "error bug glitch crash broke lag"},
}
_INVENTED = {"NOUN": 1500, "VERB": 700, "ADJ": 400, "ADV": 60, "PROPN": 400}
_SYLLABLES = [
    onset + vowel + coda
    for onset in ("b", "d", "f", "gl", "k", "m", "n", "pr", "s", "t", "v", "w")
    for vowel in "aeiou"
    for coda in ("b", "k", "l", "m", "nt", "p", "r")
]


def draw_word(domain: Domain, tag: str, chance: random.Random) -> str:
    """A word of a class, by Zipf's law."""
    words, cumulative_weights = _word_class(domain, tag)
    return chance.choices(words, cum_weights=cumulative_weights)[0]


def draw_topic(domain: Domain, chance: random.Random) -> tuple[str, str]:
    """A topic, and one of its words."""
    topic = chance.choice(list(_TOPICS))
    return topic, chance.choice(_TOPICS[topic][domain].split())


@cache
def _word_class(domain: Domain, tag: str) -> tuple[list[str], list[float]]:
    chance = random.Random(f"{domain} {tag}")
    words = _ENGLISH[domain][tag].split()
    for _ in range(_INVENTED.get(tag, 0)):
        stem = "".join(chance.choices(_SYLLABLES, k=1 + (chance.random() < 0.5)))
        word = stem + chance.choices(_ENDINGS[domain][tag])[0]
        words.append(word.title() if (domain, tag) == ("news", "PROPN") else word)
    return words, list(accumulate(1 / (rank + 2) ** 1.1 for rank in range(len(words))))
