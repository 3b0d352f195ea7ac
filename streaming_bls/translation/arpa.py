"""Language models in the ARPA format, as SRILM and KenLM write them."""

import re
from collections.abc import Iterator
from pathlib import Path

import numpy as np

from streaming_bls.errors import FileError
from streaming_bls.files import read_lines, write_lines
from streaming_bls.translation.arrays import pack_words, unpack_words
from streaming_bls.translation.kneser_ney import NEVER
from streaming_bls.translation.language_model import MARKERS, NGrams
from streaming_bls.translation.text import read_number, split_words

_COUNT = re.compile(r"ngram\s+([0-9]+)\s*=\s*([0-9]+)")
_SECTION = re.compile(r"\\([0-9]+)-grams:")

# The log probability and back-off weight of each n-gram, as a tuple of word numbers.
_Entries = dict[tuple[int, ...], tuple[float, float]]


def read_arpa(path: Path) -> NGrams:
    numbers = {marker: number for number, marker in enumerate(MARKERS)}
    entries: _Entries = {}
    unread: dict[int, int] = {}
    length, line = 0, ""
    for number, raw in enumerate(read_lines(path), 1):
        if (line := raw.strip(" \t")) == "\\end\\":
            break
        if line[:1] == "\\" and (section := _SECTION.fullmatch(line)):
            length = int(section[1])
            if length not in unread:
                raise FileError(path, f"the header has no line `ngram {length}=COUNT`", number)
        elif not length:
            if count := _COUNT.fullmatch(line):
                unread[int(count[1])] = int(count[2])
        elif line:
            try:
                _add(split_words(line), length, numbers, entries)
            except ValueError as error:
                raise FileError(path, str(error), number) from error
            unread[length] -= 1
    if not entries:
        raise FileError(path, "not a language model in the ARPA text format")
    if line != "\\end\\" or any(unread.values()):
        raise FileError(
            path, "the n-grams are not as many as the header says, or `\\end\\` is missing"
        )
    return _as_ngrams(list(numbers), entries)


def write_arpa(path: Path, ngrams: NGrams) -> None:
    write_lines(path, _lines(ngrams))


def _add(fields: list[str], length: int, numbers: dict[str, int], entries: _Entries) -> None:
    if not length < len(fields) <= length + 2:
        raise ValueError(f"expected a log probability, {length} words and maybe a back-off weight")
    if length == 1:
        numbers.setdefault(fields[1], len(numbers))
    try:
        ngram = tuple([numbers[word] for word in fields[1 : length + 1]])
    except KeyError as error:
        raise ValueError(f"the word {error} is not among the 1-grams") from error
    if ngram in entries:
        raise ValueError("this n-gram is listed twice")
    backoff = _read_log(fields[-1]) if len(fields) > length + 1 else 0.0
    entries[ngram] = _read_log(fields[0]), backoff


def _read_log(text: str) -> float:
    return NEVER if text == "-inf" else read_number(text)


def _as_ngrams(words: list[str], entries: _Entries) -> NGrams:
    entries[()] = 0.0, 0.0
    for marker in range(len(MARKERS)):
        entries.setdefault((marker,), (NEVER, 0.0))
    for ngram in list(entries):
        _complete(ngram, entries)
    order = sorted(entries, key=lambda ngram: (len(ngram), ngram[0] if len(ngram) == 1 else 0))
    index = {ngram: place for place, ngram in enumerate(order)}
    log_probability, backoff = np.array([entries[ngram] for ngram in order], np.float32).T.copy()
    backoff[[len(ngram) == len(order[-1]) for ngram in order]] = 0.0
    return NGrams(
        pack_words(words),
        np.array([index[ngram[:-1]] for ngram in order], np.int32),
        np.array([ngram[-1] if ngram else 0 for ngram in order], np.int32),
        log_probability,
        backoff,
    )


def _complete(ngram: tuple[int, ...], entries: _Entries) -> None:
    """Put back the prefixes and suffixes that pruning removed, with the scores they back off to."""
    for part in (ngram[:-1], ngram[1:]):
        if part not in entries:
            _complete(part, entries)
            entries[part] = entries[part[:-1]][1] + entries[part[1:]][0], 0.0


def _lines(ngrams: NGrams) -> Iterator[str]:
    words, texts, lengths = unpack_words(ngrams.words), [""], [0]
    for context, word in zip(ngrams.context[1:].tolist(), ngrams.word[1:].tolist(), strict=True):
        texts.append(f"{texts[context]} {words[word]}" if context else words[word])
        lengths.append(lengths[context] + 1)
    yield "\\data\\"
    for length, count in enumerate(np.bincount(lengths)[1:], 1):
        yield f"ngram {length}={count}"
    scores, backoffs = ngrams.log_probability.tolist(), ngrams.backoff.tolist()
    for ngram in range(1, len(texts)):
        if lengths[ngram] > lengths[ngram - 1]:
            yield f"\n\\{lengths[ngram]}-grams:"
        backoff = f"\t{backoffs[ngram]:.7g}" if lengths[ngram] < lengths[-1] else ""
        yield f"{scores[ngram]:.7g}\t{texts[ngram]}{backoff}"
    yield "\n\\end\\"
