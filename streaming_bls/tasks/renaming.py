"""`Renaming`: reading labels' old names as their new ones, wherever they come.

Answers in flight, stored examples, files and other systems go on using an old name. It therefore
means the new one for good.
"""

from collections import Counter
from collections.abc import Collection, Mapping, Sequence
from typing import Any, TypeVar

from msgspec.structs import replace

from streaming_bls.events.decision import Decision, GivenOutput, Input, Output
from streaming_bls.events.example import Example
from streaming_bls.events.feedback import Feedback
from streaming_bls.events.judgement import Judgement
from streaming_bls.events.prediction import Request, Shown
from streaming_bls.events.spans import SpanEdit

Labelled = TypeVar("Labelled", Example, GivenOutput, Output, Shown)
Pairs = list[tuple[Output, Output | None]]


class Renaming(dict[str, str]):
    """The new name of each old label or type of span."""

    def of(self, label: Any) -> Any:
        return self.get(str(label), label) if label is not None else None

    def request(self, request: Request) -> Request:
        base, shown = (each and self._shown(each) for each in (request.base, request.shown))
        if isinstance(threshold := request.threshold, dict):
            threshold = {self.of(name): level for name, level in threshold.items()}
        return replace(request, base=base, shown=shown, threshold=threshold)

    def outputs(self, outputs: list[Output]) -> list[Output]:
        return [*map(self.output, outputs)] if self else outputs

    def pairs(self, pairs: Pairs) -> Pairs:
        return [(self.output(a), b and self.output(b)) for a, b in pairs] if self else pairs

    def unmerged(self, events: Sequence[Judgement], labels: Collection[str]) -> Sequence[Judgement]:
        """A merged label has weights of its own, and a mark on its answer must reach those.

        `labels` are the model's. A correction teaches the label that stays.
        """
        merged = self and self.keys() & labels
        return [_unmerged(each, merged) for each in events] if merged else events

    def output(self, output: Output) -> Output:
        renamed = self._labelled(output)
        if renamed.labels != output.labels:
            renamed.unmerged = output.unmerged or output.labels
        if output.rivals:
            merged = Counter[str]()
            for label, steps in output.rivals.items():
                if [new := self.of(label)] != renamed.labels:
                    merged[new] += steps
            # Two classes together may pass the answer, which a merge does not change.
            most = max(int.from_bytes(output.packed_confidence, "little"), *output.rivals.values())
            renamed.rivals = {label: min(steps, most) for label, steps in merged.most_common()}
        return renamed

    def example(self, example: Example) -> Example:
        exact = example.exact and self.example(example.exact)
        return replace(self._labelled(example), input=self.input(example.input), exact=exact)

    def input(self, given: Input) -> Input:
        return replace(given, base=self._labelled(given.base)) if given.base else given

    def decision(self, decision: Decision) -> Decision:
        return replace(
            decision,
            input=self.input(decision.input),
            output=self.output(decision.output),
            second=decision.second and self.output(decision.second),
            own=decision.own and self.output(decision.own),
        )

    def feedback(self, feedback: Feedback) -> Feedback:
        return replace(
            feedback,
            corrections=self._by_token(feedback.corrections),
            relations=self._by_token(feedback.relations),
            label=self.of(feedback.label),
            remove=self._spans(feedback.remove),
            add=self._spans(feedback.add),
            confirm=self._spans(feedback.confirm),
        )

    def _shown(self, shown: Shown) -> Shown:
        spans = self._spans(shown.spans)
        return replace(self._labelled(shown), spans=spans, label=self.of(shown.label))

    def _labelled(self, holder: Labelled) -> Labelled:
        return replace(holder, labels=self._labels(holder.labels))

    def _labels(self, labels: list[str] | None) -> list[str] | None:
        return labels and [self.of(label) for label in labels]

    def _spans(self, spans: list[SpanEdit] | None) -> list[SpanEdit] | None:
        return spans and [replace(span, label=self.of(span.label)) for span in spans]

    def _by_token(self, labels: Mapping[int, Any] | None) -> dict[int, Any] | None:
        return None if labels is None else {at: self.of(label) for at, label in labels.items()}


def _unmerged(judgement: Judgement, merged: Collection[str]) -> Judgement:
    decision, shown = judgement.decision, judgement.decision.output
    if judgement.named or not (shown.unmerged and shown.labels):
        return judgement
    pairs = zip(shown.unmerged, shown.labels, strict=True)
    output = replace(shown, labels=[own if own in merged else label for own, label in pairs])
    return replace(judgement, decision=replace(decision, output=output))
