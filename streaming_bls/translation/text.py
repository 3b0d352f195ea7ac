"""Shared code of the text formats of grammars, language models and weights."""

from streaming_bls.translation.arrays import LARGEST_NUMBER


def split_words(text: str) -> list[str]:
    """Only spaces and tabs divide: to the tools that write these files, others are letters."""
    return list(filter(None, text.replace("\t", " ").split(" ")))


def read_number(text: str) -> float:
    try:
        number = float(text)
    except ValueError:
        raise ValueError(f"`{text}` is not a number") from None
    if not abs(number) <= LARGEST_NUMBER:
        raise ValueError(f"`{text}` is out of range")
    return number
