"""Building a grammar and a language model from word-aligned text."""

from collections.abc import Sequence
from itertools import chain
from pathlib import Path
from typing import NamedTuple

from streaming_bls.corpora.datasets import locate
from streaming_bls.files import read_lines
from streaming_bls.settings.grammar import GrammarSettings
from streaming_bls.translation.aligned import AlignedPair, words_of
from streaming_bls.translation.arpa import write_arpa
from streaming_bls.translation.extraction import extract_rules
from streaming_bls.translation.grammar_file import write_rules
from streaming_bls.translation.kneser_ney import estimate_ngrams

GRAMMAR_FILE, LANGUAGE_MODEL_FILE = "grammar.scfg.gz", "language-model.arpa.gz"


class Built(NamedTuple):
    grammar: Path
    rules: int
    language_model: Path
    ngrams: int


def build_system(pairs: Sequence[AlignedPair], settings: GrammarSettings, directory: Path) -> Built:
    if settings.swap:
        pairs = [pair.swapped() for pair in pairs]
    lines = read_lines(locate(settings.monolingual)) if settings.monolingual else []
    more = (words_of(line, settings.lowercase) for line in lines if line.strip())
    ngrams = estimate_ngrams(chain((pair.target for pair in pairs), more), settings.ngram_order)
    rules = extract_rules(pairs, min_count=settings.min_count, translations=settings.translations)
    grammar, language_model = directory / GRAMMAR_FILE, directory / LANGUAGE_MODEL_FILE
    written = write_rules(grammar, rules)
    write_arpa(language_model, ngrams)
    return Built(grammar, written, language_model, len(ngrams.word) - 1)
