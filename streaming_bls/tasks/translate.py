"""Translating a sentence. The only judgement of a translation is one of the whole."""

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

    def fill_answer(self, answer: Answer, given: Input, output: Output) -> None:
        answer.translation = output.translation
