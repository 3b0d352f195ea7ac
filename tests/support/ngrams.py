"""A back-off language model by the book, and random ones to hold the real one against."""

import itertools


def random_entries(chance, words, order):
    """Arbitrary scores, with n-grams missing at random as pruning would leave them."""
    entries = {}
    for length in range(1, order + 1):
        for ngram in itertools.product(["<unk>", "<s>", "</s>", *words], repeat=length):
            if length == 1 or chance.random() < 0.6 ** (length - 1):
                backoff = -chance.randrange(8) / 8 if length < order else 0.0
                entries[ngram] = -chance.randrange(1, 24) / 8, backoff
    return entries


def arpa_text(entries):
    lengths = sorted({len(ngram) for ngram in entries})
    lines = ["\\data\\", *(f"ngram {n}={sum(len(each) == n for each in entries)}" for n in lengths)]
    for length in lengths:
        lines += ["", f"\\{length}-grams:"]
        lines += [
            f"{score}\t{' '.join(ngram)}" + (f"\t{backoff}" if backoff else "")
            for ngram, (score, backoff) in entries.items()
            if len(ngram) == length
        ]
    return "\n".join([*lines, "", "\\end\\", ""])


def entries_in(text):
    rows = [line.split("\t") for line in text.splitlines() if "\t" in line]
    return {tuple(row[1].split()): (float(row[0]), float((*row, 0)[2])) for row in rows}


def slow_word_score(entries, context, word):
    if (*context, word) in entries:
        return entries[(*context, word)][0]
    return entries.get(tuple(context), (0, 0))[1] + slow_word_score(entries, context[1:], word)


def slow_sentence_score(entries, words):
    padded = ["<s>", *(word if (word,) in entries else "<unk>" for word in words), "</s>"]
    return sum(slow_word_score(entries, padded[:at], padded[at]) for at in range(1, len(padded)))
