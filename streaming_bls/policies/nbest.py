"""The policy of `rerank`: a linear model over the candidates' features, text and order."""

from collections.abc import Iterator, Sequence
from itertools import chain
from types import MappingProxyType
from typing import Any

import numpy as np
from numpy.typing import NDArray

from streaming_bls.compiled import kernel
from streaming_bls.encoders.encoder import load_encoder
from streaming_bls.events.decision import Input, Output
from streaming_bls.events.example import Example
from streaming_bls.events.prediction import Candidate
from streaming_bls.policies.calibration import packed
from streaming_bls.policies.candidate_text import SIMILARITY, hash_of, text_features
from streaming_bls.policies.candidates import Candidates
from streaming_bls.policies.loglinear import LogLinearPolicy
from streaming_bls.policies.sparse import SparseFeatures, distinct_rows
from streaming_bls.policies.structure import CROWDED, Parts, PerPart
from streaming_bls.scores.bleu import References, sentence_bleu
from streaming_bls.spec import Spec
from streaming_bls.tasks.rerank import reads_text
from streaming_bls.weights.state import Tensors

# Supervision gives a candidate e times the share of one whose sentence BLEU is this much lower.
_TARGET_TEMPERATURE = 0.02
# Words soon make a choice certain, and a wrong one would then never be found out.
_TRIED = 0.01
_SMALLEST_SPREAD = 1e-9


class NbestPolicy(LogLinearPolicy[Candidates]):
    """The table has the hashed rows, then one for the feature -log(place in the list)."""

    adagrad_defaults = MappingProxyType(
        {"el": {"learning_rate": 0.3}, "pr": {"learning_rate": 0.3}, "ce": {"learning_rate": 0.03}}
    )

    def __init__(self, spec: Spec, constants: Tensors) -> None:
        super().__init__(spec, constants)
        self._place_row = self.row_count
        self.row_count += 1
        self._encoder = load_encoder(spec.encoder, constants) if spec.encoder else None

    @classmethod
    def defaults(cls, spec: Spec) -> dict[str, Any]:
        return {"bits": 20, "epochs": 10}

    def initial_weights(self) -> dict[int, float]:
        """Trust the generator at first: its n-th candidate is drawn 1/n as often as its first."""
        return {self._place_row: 1.0} | ({self.row_of(SIMILARITY): 1.0} if self._encoder else {})

    def row_of(self, feature: str) -> int:
        return hash_of(feature) % self._place_row

    def structures(self, inputs: Sequence[Input]) -> Iterator[Candidates]:
        for given in inputs:
            structure = self._structure(given.candidates or [])
            yield self._with_text(structure, given) if reads_text(self.spec, given) else structure

    def output(self, structure: Candidates, given: Input, parts: Parts, scores: PerPart) -> Output:
        chosen, ranking = int(parts[0]), np.argsort(-scores, kind="stable").tolist()
        ranking.remove(chosen)
        chance = np.exp(scores[[chosen]] - np.logaddexp.reduce(scores))
        return Output(ranking=[chosen, *ranking], packed_confidence=packed(chance))

    def parts(self, structure: Candidates, given: Input, output: Output) -> Parts | None:
        return np.array(output.ranking[:1], np.int32) if output.ranking else None

    def target(self, structure: Candidates, example: Example) -> PerPart | None:
        if not example.references:
            return None
        references = References([reference.split() for reference in example.references])
        texts = [candidate.text or "" for candidate in example.input.candidates or ()]
        bleu = np.array([sentence_bleu(references.count(text.split())) for text in texts])
        if not texts or bleu.min() == bleu.max():
            return None
        shares = np.exp((bleu - bleu.max()) / _TARGET_TEMPERATURE)
        return shares / shares.sum()

    def _structure(self, candidates: Sequence[Candidate]) -> Candidates:
        features = [candidate.features for candidate in candidates]
        names = list(chain.from_iterable(features))
        numbers = {name: number for number, name in enumerate(dict.fromkeys(names))}
        return _pack(
            np.fromiter(map(len, features), np.int32, len(features)),
            np.fromiter(map(numbers.__getitem__, names), np.int32, len(names)),
            np.fromiter(chain.from_iterable(map(dict.values, features)), np.float64, len(names)),
            np.array([*map(self.row_of, numbers), self._place_row], np.int32),
        )

    def _with_text(self, named: Candidates, given: Input) -> Candidates:
        starts, slots, values = named.features
        all_rows, all_values = [], list[NDArray[Any]]()
        for at, group in enumerate(text_features(given, self._encoder)):
            own = slice(starts[at], starts[at + 1])
            hashed = (group.hashes % np.uint64(self._place_row)).astype(np.int32)
            all_rows.append(np.concatenate([named.rows[slots[own]], hashed]))
            all_values += [values[own], group.values]
        rows, slots = distinct_rows(np.concatenate([named.rows, *all_rows]))
        features = SparseFeatures(
            np.cumsum([0, *map(len, all_rows)], dtype=np.int32),
            slots[len(named.rows) :],
            np.concatenate(all_values, dtype=np.float32),
        )
        return Candidates(
            rows,
            features,
            np.append(named.ranges, np.full(len(rows) - len(named.rows), CROWDED)),
            _TRIED,
        )


@kernel
def _pack(
    sizes: NDArray[np.int32],
    names: NDArray[np.int32],
    values: NDArray[np.float64],
    name_rows: NDArray[np.int32],
) -> Candidates:
    """Lay out each candidate's `sizes` named values, then its place, whose name is the last."""
    rows, name_slots = distinct_rows(name_rows)
    lowest, highest = np.full(len(name_rows), np.inf), np.full(len(name_rows), -np.inf)
    counts = np.zeros(len(name_rows), np.int64)
    for entry, name in enumerate(names):
        lowest[name] = min(lowest[name], values[entry])
        highest[name] = max(highest[name], values[entry])
        counts[name] += 1

    spreads, origins = np.zeros(len(rows)), np.zeros(len(name_rows))
    for name, slot in enumerate(name_slots):
        if counts[name] == len(sizes):
            # What all candidates share changes no probability, and would only cost precision.
            origins[name], spread = lowest[name], highest[name] - lowest[name]
        else:
            spread = max(highest[name], 0.0) - min(lowest[name], 0.0)
        if spread > 0:
            spreads[slot] = max(spreads[slot], spread, _SMALLEST_SPREAD)

    size = len(names) + len(sizes)
    starts = np.zeros(len(sizes) + 1, np.int32)
    slots, centred = np.empty(size, np.int32), np.empty(size, np.float32)
    for place in range(len(sizes)):
        last = starts[place] + sizes[place]
        for at in range(starts[place], last):
            name = names[at - place]
            slots[at], centred[at] = name_slots[name], values[at - place] - origins[name]
        slots[last], centred[last] = name_slots[-1], -np.log(place + 1)
        starts[place + 1] = last + 1
    return Candidates(rows, SparseFeatures(starts, slots, centred), spreads, 0.0)
