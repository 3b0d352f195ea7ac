"""A generated corpus in two domains, with tags, chunks, trees and classes, for demos and tests.

`news` is formal and regular. `chat` has other words, no capitals, and constructions that `news`
lacks, so a reference trained on one has much to learn on the other.
"""

import random
from dataclasses import dataclass, field

from streaming_bls.corpora.vocabulary import Domain, draw_topic, draw_word
from streaming_bls.errors import SettingsError
from streaming_bls.events.decision import Input
from streaming_bls.events.example import Example
from streaming_bls.tasks import task_named, tasks_that
from streaming_bls.tasks.descriptor import Annotation

_ANNOTATIONS = ("tags", "spans", "trees", "classes")


@dataclass(eq=False)
class _Word:
    form: str
    tag: str
    relation: str
    chunk: str = "O"
    head: "_Word | None" = None
    before: list["_Word"] = field(default_factory=list)
    after: list["_Word"] = field(default_factory=list)

    def in_order(self) -> list["_Word"]:
        for dependent in self.before + self.after:
            dependent.head = self
        return [
            *(word for dependent in self.before for word in dependent.in_order()),
            self,
            *(word for dependent in self.after for word in dependent.in_order()),
        ]


@dataclass(frozen=True)
class _Style:
    """How often a domain uses each construction."""

    subject: float
    pronoun: float
    determiner: float
    compound: float
    interjection: float
    adjective_after: float
    object_first: float
    second_clause: float
    full_stop: float
    noun_prepositions: tuple[str, ...]  # These attach to the noun before them, others to the verb.


_STYLES = {
    "news": _Style(1.0, 0.1, 0.85, 0.3, 0.03, 0.0, 0.0, 0.0, 1.0, ("of", "for", "from")),
    "chat": _Style(0.65, 0.4, 0.5, 0.1, 0.35, 0.3, 0.2, 0.35, 0.6, ("w", "in", "on", "like")),
}


class _Grammar:
    def __init__(self, domain: Domain, seed: int) -> None:
        self._domain, self._style = domain, _STYLES[domain]
        self._chance = random.Random(f"{domain} {seed}")

    def sentence(self) -> list[_Word]:
        root = self._clause("root")
        if self._happens(self._style.interjection):
            root.before.insert(0, self._word("INTJ", "discourse"))
        if self._happens(self._style.second_clause):
            root.after.append(self._clause("parataxis"))
        if self._happens(self._style.full_stop):
            root.after.append(self._word("PUNCT", "punct"))
        words = root.in_order()
        if self._domain == "news":
            words[0].form = words[0].form.capitalize()
        return words

    def request(self) -> Example:
        """A sentence with a word in it that tells its topic."""
        forms = [word.form for word in self.sentence()]
        topic, word = draw_topic(self._domain, self._chance)
        forms.insert(self._chance.randrange(1, len(forms) + 1), word)
        return Example(Input([" ".join(forms)]), [topic])

    def _clause(self, relation: str) -> _Word:
        verb = self._word("VERB", relation, "I-VP")
        if self._happens(0.25):
            verb.before.append(self._word("AUX", "aux", "I-VP"))
        if self._happens(0.2):
            verb.before.append(self._word("ADV", "advmod", "I-VP"))
        [*verb.before, verb][0].chunk = "B-VP"
        if self._happens(self._style.subject):
            verb.before.insert(0, self._noun_phrase("nsubj"))
        noun = None
        if self._happens(self._style.object_first):
            verb.before.insert(0, self._noun_phrase("obj"))
        elif self._happens(0.85):
            noun = self._noun_phrase("obj")
            verb.after.append(noun)
        while self._happens(0.4):
            preposition, phrase = self._word("ADP", "case", "B-PP"), self._noun_phrase("obl")
            phrase.before.insert(0, preposition)
            if noun is not None and preposition.form in self._style.noun_prepositions:
                phrase.relation = "nmod"
                noun.after.append(phrase)
            else:
                verb.after.append(phrase)
            noun = phrase
        return verb

    def _noun_phrase(self, relation: str) -> _Word:
        if self._happens(self._style.pronoun):
            return self._word("PRON", relation, "B-NP")
        if self._happens(0.2):
            return self._word("PROPN", relation, "B-NP")
        noun = self._word("NOUN", relation, "I-NP")
        if self._happens(self._style.determiner):
            noun.before.append(self._word("DET", "det", "I-NP"))
        elif self._happens(0.2):
            noun.before.append(self._word("NUM", "nummod", "I-NP"))
        if self._happens(0.35):
            noun.before.append(self._word("ADJ", "amod", "I-NP"))
        if self._happens(self._style.compound):
            noun.before.append(self._word("NOUN", "compound", "I-NP"))
        if self._happens(self._style.adjective_after):
            noun.after.append(self._word("ADJ", "amod", "I-NP"))
        [*noun.before, noun][0].chunk = "B-NP"
        return noun

    def _word(self, tag: str, relation: str, chunk: str = "O") -> _Word:
        return _Word(draw_word(self._domain, tag, self._chance), tag, relation, chunk)

    def _happens(self, probability: float) -> bool:
        return self._chance.random() < probability


def generate(domain: Domain, task: str, sentences: int, seed: int = 0) -> list[Example]:
    """The same seed gives the same sentences for every task. `parse` has tags as its column."""
    if (annotation := task_named(task).annotation) not in _ANNOTATIONS:
        able = tasks_that(lambda other: other.annotation in _ANNOTATIONS)
        raise SettingsError(f"the generated corpus is for {able}, not for {task}")
    grammar = _Grammar(domain, seed)
    if annotation == "classes":
        return [grammar.request() for _ in range(sentences)]
    return [_example(grammar.sentence(), annotation) for _ in range(sentences)]


def _example(words: list[_Word], annotation: Annotation) -> Example:
    tokens, tags = [word.form for word in words], [word.tag for word in words]
    if annotation == "tags":
        return Example(Input(tokens), tags)
    if annotation == "spans":
        return Example(Input(tokens), [word.chunk for word in words])
    heads = [words.index(word.head) + 1 if word.head else 0 for word in words]
    return Example(Input(tokens, [tags]), [word.relation for word in words], heads)
