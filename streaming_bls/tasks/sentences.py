"""Validating and tokenising the sentence of a request."""

from streaming_bls.errors import EventError
from streaming_bls.events.decision import Input
from streaming_bls.events.prediction import Request
from streaming_bls.limits import MAX_TOKEN_BYTES, MAX_TOKENS

# Texts up to here are tokenised before their length is judged.
_MAX_TEXT_LENGTH = 100 * MAX_TOKENS


def read_sentence(request: Request, columns: int, max_tokens: int = MAX_TOKENS) -> Input:
    """The tokens of a request, for a model that reads `columns` more inputs beside each."""
    if request.candidates is not None:
        raise _invalid("`candidates` are for the task rerank; send `tokens` or `text`")
    if request.text is None:
        if request.tokens is None:
            raise _invalid("a request needs `tokens` or `text`")
        given = Input(request.tokens, request.columns or [])
    elif request.tokens is not None:
        raise _invalid("send `tokens` or `text`, not both")
    else:
        given = _tokenised(request.text, request)
    length = len(given.tokens)
    if not length:
        raise _invalid("the sentence has no tokens")
    if length > max_tokens:
        raise EventError(
            "too_large", f"the sentence has {length} tokens; the limit is {max_tokens}"
        )
    if len(given.columns) != columns:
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
    return given


def _tokenised(text: str, request: Request) -> Input:
    # Imported here: its patterns take a while to compile, and most requests bring tokens.
    from streaming_bls.features.tokeniser import tokenise

    if len(text) > _MAX_TEXT_LENGTH:
        raise EventError(
            "too_large", f"the text has {len(text)} characters; the limit is {_MAX_TEXT_LENGTH}"
        )
    tokens, offsets = tokenise(text, request.offset_unit or "codepoint")
    return Input(tokens, request.columns or [], offsets)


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
