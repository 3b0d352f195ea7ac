"""Rewriting Universal Dependencies trees so that function words are heads, as in Penn's."""

from msgspec.structs import replace

from streaming_bls.errors import SettingsError
from streaming_bls.events.example import Example

_PROMOTED = ("case", "aux", "cop", "mark")
_VERBAL = ("aux", "cop")
# What belongs to a clause as a whole, and so goes to its first verb from either side.
_OF_CLAUSE = ("nsubj", "csubj", "expl", "punct", "parataxis", "discourse", "vocative")


def with_function_heads(example: Example) -> Example:
    """Each preposition, auxiliary, copula and subordinator takes the place of its head.

    The nearest goes first, and each takes along the dependents that lie beyond it.

    >>> from streaming_bls.events.decision import Input
    >>> words, relations = Input("She is in Rome".split()), ["nsubj", "cop", "case", "root"]
    >>> with_function_heads(Example(words, relations, [4, 4, 4, 0])).heads
    [2, 0, 2, 3]
    """
    if not (example.heads and example.labels):
        raise SettingsError("--function-heads needs trees with Universal Dependencies relations")
    heads, labels = [0, *example.heads], ["", *example.labels]  # Counted from 1, as heads are.
    kinds = [label.partition(":")[0] for label in labels]
    children: list[list[int]] = [[] for _ in heads]
    for word, head in enumerate(example.heads, 1):
        children[head].append(word)
    tops = list(range(len(heads)))  # The word that has come to stand for each one's phrase.
    for content in _bottom_up(children):
        own = children[content]
        promoted = [word for word in own if kinds[word] in _PROMOTED]
        for word in sorted(promoted, key=lambda word: abs(word - content)):
            top, new_top = tops[content], tops[word]
            heads[new_top], heads[top] = heads[top], new_top
            labels[new_top], labels[top] = labels[top], labels[new_top]
            for other in own:
                is_beyond = (other - word) * (content - word) < 0
                of_clause = kinds[word] in _VERBAL and kinds[other] in _OF_CLAUSE
                is_outer = other in (own[0], own[-1]) or kinds[other] != "punct"
                if heads[tops[other]] == top and (is_beyond or (of_clause and is_outer)):
                    heads[tops[other]] = new_top
            tops[content] = new_top
    return replace(example, heads=heads[1:], labels=labels[1:])


def _bottom_up(children: list[list[int]]) -> list[int]:
    order = list(children[0])
    for word in order:
        order += children[word]
    return order[::-1]
