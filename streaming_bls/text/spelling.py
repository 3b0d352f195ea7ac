"""How a model's training text spelled its quotes, brackets, dashes and contractions."""

from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from itertools import compress, count

from msgspec import Struct

_DOUBLE = ('"', "“", "”", "„", "«", "»", "``", "''")
_SINGLE = ("'", "‘", "’", "`")
_OPENING = {_DOUBLE: ('"', "``", "„", "“", "«"), _SINGLE: ("`", "‘", "'")}
_CLOSING = {_DOUBLE: ('"', "''", "”", "»", "“"), _SINGLE: ("'", "’")}
_ALIKE = (
    *(("(", "-LRB-"), ("[", "-LSB-"), ("{", "-LCB-")),
    *((")", "-RRB-"), ("]", "-RSB-"), ("}", "-RCB-")),
    *(("--", "—"), ("...", "…"), ("&", "&amp;"), ("<", "&lt;"), (">", "&gt;")),
)
_RARE = 0.1  # A spelling with less than this share of the usual one's count is replaced by it.


class Spelling(Struct, frozen=True, omit_defaults=True):
    words: dict[str, str] = {}
    quotes: dict[str, tuple[str, str]] = {}  # How each is spelled when it opens, and closes.
    apostrophe: tuple[str, str] | None = None  # Of version 2: the rare one, and the usual.

    def places_in(self, tokens: Sequence[str]) -> Iterable[int]:
        """The tokens that the model may spell otherwise."""
        known = self.words.keys() | self.quotes.keys()
        if self.apostrophe:
            known |= {token for token in tokens if self.apostrophe[0] in token}
        return compress(count(), map(known.__contains__, tokens)) if known else ()

    def changes(
        self,
        text: str,
        tokens: Sequence[str],
        offsets: Sequence[tuple[int, int]],
        places: list[int],
    ) -> dict[int, str]:
        """The model's spelling of each token that has another, among those `places_in` found.

        >>> treebank = Spelling(quotes={'"': ("``", "''")})
        >>> treebank.changes('"Hi"', ['"', "Hi", '"'], [(0, 1), (1, 3), (3, 4)], [0, 2])
        {0: '``', 2: "''"}
        """
        changed, is_open = {}, False
        for at in places:
            token = tokens[at]
            if token in self.words:
                changed[at] = self.words[token]
            elif token in self.quotes:
                is_open = _opens(text, *offsets[at], is_open)
                changed[at] = self.quotes[token][not is_open]
            elif self.apostrophe:
                changed[at] = token.replace(*self.apostrophe)
        return {at: token for at, token in changed.items() if token != tokens[at]}


def _opens(text: str, start: int, end: int, is_open: bool) -> bool:
    """By the spaces round a quote, or else by whether the last one opened."""
    after_space = start == 0 or text[start - 1].isspace() or text[start - 1] in "([{"
    before_space = end == len(text) or not text[end].isalnum()
    return after_space if after_space != before_space else not is_open


def find_spelling(counts: Counter[str], contractions: Mapping[str, Counter[str]]) -> Spelling:
    """`counts` are of the training tokens, and `contractions` has the first words of each."""
    words: dict[str, str] = {}
    for family in _ALIKE:
        usual = max(family, key=counts.__getitem__)
        words |= {each: usual for each in family if counts[each] < _RARE * counts[usual]}
    for written, firsts in contractions.items():
        if firsts.total() > counts[written]:  # French `des` is more often a word of its own.
            words[written] = firsts.most_common(1)[0][0]
    quotes: dict[str, tuple[str, str]] = {}
    for marks in (_DOUBLE, _SINGLE):
        opening, closing = (
            max(side[marks], key=counts.__getitem__) for side in (_OPENING, _CLOSING)
        )
        opening = opening if counts[opening] else closing
        least = _RARE * counts[closing]
        quotes |= {each: (opening, closing) for each in marks if counts[each] < least}
        if counts[closing] and closing == "'" != opening:  # Treebanks open with a grave accent.
            quotes["'"] = opening, closing
    return Spelling(words, quotes)
