import gzip
import random
from collections import Counter

import numpy as np
import pytest

from streaming_bls.errors import FileError
from streaming_bls.translation.arpa import read_arpa, write_arpa
from streaming_bls.translation.arrays import unpack_words
from streaming_bls.translation.kneser_ney import estimate_ngrams
from tests.support.ngrams import arpa_text, entries_in, random_entries, slow_word_score


def zipf_text(sentences):
    chance, words = random.Random(1), [f"w{rank}" for rank in range(300)]
    weights = [1 / (rank + 1) ** 1.2 for rank in range(len(words))]
    return [chance.choices(words, weights, k=chance.randrange(9)) for _ in range(sentences)]


def estimated_entries(tmp_path, text, order):
    write_arpa(tmp_path / "model.arpa", estimate_ngrams(text, order))
    return entries_in((tmp_path / "model.arpa").read_text())


def slow_kneser_ney(text, order):
    padded = [("<s>", *sentence, "</s>") for sentence in text]
    seen = Counter(
        words[at : at + length]
        for words in padded
        for length in range(1, order + 1)
        for at in range(len(words) - length + 1)
    )
    preceded = Counter(ngram[1:] for ngram in seen)
    counts = {
        ngram: times if len(ngram) == order or ngram[0] == "<s>" else preceded[ngram]
        for ngram, times in seen.items()
        if ngram != ("<s>",)
    }

    def discounts(length):
        n = Counter(times for ngram, times in counts.items() if len(ngram) == length)
        return [0, *(k - (k + 1) * n[1] / (n[1] + 2 * n[2]) * n[k + 1] / n[k] for k in (1, 2, 3))]

    def probability(ngram):
        if not ngram:
            return 1 / (1 + sum(len(each) == 1 for each in counts))  # With <unk>.
        rivals = [times for each, times in counts.items() if each[:-1] == ngram[:-1]]
        taken = discounts(len(ngram))
        freed = sum(taken[min(times, 3)] for times in rivals)
        kept = counts[ngram] - taken[min(counts[ngram], 3)]
        return (kept + freed * probability(ngram[1:])) / sum(rivals)

    return list(counts), probability


def test_estimates_are_modified_kneser_ney(tmp_path):
    text = zipf_text(400)
    entries = estimated_entries(tmp_path, text, 3)
    ngrams, probability = slow_kneser_ney(text, 3)
    assert entries.keys() == {*ngrams, ("<s>",), ("<unk>",)}
    for ngram in ngrams[::20]:
        assert 10 ** entries[ngram][0] == pytest.approx(probability(ngram), rel=1e-5)


@pytest.mark.parametrize(("sentences", "order"), [(400, 1), (400, 4), (2, 3), (1, 8)])
def test_every_context_gives_a_distribution(tmp_path, sentences, order):
    entries = estimated_entries(tmp_path, zipf_text(sentences), order)
    words = [ngram[0] for ngram in entries if len(ngram) == 1]
    for context in [(), *list(entries)[:: 1 + len(entries) // 40]]:
        total = sum(10 ** slow_word_score(entries, context, word) for word in words)
        assert total == pytest.approx(1, abs=1e-4)


def test_markers_in_the_text_are_unknown_words(tmp_path):
    entries = estimated_entries(tmp_path, [["a", "<s>", "</s>"]], 2)
    assert ("a", "<unk>") in entries and ("a", "<s>") not in entries


def test_a_model_survives_its_file(tmp_path):
    ngrams = estimate_ngrams([*zipf_text(50), ["no\xa0break", "é"]], 3)
    write_arpa(tmp_path / "model.arpa.gz", ngrams)
    assert gzip.decompress((tmp_path / "model.arpa.gz").read_bytes()).startswith(b"\\data\\")
    for written, read in zip(ngrams, read_arpa(tmp_path / "model.arpa.gz"), strict=True):
        np.testing.assert_allclose(read, written, atol=1e-5)


def test_missing_markers_are_added(tmp_path):
    (tmp_path / "model").write_text(arpa_text({("a",): (-0.5, 0), ("<s>",): ("-inf", 0)}))
    ngrams = read_arpa(tmp_path / "model")
    assert unpack_words(ngrams.words) == ["<unk>", "<s>", "</s>", "a"]
    assert ngrams.log_probability.tolist() == [0, -99, -99, -99, -0.5]


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        (lambda text: text[: len(text) // 2].rpartition("\n")[0], "not as many as the header"),
        (lambda text: text.replace("ngram 2=", "ngram 2=1"), "not as many as the header"),
        (lambda text: text.replace("ngram 2", "ngram 3"), r":12: the header has no line"),
        (lambda text: text.replace("\ta\t", "\tb\t").replace("\ta\n", "\tb\n"), "'a' is not among"),
        (lambda text: text.replace("\\1-grams:\n", "\\1-grams:\nnan x\n"), ":6: `nan` is out of"),
        (lambda text: text.replace("\\1-grams:\n", "\\1-grams:\n-1\n"), ":6: expected a log"),
        (lambda text: text.replace("\\1-grams:\n", "\\1-grams:\n-1 <unk>\n"), ":7: .* twice"),
        (lambda text: "the cat sat\n", "not a language model"),
    ],
)
def test_a_damaged_file_is_refused(tmp_path, damage, message):
    text = arpa_text(random_entries(random.Random(0), ["a", "c"], 2))
    (tmp_path / "model").write_text(damage(text))
    with pytest.raises(FileError, match=message):
        read_arpa(tmp_path / "model")
