"""Fitting a tokeniser to a corpus: to its raw text where it has some, and else to its tokens."""

from collections import Counter, defaultdict
from collections.abc import Callable, Iterator, Sequence
from itertools import chain
from typing import Any, NamedTuple

import msgspec
import numpy as np
from numpy.typing import NDArray

from streaming_bls.events.example import Example, Written
from streaming_bls.features.tokeniser import token_offsets
from streaming_bls.text import boundaries
from streaming_bls.text.alignment import find_tokens
from streaming_bls.text.detokenising import detokenise, split_links
from streaming_bls.text.documents import split_examples
from streaming_bls.text.plain import Offsets, plain, plain_token
from streaming_bls.text.sentence_rules import CLOSERS, after_breaks, after_punctuation, is_terminal
from streaming_bls.text.spelling import find_spelling
from streaming_bls.text.tokeniser import (
    BREAKS,
    CONVENTIONS,
    LEXICON,
    NEWEST,
    SENTENCES,
    TOKENS,
    Conventions,
    flags,
)

_EPOCHS = 8
_MOST_CHARACTERS = 1_200_000  # Of a larger corpus, the first so many.
_LEFT_SPACED = 4  # One in so many sentences without text is learned as people paste tokens.
_SEVERAL = 0.15  # With more sentences than this inside each, a corpus's units are tweets or texts.
_LONGEST_CHAIN = 3
# The shares of tokens from which a space in a token, or a cut in a word, is a way of the language.
_SPACED_TOKENS, _CUT_WORDS = 0.001, 0.01
Tensors = dict[str, NDArray[Any]]


class _Sentence(NamedTuple):
    text: str
    offsets: Offsets
    continues: bool | None  # Whether it is in the paragraph of the last one, if the file says.

    @property
    def tokens(self) -> list[str]:
        return [self.text[start:end] for start, end in self.offsets]


class _Paragraph(NamedTuple):
    text: str
    offsets: Offsets
    starts: list[int]  # The first token of each sentence.


def fit_tokeniser(
    texts: Sequence[Example], continues: Callable[[str], bool] = lambda label: False
) -> Tensors:
    """The constants of the newest `Tokeniser`. No sentence begins at a label that `continues`."""
    if not (examples := split_examples(texts, continues)):
        return {}
    counts = Counter(chain.from_iterable(example.input.tokens for example in examples))
    contractions: dict[str, Counter[str]] = defaultdict(Counter)
    for example in examples:
        for first, end, written in example.written.contractions if example.written else ():
            if written != "".join(example.input.tokens[first:end]):
                contractions[written][example.input.tokens[first]] += 1
    sentences = list(_sentences(examples, split_links(counts)))
    inner = sum(len(after_punctuation(each.tokens, each.offsets)) for each in sentences)
    are_texts = inner > _SEVERAL * len(sentences) and not any(it.input.text for it in texts)
    # Joined, they show what follows a full stop, which would else be seen only in abbreviations.
    paragraphs = [
        _joined(each)
        for each in ([[it] for it in sentences] if are_texts else _paragraphs(sentences))
    ]
    spaced = sum(count for token, count in counts.items() if len(token.split()) > 1)
    learned, opened = _fit_tokens(paragraphs, spaced > _SPACED_TOKENS * counts.total())
    conventions = msgspec.json.encode(Conventions(find_spelling(counts, contractions), opened))
    learned[CONVENTIONS] = np.frombuffer(bytearray(conventions), np.uint8)
    learned |= _fit_breaks(texts, continues)
    return learned if are_texts else learned | _fit_sentences(paragraphs)


def _sentences(examples: Sequence[Example], links: set[str]) -> Iterator[_Sentence]:
    # Text that is only the tokens between spaces shows nothing of how people write.
    has_text = any(it.written and it.written.text.split() != it.input.tokens for it in examples)
    characters = 0
    for number, example in enumerate(examples):
        if characters > _MOST_CHARACTERS:
            return
        tokens = [*map(plain_token, example.input.tokens)]
        found = _as_written(tokens, example.written) if has_text and example.written else None
        if found is None and number % _LEFT_SPACED == _LEFT_SPACED - 1:
            text = " ".join(tokens)
            found = _Sentence(text, find_tokens(text, tokens) or [], None)
        yield (found := found or _Sentence(*detokenise(tokens, links), None))
        characters += len(found.text)


def _as_written(tokens: list[str], written: Written) -> _Sentence | None:
    """A contraction whose words are not its parts, as `im` is not `in` and `dem`, stays whole."""
    for first, end, contraction in reversed(written.contractions):
        if (contraction := plain_token(contraction)) != "".join(tokens[first:end]):
            tokens = [*tokens[:first], contraction, *tokens[end:]]
    text = plain(written.text).text.strip()
    offsets = find_tokens(text, tokens)
    return _Sentence(text, offsets, written.continues) if offsets else None


def _fit_tokens(paragraphs: list[_Paragraph], at_spaces: bool) -> tuple[Tensors, int]:
    lexicon, texts, cut = np.zeros(1 << boundaries.BITS, np.uint8), [], 0
    for text, offsets, _ in paragraphs:
        gold, ruled = (
            boundaries.new_text(text, each) for each in (offsets, token_offsets(text, NEWEST))
        )
        inside = np.zeros(len(text), np.bool_)
        for start, end in offsets:
            inside[start + 1 : end] = True
        boundaries.count_words(gold, lexicon)
        cut += boundaries.note_cut_words(ruled, inside, lexicon)
        texts.append((gold, ruled, inside))
    in_any_word = cut > _CUT_WORDS * sum(len(each.offsets) for each in paragraphs)
    opened = boundaries.AT_SPACES * at_spaces | boundaries.IN_ANY_WORD * in_any_word
    gaps = []
    for gold, ruled, inside in texts:
        positions, verdicts, rows = boundaries.gap_features(ruled, lexicon, opened, gold.tokens)
        gaps.append((rows.copy(), verdicts, ~inside[positions]))
    weights = _fitted(TOKENS, gaps)
    return weights and weights | _stored(LEXICON, lexicon), opened


def _fit_sentences(paragraphs: list[_Paragraph]) -> Tensors:
    gaps = []
    for text, offsets, starts in paragraphs:
        ruled, truth = np.zeros((2, len(offsets)), np.bool_)
        ruled[after_punctuation([text[start:end] for start, end in offsets], offsets)] = True
        truth[starts] = True
        firsts, rows = boundaries.end_features(boundaries.new_text(text, offsets), ruled)
        gaps.append((rows.copy(), ruled[firsts], truth[firsts]))
    return _fitted(SENTENCES, gaps)


def _fit_breaks(examples: Sequence[Example], continues: Callable[[str], bool]) -> Tensors:
    """Of the line breaks at which the rules end a sentence, which lie inside a span."""
    gaps = []
    for example in examples:
        text, labels = plain(example.input.text or "").text, example.labels
        if (
            labels
            and not text.isprintable()
            and (offsets := find_tokens(text, example.input.tokens))
        ):
            ruled = flags(after_breaks(text, offsets), offsets)
            firsts, rows = boundaries.end_features(boundaries.new_text(text, offsets), ruled)
            truth, asked = np.array([not continues(it) for it in labels]), ruled[firsts]
            gaps.append((rows[asked], asked[asked], truth[firsts[asked]]))
    return _fitted(BREAKS, gaps) if gaps else {}


def _joined(sentences: list[_Sentence]) -> _Paragraph:
    pieces, offsets, starts, length = list[str](), list[tuple[int, int]](), [], 0
    for sentence in sentences:
        space = " " if pieces and not "\u3000" < pieces[-1][-1:] < "\uff65" else ""
        starts.append(len(offsets))
        length += len(space)
        offsets += [(start + length, end + length) for start, end in sentence.offsets]
        length += len(sentence.text)
        pieces += [space, sentence.text]
    return _Paragraph("".join(pieces), offsets, starts)


def _paragraphs(sentences: list[_Sentence]) -> Iterator[list[_Sentence]]:
    """Where the file does not say, a paragraph ends with a sentence that has no final mark."""
    paragraph: list[_Sentence] = []
    for sentence in sentences:
        continues = sentence.continues
        if continues is None and paragraph:
            ending = [token for token in paragraph[-1].tokens if token not in CLOSERS][-1:]
            continues = any(map(is_terminal, ending)) and len(paragraph) < _LONGEST_CHAIN
        if paragraph and not continues:
            yield paragraph
            paragraph = []
        paragraph.append(sentence)
    yield paragraph


def _fitted(name: str, gaps: Sequence[tuple[NDArray[Any], ...]]) -> Tensors:
    """Nothing, if the rules are always right."""
    rows, verdicts, truth = map(np.concatenate, zip(*gaps, strict=True))
    if np.array_equal(verdicts, truth):
        return {}
    shuffler = np.random.default_rng(0)
    orders = np.array([shuffler.permutation(len(rows)) for _ in range(_EPOCHS)], np.int32)
    return _stored(name, boundaries.fit_weights(rows, verdicts, truth, orders))


def _stored(name: str, table: NDArray[Any]) -> Tensors:
    rows = np.flatnonzero(table).astype(np.int32)
    return {f"{name}.rows": rows, f"{name}.values": table[rows]}
