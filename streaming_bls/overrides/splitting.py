"""The tokeniser of a model of spans, which gives way to its rules and to what users corrected."""

import re
from collections.abc import Sequence

from streaming_bls.events.decision import Input
from streaming_bls.overrides.edges import EdgeMemory, recall_edges
from streaming_bls.overrides.matching import Matcher
from streaming_bls.overrides.rules import RuleBook
from streaming_bls.spec import Spec
from streaming_bls.text.cutting import cut_at
from streaming_bls.text.tokeniser import Constants, Tokeniser

_ABBREVIATED = re.compile(r"[\w.]*\w\.")


class SpanTokeniser(Tokeniser):
    def __init__(
        self, spec: Spec, constants: Constants, edges: EdgeMemory, rules: RuleBook
    ) -> None:
        super().__init__(spec.tokeniser_version, constants)
        self._spec, self._edges, self._rules = spec, edges, rules

    def split_all(self, texts: Sequence[str]) -> list[Input]:
        inputs, matcher = super().split_all(texts), self._rules.matcher
        if matcher or self._edges.entries[0] or self._spec.base == "classifier":
            return [self._given_way(given, matcher) for given in inputs]
        return inputs

    def _given_way(self, given: Input, matcher: Matcher | None) -> Input:
        spans = recall_edges(self._edges, given)
        spans += [match[:2] for match in matcher.find(given.text or "")] if matcher else ()
        if self._spec.base == "classifier" and self.version > 2:  # To it, `Inc.` is two words.
            ends = zip(given.tokens, given.offsets or (), strict=True)
            spans += [(end - 1, end) for token, (_, end) in ends if _ABBREVIATED.fullmatch(token)]
        if cut := cut_at(given, spans):
            given = cut.input
        # A classifier was made to read whole texts, and knows best where its own spans end.
        if self._spec.base == "classifier" and given.sentences is not None:
            given.sentences, given.unsplit = None, given.sentences
        return given
