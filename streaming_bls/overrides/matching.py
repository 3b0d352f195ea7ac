"""Finding phrases and patterns in a text, however that is split into tokens."""

from collections.abc import Iterator, Mapping
from itertools import chain, islice, pairwise
from typing import Any, NamedTuple

import re2
import regex

from streaming_bls.errors import SettingsError
from streaming_bls.features.tokeniser import E_MAIL, UNSPACED, URL
from streaming_bls.limits import MAX_PATTERN_SIZE, MAX_TOKENS
from streaming_bls.scores.spans import without_overlaps
from streaming_bls.text.plain import plain

# A phrase is a run of these, so it never matches part of a word, a number or an address. Korean
# joins particles to its words, so there a phrase may end after any syllable.
_WORD = rf"[[\p{{L}}\p{{N}}\p{{M}}]--{UNSPACED}--\p{{Hangul}}]"
_ATOM = regex.compile(
    rf"[A-Za-z]++(?=[ ,])|{URL}|{E_MAIL}|\d+(?:[.,]\d+)+"
    rf"|(?!{UNSPACED})(?:O'(?=\p{{Lu}}))?{_WORD}++(?:'[tT](?!{_WORD}))?|(?![\s\p{{Cc}}])\X",
    regex.VERSION1,
)
_INSIDE_KOREAN = regex.compile(r"(?<=\p{Hangul})\p{Hangul}")
_GROUP = "span"


class Rule(NamedTuple):
    """Stored as an array, so a new field goes last."""

    label: str  # Of a match's first token.
    tokens: list[str]  # As the model's tokeniser splits a phrase. A pattern has none.
    ignores_case: bool = False

    @property
    def is_pattern(self) -> bool:
        return not self.tokens


class Match(NamedTuple):
    start: int
    end: int
    label: str
    is_pattern: bool


class _Phrases:
    def __init__(self) -> None:
        self._labels: dict[str, str] = {}
        # Of the phrases that are each atom, or that begin with each two.
        self._lengths: dict[str | tuple[str, str], tuple[int, ...]] = {}

    def __bool__(self) -> bool:
        return bool(self._labels)

    def add(self, atoms: list[str], label: str) -> None:
        self._labels[" ".join(atoms)] = label
        opening = (atoms[0], atoms[1]) if len(atoms) > 1 else atoms[0]
        if len(atoms) not in (lengths := self._lengths.get(opening, ())):
            self._lengths[opening] = (*lengths, len(atoms))

    def find(self, atoms: list[str]) -> Iterator[tuple[int, int, str]]:
        if self._lengths.keys().isdisjoint(chain(atoms, pairwise(atoms))):  # As most texts are.
            return
        for first, atom in enumerate(atoms):
            pair = atom, atoms[first + 1] if first + 1 < len(atoms) else ""
            for length in self._lengths.get(atom, ()) + self._lengths.get(pair, ()):
                label = self._labels.get(" ".join(atoms[first : first + length]))
                if label is not None and first + length <= len(atoms):
                    yield first, first + length, label


class Matcher:
    """
    >>> matcher = Matcher({"Ada's": Rule("B-ORG", ["Ada", "'s"]), r"\\d+": Rule("B-NUM", [])})
    >>> [match[:3] for match in matcher.find("Ada\u2019s 25mg")]
    [(0, 5, 'B-ORG'), (6, 8, 'B-NUM')]
    """

    def __init__(self, rules: Mapping[str, Rule]) -> None:
        self._exact, self._caseless = _Phrases(), _Phrases()
        self._patterns: list[tuple[Any, str]] = []
        for text, rule in rules.items():
            if rule.is_pattern:
                self._patterns.append((compile_pattern(text, rule.ignores_case), rule.label))
                continue
            # A request that brings its own tokens may have them as the model splits and spells.
            for spelling in {text, " ".join(rule.tokens)}:
                if atoms := _ATOM.findall(plain(spelling).text):
                    if rule.ignores_case:
                        self._caseless.add([*map(str.casefold, atoms)], rule.label)
                    else:
                        self._exact.add(atoms, rule.label)

    def find(self, text: str) -> list[Match]:
        """The longest first. Of two that overlap the longer stands, or else the earlier."""
        read = plain(text)
        found = [*self._phrases_in(read.text), *self._patterns_in(read.text)]
        if read.text != text:
            places = read.as_typed(match[:2] for match in found)
            found = [Match(*place, *match[2:]) for place, match in zip(places, found, strict=True)]
            found += self._patterns_in(text)  # One may ask for the characters that are not plain.
        return found and without_overlaps(found)

    def _phrases_in(self, text: str) -> list[Match]:
        atoms = _ATOM.findall(text) if self._exact or self._caseless else []
        found = [*self._exact.find(atoms)]
        if self._caseless:
            found += self._caseless.find([*map(str.casefold, atoms)])
        places = [atom.span() for atom in _ATOM.finditer(text)] if found else []
        return [
            Match(places[first][0], places[end - 1][1], label, is_pattern=False)
            for first, end, label in found
            if not _INSIDE_KOREAN.match(text, places[first][0])
        ]

    def _patterns_in(self, text: str) -> Iterator[Match]:
        for pattern, label in self._patterns:
            group = pattern.groupindex.get(_GROUP, 0)
            for match in islice(pattern.finditer(text), MAX_TOKENS):
                start, end = match.span(group)
                if (found := text[start:end]).strip():
                    start, end = end - len(found.lstrip()), start + len(found.rstrip())
                    yield Match(start, end, label, is_pattern=True)


def compile_pattern(pattern: str, ignores_case: bool) -> Any:
    """RE2's time is linear in the text, and in the size of the pattern, which is bounded."""
    options = re2.Options()
    options.log_errors, options.case_sensitive = False, not ignores_case
    try:
        compiled = re2.compile(pattern, options)
    except re2.error as error:
        cause = error.args[0].decode(errors="replace")
        hint = " (RE2 has no look-around and no back-references)" * ("(?" in cause or "\\" in cause)
        raise SettingsError(f"the pattern {pattern[:80]!r} is not valid: {cause}{hint}") from None
    if compiled.programsize > MAX_PATTERN_SIZE:
        raise SettingsError(
            f"the pattern {pattern[:80]!r} is too costly: it compiles to {compiled.programsize:,} "
            f"steps, and the limit is {MAX_PATTERN_SIZE:,}; use `+` for a long repeat"
        )
    if compiled.fullmatch(""):
        raise SettingsError(f"the pattern {pattern[:80]!r} matches an empty text")
    return compiled
