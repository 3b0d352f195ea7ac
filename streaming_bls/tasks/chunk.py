"""Task `chunk`: typed spans, such as phrases or entities, as legal IOB2 sequences."""

from collections.abc import Sequence
from functools import cached_property
from types import MappingProxyType
from typing import Any

import numpy as np
from numpy.typing import NDArray

from streaming_bls.errors import EventError, SettingsError
from streaming_bls.events.decision import Decision, GivenOutput, Input, Output
from streaming_bls.events.example import Example
from streaming_bls.events.feedback import Feedback
from streaming_bls.events.judgement import CORRECTED, RIGHT, UNJUDGED, Judgement
from streaming_bls.events.prediction import Answer, Shown, Threshold
from streaming_bls.scores.metrics import SpanF1
from streaming_bls.scores.spans import OUTSIDE, labels_of, spans_of
from streaming_bls.spec import Spec
from streaming_bls.tasks.answers import scored_spans
from streaming_bls.tasks.base import VerdictCounts
from streaming_bls.tasks.descriptor import Rates
from streaming_bls.tasks.evidence import LossReading, Marks
from streaming_bls.tasks.given_output import fit_spans, read_given_output
from streaming_bls.tasks.span_edits import cut_for_edits, edited_tokens, pass_over_withheld
from streaming_bls.tasks.tag import TagTask
from streaming_bls.tasks.thresholds import restore_hidden
from streaming_bls.tasks.tokens import Mentions

_BEGIN, _INSIDE = "B-", "I-"

_TEMPLATES = (
    *("", "form[0]", "lower[0]", "shape[0]", "suffix3[0]", "prefix3[0]"),
    *("lower[-1]", "lower[1]", "lower[-2]", "lower[2]", "lower[0] lower[1]"),
    *("shape[-1] shape[0]", "shape[0] shape[1]"),
    *("confirmed[0] crossed[0]", "confirmed[0] shape[0]"),
    *("tag[-1]", "tag[0]", "tag[1]", "coarse[0]", "coarse[-1] coarse[0]"),
    *("tag[-2] tag[-1]", "tag[-1] tag[0]", "tag[0] tag[1]", "tag[1] tag[2]"),
    *("tag[-2] tag[-1] tag[0]", "tag[-1] tag[0] tag[1]", "tag[0] tag[1] tag[2]"),
    *("lower[0] tag[1]", "lower[0] tag[-1]", "lower[-1] tag[0]", "lower[1] tag[0]"),
    *("previous", "previous before_previous", "previous shape[0]"),
    *("previous tag[0]", "previous coarse[0]"),
)
# These add nothing to a column of tags.
_IN_PLACE_OF_TAGS = ("suffix2[0]", "lower[-1] lower[0]", "previous lower[0]")


class ChunkTask(TagTask):
    annotation = "spans"
    metric = SpanF1()
    training_settings = ("labels", "keep_types", "encoder", "base")
    users = MappingProxyType(
        {
            **TagTask.users,
            "spans": "corrections",
            "removals": "corrections",
            "additions": "corrections",
        }
    )
    rates = Rates(softmax=0.1, regression=0.012, normalised=0.15, normalised_temperature=0.04)
    loss_reading = LossReading(spread=0.5, strength=0.3, harshest=0.7)
    varies_first_guesses = False
    labels_per_name = 2

    def __init__(self, spec: Spec) -> None:
        super().__init__(spec)
        self.templates = _TEMPLATES if spec.columns else _TEMPLATES + _IN_PLACE_OF_TAGS

    @staticmethod
    def continues(label: str) -> bool:
        return label.startswith(_INSIDE)

    @staticmethod
    def opening(label: str) -> str:
        return _BEGIN + label[2:] if label.startswith(_INSIDE) else label

    @staticmethod
    def name_of(label: str) -> str:
        return label[2:] if _has_type(label) else label

    @staticmethod
    def first_label(name: str) -> str:
        return name if name == OUTSIDE else _BEGIN + name.removeprefix(_BEGIN)

    @property
    def outside(self) -> int:
        return self.index[OUTSIDE]

    @cached_property
    def following(self) -> NDArray[np.int32]:
        return self.encode([_INSIDE + each[2:] if _has_type(each) else each for each in self.index])

    def label_set(self, found: set[str]) -> tuple[str, ...]:
        """`O`, then `B-` and `I-` of each type. A bare name, as in a label file, is a type."""
        types = set(map(self.name_of, found - {OUTSIDE}))
        if self.spec.keep_types is not None and not self.spec.labels:
            types &= set(self.spec.keep_types)
        if not types and not self.spec.labels and not self.spec.settings.new_labels:
            raise SettingsError("there are no span types: check the files, --labels, --keep-types")
        return (OUTSIDE, *(prefix + name for name in sorted(types) for prefix in (_BEGIN, _INSIDE)))

    def allowed(self) -> NDArray[np.bool_]:
        allowed = super().allowed()
        for label, number in self.index.items():
            if label.startswith(_INSIDE):
                allowed[:, number] = [False, *(each[1:] == label[1:] for each in self.index)]
        return allowed

    def loss_per_error(self, output: Output) -> float:
        """A wrong token spoils about one span."""
        return 1 / max(1, sum(label.startswith(_BEGIN) for label in self.answers(output)))

    def example_of(self, given: Input, answers: list[Any]) -> Example | None:
        return Example(given, labels_of(spans_of(answers), len(answers)))

    def gaps(self, output: Output) -> list[int]:
        return [at for at, label in enumerate(self.answers(output)) if label == OUTSIDE]

    def count_marks(self, marks: Marks, judgements: Sequence[Judgement]) -> VerdictCounts:
        """A span is wrong if a token of it is, if it should go on, or if an edit cut it short."""
        verdicts, named, shown = marks
        continues = np.array([self.continues(name) for name in self.spec.labels] + [False])
        starts = np.flatnonzero(~continues[shown])
        faults = (verdicts != RIGHT) & (verdicts != UNJUDGED)
        faults[:-1] |= continues[named[1:]] & (named[1:] == self.following[shown[:-1]]) & faults[1:]
        confirmed = np.logical_or.reduceat(verdicts == RIGHT, starts)
        in_doubt = np.logical_or.reduceat(verdicts == UNJUDGED, starts)
        wrong, labels = np.logical_or.reduceat(faults, starts), shown[starts]
        sizes = [len(each.verdicts) for each in judgements]
        # Where every token is judged, only an added span leaves part of another unjudged.
        adds = np.repeat(
            [CORRECTED in it.verdicts or it.loss is not None for it in judgements], sizes
        )
        wrong |= confirmed & in_doubt & adds[starts]
        is_span = labels != self.outside
        counts = (
            self.by_name(labels[is_span & it]) for it in (wrong | confirmed & ~in_doubt, wrong)
        )
        judged, faulted = ({self.name_of(at): it for at, it in each.items()} for each in counts)
        tokens = super().count_marks(marks, judgements)
        return tokens._replace(spans_judged=judged, spans_wrong=faulted)

    def fill_answers(
        self, answers: Sequence[Answer], inputs: Sequence[Input], outputs: Sequence[Output]
    ) -> None:
        super().fill_answers(answers, inputs, outputs)
        for answer, given, spans in zip(answers, inputs, scored_spans(outputs), strict=True):
            answer.spans = spans
            if offsets := given.offsets:
                for span in spans:
                    span.start = offsets[span.token_start][0]
                    span.end = offsets[span.token_end - 1][1]

    def take_outputs(self, decision: Decision, outputs: dict[str, Shown]) -> None:
        decision.input, outputs, left_out = fit_spans(decision.input, outputs, self._types)
        super().take_outputs(decision, outputs)
        given, decision.left_out = decision.input, [*left_out, *(decision.left_out or ())] or None
        for labels in (given.base and given.base.labels, decision.output.labels):
            if given.sentences and labels:
                given.sentences = [it for it in given.sentences if not self.continues(labels[it])]

    def check_threshold(self, threshold: Threshold) -> None:
        if isinstance(threshold, dict) and (unknown := threshold.keys() - self._types):
            raise EventError(
                "unknown_label",
                f"`threshold` names the type {min(unknown)!r}, which the model lacks",
            )

    @cached_property
    def _types(self) -> set[str]:
        return {self.name_of(label) for label in self.index if label != OUTSIDE}

    def read_output(self, given: Input, output: Shown, field: str) -> GivenOutput:
        if output.spans is not None:
            return read_given_output(given, output, field)
        checked = super().read_output(given, output, field)
        labels = self.answers(checked)
        if not all(label == OUTSIDE or _has_type(label) for label in labels):
            raise EventError(
                "invalid_request", f"the labels of `{field}` must be O, B-type or I-type"
            )
        checked.labels = labels_of(spans_of(labels), len(labels))
        return checked

    def classifier_scores(
        self, logits: NDArray[np.float32], starts: NDArray[np.int32]
    ) -> NDArray[np.float32]:
        """Where a classifier's `I-` continues nothing it opens a span, so `B-` takes its score."""
        scores = super().classifier_scores(logits, starts)
        best = scores.argmax(axis=1)
        previous = np.roll(best, 1)
        previous[starts[:-1]] = -1
        for token in np.flatnonzero(self.system.masks[previous + 1, best] == 0):
            inside = best[token]
            begin = self.index[_BEGIN + self.spec.labels[inside][2:]]
            scores[token, [begin, inside]] = scores[token, [inside, begin]]
        return scores

    def read_correction(self, correction: str | int, position: int, length: int) -> str:
        label = str(correction)
        if label != OUTSIDE and not _has_type(label):
            raise EventError("unknown_label", f"{label!r} is not O, B-type or I-type")
        return label

    def check_feedback(self, decision: Decision, feedback: Feedback) -> None:
        super().check_feedback(*cut_for_edits(decision, feedback))

    def judge(self, decision: Decision, feedback: Feedback) -> Judgement:
        decision, feedback = cut_for_edits(decision, feedback)
        judgement = super().judge(decision, feedback)
        if decision.withheld:
            pass_over_withheld(judgement, feedback)
        if decision.threshold is not None and judgement.verdicts:
            restore_hidden(judgement, silence_judges=bool(feedback.complete))
        return judgement

    def edited_tokens(self, decision: Decision, feedback: Feedback) -> Mentions:
        return edited_tokens(decision.input, self.answers(decision.output), feedback)

    def reviewed_ranges(self, decision: Decision, feedback: Feedback) -> list[tuple[int, int]]:
        if feedback.reviewed != "spans":
            return super().reviewed_ranges(decision, feedback)
        return [(start, end) for _, start, end in spans_of(self.answers(decision.output))]


def _has_type(label: str) -> bool:
    return label.startswith((_BEGIN, _INSIDE)) and len(label) > 2
