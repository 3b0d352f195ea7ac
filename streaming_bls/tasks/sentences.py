"""Validating and tokenising the sentence of a request."""

from collections.abc import Sequence

from streaming_bls.errors import EventError
from streaming_bls.events.decision import Input
from streaming_bls.events.prediction import Request
from streaming_bls.limits import MAX_TOKEN_BYTES, MAX_TOKENS
from streaming_bls.spec import Spec
from streaming_bls.text.tokeniser import SplitAhead, Tokeniser

# Texts up to here are tokenised before their length is judged.
_MAX_TEXT_LENGTH = 100 * MAX_TOKENS
_LONGEST_AHEAD = 4 * MAX_TOKENS  # A longer one gains nothing by company.


def read_sentence(
    request: Request, spec: Spec, tokeniser: Tokeniser | None, max_tokens: int = MAX_TOKENS
) -> Input:
    """The tokens of a request, with the inputs that the model reads beside each."""
    if request.candidates is not None or request.context is not None:
        raise _invalid(
            "`candidates` and `context` are for the task rerank; send `tokens` or `text`"
        )
    tokeniser = tokeniser or Tokeniser(spec.tokeniser_version)
    if request.text is None:
        if request.tokens is None:
            raise _invalid("a request needs `tokens` or `text`")
        given = Input(request.tokens, sentences=_sentence_starts(request))
    elif request.tokens is not None or request.sentences is not None:
        raise _invalid("send `tokens` or `text`, not both; `sentences` goes with `tokens`")
    elif len(request.text) > _MAX_TEXT_LENGTH:
        raise EventError(
            "too_large",
            f"the text has {len(request.text)} characters; the limit is {_MAX_TEXT_LENGTH}",
        )
    else:
        given = tokeniser.split(request.text, request.offset_unit)
    given.columns, columns = request.columns or [], spec.columns
    length = len(given.tokens)
    if not length:
        raise _invalid("the sentence has no tokens")
    if length > max_tokens:
        raise EventError(
            "too_large", f"the sentence has {length} tokens; the limit is {max_tokens}"
        )
    if len(given.columns) != columns and (given.columns or not spec.tags):
        raise _invalid(
            f"the model reads {columns} input column(s) beside the tokens, "
            f"and `columns` has {len(given.columns)}"
        )
    if "" in given.tokens:
        raise _invalid(f"token {given.tokens.index('')} is empty")
    _check_sizes(given.tokens)
    for column in given.columns:
        if len(column) != length:
            raise _invalid(f"a column has {len(column)} values for {length} tokens")
        _check_sizes(column)
    tokeniser.respell(given)
    return given


def split_ahead(requests: Sequence[Request], tokeniser: Tokeniser) -> Tokeniser:
    """One to read these requests with, which has split their texts together."""
    texts = [it.text for it in requests if it.text and len(it.text) <= _LONGEST_AHEAD]
    return SplitAhead(tokeniser, texts) if len(texts) > 1 and tokeniser.version > 1 else tokeniser


def _sentence_starts(request: Request) -> list[int] | None:
    if request.sentences is None:
        return None
    starts = [first for first, _ in request.sentences]
    ends = [*starts[1:], len(request.tokens or ())]
    if starts[:1] != [0] or any(
        not first < end == following
        for (first, end), following in zip(request.sentences, ends, strict=True)
    ):
        raise _invalid("`sentences` must be ranges that cover the tokens in order, with no gap")
    return starts[1:]


def _check_sizes(strings: list[str]) -> None:
    try:
        if len("".join(strings).encode()) <= MAX_TOKEN_BYTES:
            return
    except UnicodeEncodeError as error:
        raise _invalid("a token holds half of a surrogate pair") from error
    for position, string in enumerate(strings):
        if (size := len(string.encode())) > MAX_TOKEN_BYTES:
            raise EventError(
                "too_large", f"token {position} has {size} bytes; the limit is {MAX_TOKEN_BYTES}"
            )


def _invalid(message: str) -> EventError:
    return EventError("invalid_request", message)
