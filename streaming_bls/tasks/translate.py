"""Translating a sentence. The only judgement of a translation is one of the whole."""

from streaming_bls.errors import EventError
from streaming_bls.events.decision import Input, Output
from streaming_bls.events.prediction import Answer, Request
from streaming_bls.features.tokeniser import tokenise
from streaming_bls.limits import MAX_TOKEN_BYTES, MAX_TRANSLATION_TOKENS
from streaming_bls.tasks.base import Task


class TranslateTask(Task):
    metric = "bleu"

    def read_request(self, request: Request) -> Input:
        if request.candidates is not None or request.columns:
            raise EventError("invalid_request", "translate takes no `candidates` or `columns`")
        if (request.tokens is None) == (request.text is None):
            raise EventError("invalid_request", "send either `tokens` or `text`")
        given = Input(request.tokens or [])
        if request.text is not None:
            given.tokens, given.offsets = tokenise(request.text, request.offset_unit)
        if not given.tokens or not all(given.tokens):
            raise EventError("invalid_request", "the sentence, or one of its tokens, is empty")
        if len(given.tokens) > MAX_TRANSLATION_TOKENS:
            raise EventError(
                "too_large",
                f"the sentence has {len(given.tokens)} tokens, and translate takes at most "
                f"{MAX_TRANSLATION_TOKENS}; send a sentence at a time",
            )
        if any(len(token.encode(errors="replace")) > MAX_TOKEN_BYTES for token in given.tokens):
            raise EventError("too_large", f"a token has more than {MAX_TOKEN_BYTES} bytes")
        return given

    def fill_answer(self, answer: Answer, given: Input, output: Output) -> None:
        answer.translation = output.translation
