"""Which column of a grid holds the tokens, which the answers, and which the inputs.

Options decide first, then a header's names, then what the columns hold.
"""

import re
from collections import Counter
from collections.abc import Sequence
from functools import cached_property
from itertools import chain, pairwise

from streaming_bls.corpora.document import Source, quoted
from streaming_bls.corpora.grid import Layout, Row, is_number
from streaming_bls.corpora.schemes import are_span_labels, span_type

PLACEHOLDERS = frozenset({"", "_", "-", "--", "-X-", "*", "?", "NA", "N/A", "nan", "NaN", "None"})
_PHRASES = frozenset({"NP", "VP", "PP", "ADVP", "ADJP", "SBAR", "PRT", "NC", "VC", "PC"})
_POSITION = re.compile(r"\d+[-:.]\d+")
_NOT_BY_CHANCE = 30  # Rows that do not all hold one tag by chance.


class Column:
    """The values that stand at one place in every row."""

    def __init__(self, sentences: list[list[Row]], at: int) -> None:
        self.at = at
        self.sentences = [[row.fields[at] for row in rows] for rows in sentences]
        self.values = list(chain.from_iterable(self.sentences))
        self.counts = Counter(self.values)

    @property
    def is_empty(self) -> bool:
        """Whether it says nothing of any token."""
        constant = len(self.counts) == 1 and len(self.values) >= _NOT_BY_CHANCE
        return constant or self.counts.keys() <= PLACEHOLDERS

    @cached_property
    def only_places(self) -> bool:
        """Whether it holds numbers of tokens, offsets, or names of sentences or documents."""
        if len(self.values) < 3 or len(self.values) == len(self.sentences):
            return False
        if all(map(_POSITION.fullmatch, self.counts)):
            return True
        numbers = all(map(is_number, self.counts))
        if all(len(set(values)) == 1 for values in self.sentences):
            return numbers or len(self.sentences) > 1
        pairs = (pair for values in self.sentences for pair in pairwise(values))
        return numbers and all(int(first) < int(second) for first, second in pairs)

    @cached_property
    def holds_spans(self) -> bool:
        return are_span_labels(self.counts)

    @property
    def could_hold_words(self) -> bool:
        marks_spans = self.holds_spans and len(self.counts) > 1
        numbers = self.only_places or all(map(is_number, self.counts))
        return not (marks_spans or numbers or self.is_empty)

    @property
    def holds_phrases(self) -> bool:
        """Whether its spans are syntactic chunks, which are an input where entities follow."""
        return bool({span_type(label).upper() for label in self.counts} & _PHRASES)

    @property
    def holds_tags(self) -> bool:
        return all(value == value.upper() for value in self.counts) and any(
            value.isupper() for value in self.counts
        )

    def is_wordier_than(self, tags: "Column") -> bool:
        in_lower_case = sum(count for value, count in self.counts.items() if not value.isupper())
        repeats = len(self.counts) > 1.5 * len(tags.counts)
        return tags.holds_tags and repeats and 2 * in_lower_case > len(self.values)

    def lies_within(self, outer: "Column") -> bool:
        """Whether it marks fewer tokens than `outer`, and only some of those."""
        inner = [mark for own, mark in zip(self.values, outer.values, strict=True) if own != "O"]
        return "O" not in inner and len(inner) < len(outer.values) - outer.counts["O"]

    def sample(self) -> str:
        return quoted(" ".join(list(self.counts)[:6]))


def find_column(source: Source, wanted: str, titles: Sequence[str], width: int) -> int:
    """The place of the column that an option names or numbers."""
    for spell in (str, str.casefold):
        if spell(wanted) in (names := list(map(spell, titles))):
            return names.index(spell(wanted))
    if is_number(wanted) and 1 <= int(wanted) <= width:
        return int(wanted) - 1
    there = f"{quoted(', '.join(titles))}, or 1 to {width}" if titles else f"1 to {width}"
    raise source.error(f"there is no column {quoted(wanted)}; the columns are {there}")


def asked_columns(
    source: Source, titles: Sequence[str], width: int
) -> tuple[int | None, int | None, tuple[int, ...] | None]:
    """The columns of the token, the answer and the inputs, as far as options name them."""
    options = source.options
    token, answer = (
        None if name is None else find_column(source, name, titles, width)
        for name in (options.token_column, options.answer_column)
    )
    if options.inputs is None:
        return token, answer, None
    return token, answer, tuple(find_column(source, it, titles, width) for it in options.inputs)


def require_distinct(source: Source, layout: Layout) -> Layout:
    places = [layout.token, *layout.inputs, layout.label, layout.head]
    if twice := [at for at in places if at is not None and places.count(at) > 1]:
        raise source.error(f"column {twice[0] + 1} can be only one of token, input and answer")
    return layout


def choose_inputs(source: Source, columns: Sequence[Column]) -> tuple[int, ...]:
    """Of the columns that could be inputs, those that say something or that the model takes."""
    useful = [each for each in columns if not each.is_empty and not each.only_places]
    if source.model_columns == 0:
        useful = []
    elif source.model_columns == len(columns):
        useful = list(columns)
    return tuple(each.at for each in useful)


def layout_by_content(source: Source, sentences: list[list[Row]]) -> Layout:
    """The layout of a grid with no header."""
    line, fields = sentences[0][0]
    width, parsing = len(fields), source.annotation == "trees"
    columns = [Column(sentences, at) for at in range(width)]
    token, answer, inputs = asked_columns(source, (), width)
    if token is None:
        taken = (answer, *(inputs or ()))
        token = _token(source, [each for each in columns if each.at not in taken] or columns, line)
    if answer is None:
        others = [each for each in columns if each.at not in (token, *(inputs or ()))]
        answer = _answer(source, others, columns[token], line, inputs is not None)
    if answer is None and source.labelled:
        needed = "head" if parsing else "label"
        raise source.error(f"expected a token and its {needed}, between tabs or spaces", line)
    answer = width if answer is None else answer
    if inputs is None:
        inputs = choose_inputs(source, columns[token + 1 : answer if answer > token else width])
    if not parsing:
        return require_distinct(source, Layout(token, inputs, answer))
    relation = None if width == answer + 1 or answer + 1 in (token, *inputs) else answer + 1
    return require_distinct(source, Layout(token, inputs, relation, answer))


def _token(source: Source, columns: list[Column], line: int) -> int:
    """The first column that holds words."""
    answers = int(source.labelled and source.options.answer_column is None)
    while len(columns) > 1 + answers and (columns[0].only_places or columns[0].is_empty):
        columns = columns[1:]
    first, last = columns[0], columns[-1]
    words = [each for each in columns if each.could_hold_words]
    if words and not first.could_hold_words and (first.holds_spans or len(columns) > 1 + answers):
        first = words[0]
    if answers and (rival := next((it for it in words if it.is_wordier_than(first)), None)):
        spans = [each for each in columns if each.holds_spans]
        readings = {
            f"--token-column {token.at + 1} --answer-column {answer.at + 1}": (
                f"the tokens {token.sample()}"
            )
            for token, answer in ((rival, (spans or [first])[-1]), (first, (spans or [last])[-1]))
        }
        raise source.ambiguity("the first column looks like labels", readings, line)
    return first.at


def _answer(
    source: Source, others: list[Column], token: Column, line: int, inputs_given: bool
) -> int | None:
    after = [each for each in others if each.at > token.at]
    spans = [each for each in others if each.holds_spans]
    if not source.labelled:
        spare = after[0 if inputs_given else source.spec.columns :]
        if source.annotation == "spans":
            spare = [each for each in spans if each in spare or each.at < token.at] or spare
        if not spare:
            return None
        if source.annotation != "trees" and len(spare) > 1:
            return _labels(source, spare, line, sure=False).at
    if not after and not spans:
        return others[-1].at if others and source.options.token_column else None
    if source.annotation == "trees":
        heads = [each for each in after if all(map(is_number, each.sentences[0]))]
        return (heads or after[-2:] or others)[-1 if heads else 0].at
    return _labels(source, after if not spans or spans[-1] in after else spans, line).at


def _labels(source: Source, columns: list[Column], line: int, *, sure: bool = True) -> Column:
    """The last column that says something, unless another is plainly the answer or might be."""
    filled = [each for each in columns if each.holds_spans or not each.is_empty] or columns
    filled = [each for each in filled if not each.only_places] or filled
    spans = [each for each in filled if each.holds_spans]
    if spans and (source.annotation == "spans" or filled[-1].holds_spans):
        rivals = [each for each in spans[:-1] if not each.holds_phrases] + spans[-1:]
        rivals = [each for each in rivals if each.counts.keys() != {"O"}] or rivals
        rivals = rivals[:1] + [each for each in rivals[1:] if not each.lies_within(rivals[0])]
        if all(each.values == rivals[0].values for each in rivals):
            return rivals[0]
    else:
        last = filled[-1]
        rivals = [it for it in filled[:-1] if it.holds_spans or last.is_wordier_than(it)] + [last]
    if len(rivals) > 1 and sure:
        readings = {f"--answer-column {each.at + 1}": each.sample() for each in rivals}
        raise source.ambiguity("more than one column could be the answer", readings, line)
    return rivals[-1]
