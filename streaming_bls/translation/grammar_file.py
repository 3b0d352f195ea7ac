"""Grammars in the Hiero format: `[X] ||| source ||| target ||| features`, a rule to a line."""

import re
from collections.abc import Iterable, Iterator
from functools import lru_cache
from pathlib import Path

from streaming_bls.errors import FileError
from streaming_bls.files import read_lines, write_lines
from streaming_bls.translation.grammar import GrammarRule
from streaming_bls.translation.text import read_number, split_words

# [X,1], or [X] on the source side and [1] on the target side.
_NONTERMINAL = re.compile(r"\[(?:(?P<name>[^\s,\[\]]+),)?(?P<index>[0-9])\]|\[X\]")
_GLUE = re.compile(r"\[(S|GOAL|Goal)\]\s*\|\|\|\s*(\[\1(,1)?\]\s+)?\[[XS](,[12])?\]\s*\|\|\|")


def read_rules(path: Path) -> Iterator[GrammarRule]:
    """Glue rules are passed over, since every grammar has them built in."""
    found = False
    for number, line in enumerate(read_lines(path), 1):
        line = line.strip(" \t")
        if line and not line.startswith("#") and not _GLUE.match(line):
            try:
                yield _read_rule(line)
            except ValueError as error:
                raise FileError(path, str(error), number) from error
            found = True
    if not found:
        raise FileError(path, "the grammar has no rules")


def write_rules(path: Path, rules: Iterable[GrammarRule]) -> int:
    """Write and count the rules, less those with a word that the format would take for syntax."""
    lines = (
        f"[X] ||| {_side(source)} ||| {_side(target)} ||| "
        + " ".join([f"{name}={value:.7g}" for name, value in features.items()])
        for source, target, features in rules
        if not any(map(_is_syntax, source + target))
    )
    return write_lines(path, lines)


def _read_rule(line: str) -> GrammarRule:
    fields = line.split("|||")
    if not 3 <= len(fields) <= 5:  # A fifth holds the word alignment.
        raise ValueError("expected a rule such as `[X] ||| la [X,1] ||| the [X,1] ||| Cost=0.3`")
    if (head := fields[0].strip()) != "[X]":
        raise ValueError(f"a rule must begin with `[X] |||`, not `{head[:40]} |||`")
    source, gaps = _read_source(fields[1])
    target: list[str | int] = []
    for word in split_words(fields[2]):
        if word[0] == "[" and (nonterminal := _NONTERMINAL.fullmatch(word)):
            target.append(gaps.get(_index(nonterminal), 0))
        else:
            target.append(word)
    if sorted([each for each in target if isinstance(each, int)]) != list(gaps.values()):
        raise ValueError("the target side must use each gap of the source side once, by its index")
    return GrammarRule(source, tuple(target), _read_features(fields[3]) if len(fields) > 3 else {})


@lru_cache(maxsize=1)  # The rules of a source side mostly stand together.
def _read_source(text: str) -> tuple[tuple[str | int, ...], dict[str | None, int]]:
    """The symbols, and the number of the gap that has each index."""
    source: list[str | int] = []
    gaps: dict[str | None, int] = {}
    for word in split_words(text):
        if nonterminal := _NONTERMINAL.fullmatch(word):
            index = _index(nonterminal) or str(len(gaps) + 1)
            if index in gaps:
                raise ValueError(f"two gaps have the index {index}")
            gaps[index] = len(gaps) + 1
            source.append(len(gaps))
        else:
            source.append(word)
    if len(gaps) > 2:
        raise ValueError("a rule can have at most two gaps")
    if source in ([], [1]):
        raise ValueError("the source side needs a word or two gaps")
    return tuple(source), gaps


def _index(nonterminal: re.Match[str]) -> str | None:
    if nonterminal["name"] not in (None, "X"):
        raise ValueError(f"the only nonterminal is X, but the rule has {nonterminal[0]}")
    return nonterminal["index"]


def _read_features(text: str) -> dict[str, float]:
    features = {}
    for position, field in enumerate(text.split()):
        name, _, value = field.rpartition("=")
        if (name := name or f"PhraseModel_{position}") in features:
            raise ValueError(f"the feature {name} is given twice")
        features[name] = read_number(value)
    return features


def _side(symbols: tuple[str | int, ...]) -> str:
    return " ".join([each if isinstance(each, str) else f"[X,{each}]" for each in symbols])


@lru_cache(maxsize=1 << 16)
def _is_syntax(symbol: str | int) -> bool:
    return isinstance(symbol, str) and bool("|||" in symbol or _NONTERMINAL.fullmatch(symbol))
