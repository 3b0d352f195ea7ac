"""A back-off n-gram model as an automaton whose states are its n-grams. Logs are to base 10."""

from typing import NamedTuple

import numpy as np

from streaming_bls.compiled import inlined, kernel
from streaming_bls.translation.arrays import (
    Bytes,
    Floats,
    Ints,
    check_indices,
    check_vector,
    unpack_words,
    wide,
)
from streaming_bls.translation.trie import ROOT, child, index_trie

MARKERS = ("<unk>", "<s>", "</s>")
UNKNOWN, START, END = range(len(MARKERS))


class NGrams(NamedTuple):
    """The model as it is stored. N-gram 0 is empty, and n-gram w + 1 is the word w alone.

    Shorter n-grams come first, and every prefix and suffix of an n-gram is present.
    """

    words: Bytes  # These begin with `MARKERS`.
    context: Ints  # The n-gram without its last word.
    word: Ints
    log_probability: Floats
    backoff: Floats


class LanguageModel(NamedTuple):
    """The model as kernels use it."""

    order: int
    slots: Ints
    context: Ints
    word: Ints
    suffix: Ints  # The n-gram without its first word.
    length: Ints
    log_probability: Floats
    backoff: Floats


class Fragment(NamedTuple):
    """A run of words: its score, and all of it that can matter to the words on either side.

    The words of `left` are scored for now without the context that may come before them. Keeping
    only n-grams that the model has lets more fragments share a state (Heafield et al. 2011).
    """

    left: int  # The longest n-gram that begins the run and could be extended leftwards.
    closed: bool  # Whether there is more to the run than `left`.
    right: int  # The context for the next word.
    score: float


def index_ngrams(ngrams: NGrams) -> LanguageModel:
    """Raises ValueError if the arrays are not a model."""
    size, vocabulary = len(ngrams.context), len(unpack_words(ngrams.words))
    check_indices("the n-grams' words", ngrams.word, 0, vocabulary, size)
    check_vector("the n-grams' probabilities", ngrams.log_probability, np.float32, size)
    check_vector("the n-grams' back-off weights", ngrams.backoff, np.float32, size)
    slots = index_trie(ngrams.context, ngrams.word)
    if (
        vocabulary < len(MARKERS)
        or not np.array_equal(ngrams.word[1 : vocabulary + 1], np.arange(vocabulary))
        or ngrams.context[: vocabulary + 1].any()
    ):
        raise ValueError("the language model does not begin with its words")
    suffix, length = np.zeros((2, size), np.int32)
    if not _link(slots, ngrams.context, ngrams.word, suffix, length):
        raise ValueError("the language model lacks the suffix of an n-gram")
    return LanguageModel(
        int(length.max()),
        slots,
        ngrams.context,
        ngrams.word,
        suffix,
        length,
        ngrams.log_probability,
        ngrams.backoff,
    )


@inlined
def empty_fragment() -> Fragment:
    return Fragment(ROOT, False, ROOT, 0.0)


@inlined
def sentence_start() -> Fragment:
    return Fragment(ROOT, True, START + 1, 0.0)


@inlined
def append_word(model: LanguageModel, fragment: Fragment, word: int) -> Fragment:
    context, score, found = fragment.right, fragment.score, word + 1
    while context != ROOT:
        longer = child(model.slots, context, word)
        if longer:
            found = longer
            break
        score += model.backoff[context]
        context = model.suffix[context]
    score += model.log_probability[found]
    if model.length[found] == model.order:
        return Fragment(fragment.left, True, wide(model.suffix[found]), score)
    if fragment.closed or context != fragment.left:
        return Fragment(fragment.left, True, found, score)
    return Fragment(found, False, found, score)


@inlined
def append_fragment(model: LanguageModel, fragment: Fragment, more: Fragment) -> Fragment:
    """Join two runs. The score gains what the join changes, not `more.score`."""
    if fragment.left == ROOT and not fragment.closed:
        return Fragment(more.left, more.closed, more.right, fragment.score)
    length, provisional = model.length[more.left], 0.0
    for position in range(length):
        prefix = more.left
        for _ in range(length - position - 1):
            prefix = model.context[prefix]
        provisional += model.log_probability[prefix]
        fragment = append_word(model, fragment, model.word[prefix])
    context, score = fragment.right, fragment.score - provisional
    if not more.closed:
        return Fragment(fragment.left, fragment.closed, context, score)
    # The word after `more.left` matches none of the longer contexts that it has now gained.
    while model.length[context] > length:
        score += model.backoff[context]
        context = model.suffix[context]
    return Fragment(fragment.left, True, more.right, score)


@kernel
def _link(slots: Ints, contexts: Ints, words: Ints, suffix: Ints, length: Ints) -> bool:
    for ngram in range(1, len(contexts)):
        length[ngram] = length[contexts[ngram]] + 1
        if contexts[ngram] != ROOT:
            suffix[ngram] = child(slots, suffix[contexts[ngram]], words[ngram])
            if not 0 < suffix[ngram] < ngram:
                return False
    return True
