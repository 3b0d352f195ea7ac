"""Task `classify`: one label for a whole text.

The text is its input's only token. So a search has one step, which is a contextual bandit, and all
that learns from tokens or counts them serves this task as it stands.
"""

from collections.abc import Sequence
from itertools import chain
from types import MappingProxyType

import numpy as np
from msgspec.structs import replace
from numpy.typing import NDArray

from streaming_bls.encoders.encoder import Encoder
from streaming_bls.errors import EventError, SettingsError
from streaming_bls.events.decision import (
    CONFIDENCE,
    CONFIDENCE_STEPS,
    CONFIDENCES,
    Decision,
    GivenOutput,
    Input,
    Output,
)
from streaming_bls.events.feedback import Feedback
from streaming_bls.events.prediction import Answer, Class, Request, Shown
from streaming_bls.features.bag_hashing import new_bags
from streaming_bls.features.bags import Bags, folded
from streaming_bls.features.templates import POSITION
from streaming_bls.features.tokeniser import has_token, tokenise
from streaming_bls.features.vectors import Slot
from streaming_bls.limits import MAX_TEXT_LENGTH
from streaming_bls.tasks.answers import confidences_of
from streaming_bls.tasks.descriptor import Rates
from streaming_bls.tasks.tag import TagTask
from streaming_bls.text.scanning import scan
from streaming_bls.text.tokeniser import Tokeniser

CLASSES_SHOWN = 5
_LONGEST_WORD = 24


class ClassifyTask(TagTask):
    annotation = "classes"
    training_settings = ("labels", "encoder", "base")
    tokeniser_version = 1
    classifier_head = "ForSequenceClassification"
    encodes_whole_texts = labels_whole_texts = True
    structure = None
    # A loss of 0 or 1 is a mark.
    users = MappingProxyType({"loss": "marks", "marks": "marks", "corrections": "corrections"})
    rates = Rates(softmax=0.06, regression=0.02, normalised=0.1, normalised_temperature=0.07)
    templates = ("",)
    base_templates = ("base[0]",)
    vector_slots = (Slot(POSITION, 0, 2.5),)

    def label_set(self, found: set[str]) -> tuple[str, ...]:
        if len(found) == 1 and not self.spec.labels and not self.spec.settings.new_labels:
            raise SettingsError(
                f"there is only one class, {min(found)!r}, and so nothing to tell apart; add texts "
                "of another, or declare it with --labels"
            )
        return super().label_set(found)

    def read_request(self, request: Request, tokeniser: Tokeniser | None = None) -> Input:
        for field in ("tokens", "columns", "sentences", "candidates", "context"):
            if getattr(request, field) is not None:
                raise EventError(
                    "invalid_request", f"the task classify takes `text`, not `{field}`"
                )
        if request.text is None:
            raise EventError("invalid_request", "a request needs `text`")
        return read_text(request.text)

    def sample_request(self) -> Request:
        return Request(text="One small step")

    @staticmethod
    def request_for(given: Input) -> Request:
        return replace(TagTask.request_for(given), tokens=None, text=given.tokens[0])

    @staticmethod
    def labelled(answer: Answer) -> Answer:
        return replace(answer, labels=[answer.label or ""])

    def sentences_of(self, given: Input) -> list[list[str]]:
        """A pretrained model expects to split words itself, but a script may have no spaces."""
        words = given.tokens[0].split()
        parts = (tokenise(word)[0] if len(word) > _LONGEST_WORD else [word] for word in words)
        return [[*chain.from_iterable(parts)]]

    def encoded(self, encoder: Encoder, inputs: Sequence[Input]) -> NDArray[np.float32]:
        """The mean over each text's words. A mean of many is short, so vectors get one length."""
        means = np.stack([encoder.encode(self.sentences_of(it))[0].mean(axis=0) for it in inputs])
        vectors = means[:, : encoder.spec.dimensions]
        vectors /= np.linalg.norm(vectors, axis=1, keepdims=True).clip(1e-6)
        return means

    def bags(self, inputs: Sequence[Input], bits: int) -> Bags:
        return bags_of([each.tokens[0] for each in inputs], bits)

    def add_rivals(self, outputs: Sequence[Output], chances: NDArray[np.float32]) -> None:
        """The other classes share what an answer's confidence leaves. Calibration may leave much,
        but no class passes the policy's best."""
        labels, rows = self.spec.labels, np.arange(len(outputs))
        others, answered = chances[:, : len(labels)] + 1e-30, self.actions(outputs)
        others[rows, answered] = 0
        best = np.argsort(-others, axis=1, kind="stable")[:, : min(len(labels), CLASSES_SHOWN) - 1]
        shares = others[rows[:, None], best] / others.sum(axis=1, keepdims=True).clip(1e-30)
        sure = np.frombuffer(b"".join([it.packed_confidence for it in outputs]), CONFIDENCE)
        most = np.where(chances.argmax(axis=1) == answered, sure, CONFIDENCE_STEPS)[:, None]
        steps = np.minimum(shares * (CONFIDENCE_STEPS - sure[:, None]), most).astype(np.int64)
        for output, names, own in zip(
            outputs, self._names[best].tolist(), steps.tolist(), strict=True
        ):
            output.rivals = dict(zip(names, own, strict=True))

    def fill_answers(
        self, answers: Sequence[Answer], inputs: Sequence[Input], outputs: Sequence[Output]
    ) -> None:
        for answer, output, sure in zip(answers, outputs, confidences_of(outputs), strict=True):
            (answer.label,), answer.confidence = self.answers(output), sure
            rivals = output.rivals or {}
            answer.classes = [
                Class(answer.label, sure[0] if sure else 1.0),
                *map(Class, rivals, map(CONFIDENCES.__getitem__, rivals.values())),
            ]

    def read_output(self, given: Input, output: Shown, field: str) -> GivenOutput:
        return read_class(output, field)

    def read_feedback(self, feedback: Feedback) -> Feedback:
        """A `label` corrects the only token, and the best and the worst loss are marks on it."""
        if feedback.label is not None:
            if feedback.corrections:
                raise EventError("invalid_feedback", "send `label` or `corrections`, not both")
            return replace(feedback, label=None, corrections={0: feedback.label}, loss=None)
        if feedback.loss in (0, 1) and not feedback.judges_tokens:
            return replace(feedback, wrong=[0] * int(feedback.loss), complete=None, part=None)
        return feedback

    def check_feedback(self, decision: Decision, feedback: Feedback) -> None:
        if feedback.label is not None and feedback.loss in (0, 1):
            is_right = [feedback.label] == self.answers(decision.output)
            if is_right == bool(feedback.loss):
                raise EventError("invalid_feedback", "`loss` and `label` contradict each other")
        super().check_feedback(decision, feedback)


def bags_of(texts: Sequence[str], bits: int) -> Bags:
    scanned, _, _ = scan([*map(folded, texts)], 1)
    return new_bags(scanned.codes, scanned.starts, scanned.tokens, scanned.firsts, bits)


def read_text(text: str) -> Input:
    if len(text) > MAX_TEXT_LENGTH:
        raise EventError(
            "too_large", f"the text has {len(text)} characters; the limit is {MAX_TEXT_LENGTH}"
        )
    if not has_token(text):
        raise EventError("invalid_request", "the text is empty")
    return Input([text])


def read_class(output: Shown, field: str) -> GivenOutput:
    labels = output.labels if output.label is None else [output.label, *(output.labels or ())]
    if len(labels or ()) != 1 or output.heads or output.spans:
        raise EventError("invalid_request", f"`{field}` needs one `label`")
    if output.confidence is not None and len(output.confidence) != 1:
        raise EventError("invalid_request", f"the `confidence` of `{field}` is a list of one")
    return GivenOutput(labels, None, output.confidence)
