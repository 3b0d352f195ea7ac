"""From IOB1, IOB2, IOE, BIOES, BILOU, BMES or bare types, in either letter case, to IOB2."""

import re
from collections.abc import Iterable, Mapping

from streaming_bls.corpora.document import Document, Source, quoted

_PREFIXED = re.compile(r"([BIESLUMW])(?:[-_](.+))?", re.IGNORECASE)
_SUFFIXED = re.compile(r"(.+)[-_]([BIESLU])", re.IGNORECASE)
_OTHER_MARKUP = re.compile(r"[][()*|]")  # Of brackets or stacked spans, and not of a bare type.
OPENS, _CLOSES = "BSUW", "ELSUW"
_UNTYPED = "CHUNK"
_OUTSIDE = ("O", "")


def are_span_labels(counts: Mapping[str, int]) -> bool:
    """Whether nearly all of some values, by how often each occurs, are such as `O` and `B-PER`."""
    fitting = sum(count for label, count in counts.items() if _parts(label))
    return 0 < fitting >= 0.9 * sum(counts.values())


def span_type(label: str) -> str:
    return (_parts(label) or _OUTSIDE)[1]


def typed_prefix(label: str) -> tuple[str, str] | None:
    """The position and type of a label such as `B-PER`."""
    match = _PREFIXED.fullmatch(label)
    return (match[1], match[2]) if match and match[2] and label[1] == "-" else None


def convert_to_iob2(source: Source, document: Document) -> None:
    """Rewrite the labels of every example, and drop the types that the spec does not keep."""
    meanings = _meanings(source, document)
    for example in document.examples:
        labels, open_type = [], ""
        for label in example.labels or ():
            position, kind = meanings[label]
            begins = position in OPENS or kind != open_type
            labels.append(f"{'B' if begins else 'I'}-{kind}" if kind else "O")
            open_type = "" if position in _CLOSES else kind
        example.labels = labels


def read_scheme(labels: Iterable[str], known: Iterable[str] = ()) -> dict[str, tuple[str, str]]:
    """Each label's position in a span, and its type, which is spelled as in the `known` labels.

    Raises KeyError with a label that does not fit.
    """
    parts = {label: _parts(label) for label in labels}
    bare = [label for label, part in parts.items() if part is None]
    if marked := [label for label in bare if _OTHER_MARKUP.search(label)]:
        raise KeyError(marked[0])
    if bare and set(parts.values()) != {None, _OUTSIDE}:  # Stanford NER has types alone.
        raise KeyError(bare[0])
    read = {label: part or ("I", label) for label, part in parts.items()}
    spelled = _spellings(known, list(read.values()))
    return {label: (at.upper(), spelled[kind.casefold()]) for label, (at, kind) in read.items()}


def _meanings(source: Source, document: Document) -> dict[str, tuple[str, str]]:
    found = dict.fromkeys(label for example in document.examples for label in example.labels or ())
    try:
        read = read_scheme(found, source.spec.labels)
    except KeyError as error:
        cause = (
            f"{quoted(error.args[0])} is not a span label such as B-NP, I-NP or O; mend it, or "
            "name the column of span labels with --answer-column"
        )
        raise source.error(cause, _first_line(document, error.args[0])) from None
    kept = _kept(source, {kind for _, kind in read.values() if kind})
    if "O" in kept and not _has_type_o(source, kept):
        label = next(label for label, (_, kind) in read.items() if kind.upper() == "O")
        readings = {
            f"--keep-types {','.join(sorted(kept - {'O'}))}": "it as outside",
            f"--keep-types {','.join(sorted(kept))}": "it as a span of the type O",
        }
        what = f"{quoted(label)} has two meanings"
        raise source.ambiguity(what, readings, _first_line(document, label))
    return {label: part if part[1] in kept else _OUTSIDE for label, part in read.items()}


def _has_type_o(source: Source, kinds: Iterable[str]) -> bool:
    """Whether `B-O` is surely a span, and not what a script left of one that it struck out."""
    known = source.spec.keep_types is not None or "B-O" in source.spec.labels
    return known or all(len(kind) == 1 for kind in kinds)


def _parts(label: str) -> tuple[str, str] | None:
    if label in ("O", "o"):
        return _OUTSIDE
    if match := _PREFIXED.fullmatch(label):
        return match[1], match[2] or _UNTYPED
    if match := _SUFFIXED.fullmatch(label):
        return match[2], match[1]
    return None


def _spellings(labels: Iterable[str], parts: list[tuple[str, str]]) -> dict[str, str]:
    """One spelling for each type: the model's, else the file's, with `b-np` read as `B-NP`."""
    known = [label[2:] for label in labels if label[1:2] == "-"]
    known += [kind for position, kind in parts if position.isupper()]
    known += [kind.upper() if kind.islower() else kind for _, kind in parts]
    spelled = {kind.casefold(): kind for kind in reversed(known)}
    return {kind.casefold(): spelled.get(kind.casefold(), kind) for _, kind in parts}


def _kept(source: Source, kinds: set[str]) -> set[str]:
    if source.spec.keep_types is None:
        return kinds
    wanted = {kind.casefold() for kind in source.spec.keep_types}
    kept = {kind for kind in kinds if kind.casefold() in wanted}
    if kinds and not kept and not source.spec.labels:
        asked, there = ", ".join(source.spec.keep_types), ", ".join(sorted(kinds)[:20])
        raise source.error(f"no span has a type to keep ({asked}); the file has {there}")
    return kept


def _first_line(document: Document, label: str) -> int:
    return next(
        document.line_of(sentence, example.labels.index(label))
        for sentence, example in enumerate(document.examples)
        if example.labels and label in example.labels
    )
