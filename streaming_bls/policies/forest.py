"""The policy of `translate`: a linear model over the derivations of a sentence's forest.

Forests are pruned by the weights that the model was trained with, never by those it has learned
since. So late feedback finds the forest that its translation was drawn from.
"""

from collections.abc import Iterable, Sequence
from functools import lru_cache
from types import MappingProxyType
from typing import Any

import numpy as np

from streaming_bls.errors import SettingsError
from streaming_bls.events.decision import Input, Output
from streaming_bls.events.example import Example
from streaming_bls.limits import MAX_TRANSLATION_TOKENS
from streaming_bls.policies.calibration import packed
from streaming_bls.policies.derivations import Derivations
from streaming_bls.policies.inference import distribution_of, log_probability, part_scores
from streaming_bls.policies.loglinear import LogLinearPolicy
from streaming_bls.policies.sparse import SparseFeatures, distinct_rows
from streaming_bls.policies.structure import Parts, PerPart, Rows
from streaming_bls.spec import Spec
from streaming_bls.translation.forest import find_derivation
from streaming_bls.translation.nbest import Scored, best_candidates
from streaming_bls.translation.resources import WEIGHTS, decoder_from
from streaming_bls.translation.rules import LANGUAGE_MODEL, rule_features
from streaming_bls.translation.tuning import tune
from streaming_bls.weights.state import Tensors

_RECENT_FORESTS = 128  # Spares a second parse where one process both predicts and learns.


class ForestPolicy(LogLinearPolicy[Derivations]):
    """Each dense feature has its own row. The sparse ones share rows only if there are too few."""

    adagrad_defaults = MappingProxyType(
        {name: {"learning_rate": 0.3} for name in ("el", "pr", "ce")}
    )

    def __init__(self, spec: Spec, constants: Tensors) -> None:
        super().__init__(spec, constants)
        assert spec.settings.beam is not None
        self._constants = constants
        self.decoder = decoder_from(constants, spec.settings.beam)
        if self.decoder.rules.dense >= self.row_count:
            raise SettingsError(
                f"the grammar has {self.decoder.rules.dense} named features, which need more "
                f"than --bits {spec.settings.bits}"
            )
        # A forest that is not pruned can be large.
        self._recent = lru_cache(_RECENT_FORESTS if self.decoder.prunes else 0)(self._build)

    @classmethod
    def defaults(cls, spec: Spec) -> dict[str, Any]:
        return {"bits": 21, "epochs": 4, "beam": 30}

    def initial_weights(self) -> dict[int, float]:
        return dict(enumerate(self.decoder.weights.tolist()))

    def structures(self, inputs: Sequence[Input]) -> Iterable[Derivations]:
        return (self._recent(tuple(given.tokens)) for given in inputs)

    def output(self, structure: Derivations, given: Input, parts: Parts, scores: PerPart) -> Output:
        forest, chance = (
            structure.forest,
            log_probability(distribution_of(structure, scores), parts),
        )
        of_a_word = np.full(len(given.tokens), np.exp(chance / len(given.tokens)))
        return Output(
            packed_confidence=packed(of_a_word),
            translation=" ".join(self.decoder.translation(forest, parts, given.tokens)),
            derivation=forest.rules[forest.rule[parts]].tolist(),
        )

    def parts(self, structure: Derivations, given: Input, output: Output) -> Parts | None:
        edges = find_derivation(structure.forest, np.array(output.derivation or (), np.int32))
        if not edges.size:
            return None
        # After another model is imported, the same numbers may stand for other rules.
        words = self.decoder.translation(structure.forest, edges, given.tokens)
        return edges if " ".join(words) == output.translation else None

    def target(self, structure: Derivations, example: Example) -> PerPart | None:
        """A forest seldom holds its reference, so supervision goes through `tune`."""
        return None

    def tune(self, examples: Sequence[Example]) -> dict[int, float]:
        assert self.spec.settings.epochs is not None
        usable = [
            example
            for example in examples
            if example.references and 0 < len(example.input.tokens) <= MAX_TRANSLATION_TOKENS
        ]
        if not usable:
            raise SettingsError("tuning needs sentences with reference translations")
        tune(self.decoder, usable, self.spec.settings.epochs)
        self._constants[WEIGHTS] = self.decoder.weights
        self._recent.cache_clear()
        return self.initial_weights()

    def candidates(self, given: Input, weights: Rows, k: int) -> list[Scored]:
        """The k best translations under a table of weights."""
        structure = self._recent(tuple(given.tokens))
        scores = part_scores(structure, weights, 1.0)
        return best_candidates(self.decoder, structure.forest, scores, given.tokens, k)

    def _build(self, tokens: tuple[str, ...]) -> Derivations:
        forest = self.decoder.forest(tokens)
        starts, features, values = rule_features(self.decoder.rules, forest.rules)
        dense = self.decoder.rules.dense
        folded = np.where(features < dense, features, dense + features % (self.row_count - dense))
        rows, slots = distinct_rows(np.concatenate(([LANGUAGE_MODEL], folded), dtype=np.int32))
        return Derivations(rows, forest, SparseFeatures(starts, slots[1:], values.copy()))
