"""Translating a sentence. The only judgement of a translation is one of the whole."""

from collections.abc import Sequence

from streaming_bls.events.decision import Input, Output
from streaming_bls.events.prediction import Answer, Request
from streaming_bls.limits import MAX_TRANSLATION_TOKENS
from streaming_bls.tasks.base import Task
from streaming_bls.tasks.sentences import read_sentence
from streaming_bls.text.tokeniser import Tokeniser


class TranslateTask(Task):
    metric = "bleu"

    def read_request(self, request: Request, tokeniser: Tokeniser | None = None) -> Input:
        return read_sentence(request, self.spec, tokeniser, MAX_TRANSLATION_TOKENS)

    def fill_answers(
        self, answers: Sequence[Answer], inputs: Sequence[Input], outputs: Sequence[Output]
    ) -> None:
        for answer, output in zip(answers, outputs, strict=True):
            answer.translation = output.translation
