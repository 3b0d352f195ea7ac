"""Translating a sentence. The only judgement of a translation is one of the whole."""

from collections.abc import Sequence

from streaming_bls.errors import EventError
from streaming_bls.events.decision import Input, Output
from streaming_bls.events.prediction import Answer, Request
from streaming_bls.limits import MAX_TRANSLATION_TOKENS
from streaming_bls.scores.metrics import Bleu
from streaming_bls.tasks.base import Task
from streaming_bls.tasks.sentences import read_sentence
from streaming_bls.text.tokeniser import Tokeniser


class TranslateTask(Task):
    annotation = "translations"
    metric = Bleu()
    training_settings = ("grammar", "language_model", "initial_weights")
    default_learner = "el"
    structure = "forest"
    is_slow = True

    def read_request(self, request: Request, tokeniser: Tokeniser | None = None) -> Input:
        if request.sentences is not None:
            raise EventError(
                "invalid_request", "the task translate takes one sentence, and no `sentences`"
            )
        return read_sentence(request, self.spec, tokeniser, MAX_TRANSLATION_TOKENS)

    def fill_answers(
        self, answers: Sequence[Answer], inputs: Sequence[Input], outputs: Sequence[Output]
    ) -> None:
        for answer, output in zip(answers, outputs, strict=True):
            answer.translation = output.translation
