"""Dependency relations: a tagger over a finished tree, which learns those that users name."""

from collections.abc import Sequence
from functools import cached_property

import numpy as np
from msgspec.structs import replace
from numpy.typing import NDArray

from streaming_bls.events.decision import Output
from streaming_bls.events.example import Example
from streaming_bls.events.judgement import Judgement
from streaming_bls.features.lexicon import NO_LEXICON
from streaming_bls.features.templates import compile_templates
from streaming_bls.features.words import ATTRIBUTES, LOWER, Words, column_attribute, describe_words
from streaming_bls.learners.search.imitation import imitate
from streaming_bls.learners.search.training_batch import new_training_batch
from streaming_bls.policies.rollout import best_derivations
from streaming_bls.policies.search import Search, new_search
from streaming_bls.spec import Spec
from streaming_bls.tasks.evidence import at_face_value
from streaming_bls.tasks.parse import without_tags
from streaming_bls.tasks.sequence import FIELDS
from streaming_bls.tasks.tag import TagTask
from streaming_bls.weights.adagrad import AdaGrad
from streaming_bls.weights.state import State
from streaming_bls.weights.table import Table

_BITS = 16
_OPTIMISER = AdaGrad(rate=0.2, damping=0.1, ceiling=np.inf)
# With a ceiling of 0 it keeps no sums, so that older models, which stored none, learn as new ones.
_FROM_FEEDBACK = AdaGrad(rate=0.15, damping=1.0, ceiling=0.0)
_TREE_ATTRIBUTES = ("head_word", "head_tag", "side", "reach", "child_word", "child_tag")
_TEMPLATES = (
    *("side[0]", "lower[0] side[0]", "tag[0] side[0]", "suffix3[0] side[0]"),
    *("tag[0] head_tag[0] side[0]", "tag[0] head_tag[0] reach[0]", "lower[0] head_tag[0] side[0]"),
    *("head_word[0] tag[0] side[0]", "head_word[0] lower[0]"),
    *("child_word[0] tag[0] head_tag[0]", "child_tag[0] tag[0] head_tag[0]"),
    *("tag[-1] tag[0] side[0]", "tag[0] tag[1] side[0]", "lower[-1] tag[0]", "previous tag[0]"),
)


class Relations:
    def __init__(self, spec: Spec, state: State) -> None:
        self._tagger = TagTask(replace(spec, task="tag"))
        width = self._tagger.system.masks.shape[1]
        self.table = state.table("relations", 1 << _BITS, width, served=True)
        self._tag = column_attribute(0) if spec.columns else ATTRIBUTES["suffix2"]
        self._own_attributes = column_attribute(spec.columns)
        added = {name: self._own_attributes + at for at, name in enumerate(_TREE_ATTRIBUTES)}
        templates = _TEMPLATES if spec.columns else without_tags(_TEMPLATES)
        self._templates = compile_templates(templates, FIELDS, spec.columns, ATTRIBUTES | added)

    def fit(
        self,
        examples: Sequence[Example],
        words: Words,
        heads: NDArray[np.int32],
        orders: list[NDArray[np.int64]],
    ) -> None:
        blank = [
            each if each.labels else Example(each.input, [""] * len(each.input.tokens))
            for each in examples
        ]
        marks = self._tagger.gold_marks(blank)
        table = self.table._replace(squares=np.zeros_like(self.table.values))
        batch = new_training_batch(self._search(words, heads), table, 1.0, _OPTIMISER, marks)
        for order in orders:
            imitate(batch, at_face_value(marks), order, False)

    def learn(self, events: Sequence[Judgement]) -> None:
        """Each named relation is learned in the tree that was shown, with its heads corrected."""
        for judgement in events:
            if not judgement.relations:
                continue
            given, heads = (
                judgement.decision.input,
                np.array(judgement.decision.output.heads, np.int32),
            )
            heads[[*judgement.named]] = [*judgement.named.values()]
            named = [judgement.relations.get(at, "") for at in range(len(heads))]
            marks = self._tagger.gold_marks([Example(given, named)])
            search = self._search(describe_words([given]), heads)
            optimiser = _FROM_FEEDBACK._replace(rate=_FROM_FEEDBACK.rate * judgement.weight)
            batch = new_training_batch(search, self._without_sums, 1.0, optimiser, marks)
            imitate(batch, at_face_value(marks), np.zeros(1, np.int64), False)

    @cached_property
    def _without_sums(self) -> Table:
        return self.table._replace(squares=np.zeros(self.table.values.shape, np.float32))

    def label(self, words: Words, heads: NDArray[np.int32], outputs: list[Output]) -> None:
        played = best_derivations(self._search(words, heads), self.table.values, 1.0)
        tagged = self._tagger.outputs(played.values, played.actions, b"", words.starts.tolist())
        for output, relations in zip(outputs, tagged, strict=True):
            output.labels = relations.labels

    def _search(self, words: Words, heads: NDArray[np.int32]) -> Search:
        """The words, with what the tree says of each: its head, and its first dependent."""
        own, tokens = words.attributes[:, : self._own_attributes], np.arange(len(heads))
        nowhere = len(heads)  # The row of what lies before a sentence.
        firsts = np.repeat(words.starts[:-1], np.diff(words.starts))
        head = np.where(heads > 0, firsts + heads - 1, nowhere)
        child = np.full(len(own), nowhere)
        np.minimum.at(child, head, tokens)
        child = child[:nowhere]
        reach = np.where(heads > 0, np.clip(head - tokens, -4, 4), 0)
        added = np.zeros((len(own), len(_TREE_ATTRIBUTES)), np.uint32)
        of_head = own[head, LOWER], own[head, self._tag], np.sign(reach) + 1, reach + 4
        for at, column in enumerate((*of_head, own[child, LOWER], own[child, self._tag])):
            added[:nowhere, at] = column
        extended = Words(np.hstack([own, added]), words.starts)
        return new_search(self._tagger.system, extended, self._templates, _BITS, NO_LEXICON)
