"""UIMA CAS as XMI or JSON, which INCEpTION exports: a text, and annotations over it."""

import re
from bisect import bisect_left, bisect_right
from itertools import pairwise
from typing import Any, NamedTuple
from xml.etree import ElementTree

from streaming_bls.corpora.document import Document, Source
from streaming_bls.corpora.layers import choose_layer, usual_layers
from streaming_bls.corpora.records import checked, read_records

_STRUCTURES = "%FEATURE_STRUCTURES"
_NOT_LABELS = re.compile(r"[%@{].*|sofa|begin|end|id|order")
_NOT_LAYERS = (
    "Sentence",
    "Token",
    "Paragraph",
    "Heading",
    "DocumentMetaData",
    "DocumentAnnotation",
)


class _Structure(NamedTuple):
    layer: str
    begin: int  # In UTF-16 units.
    end: int
    features: dict[str, Any]


def recognises(source: Source) -> bool:
    start = "".join(source.lines[:5])[:4096]
    return "<xmi:XMI" in start or _STRUCTURES in source.json_keys


def read(source: Source) -> Document:
    if source.annotation == "trees":
        raise source.error("trees are not read from a CAS; export CoNLL-U or WebAnno TSV")
    text, annotations, ids = _contents(source)
    layers: dict[str, list[tuple[int, int, str]]] = {}
    for layer, begin, end, features in annotations:
        # A relation has the offsets of its dependent, and a tag set's description covers nothing.
        is_relation = {"Governor", "@Governor"} & features.keys()
        if begin < end and layer not in _NOT_LAYERS and not is_relation:
            for name, value in features.items():
                if isinstance(value, str) and value and not _NOT_LABELS.fullmatch(name):
                    layers.setdefault(f"{layer}.{name}", []).append((begin, end, value))
    values = {name: [span[2] for span in spans] for name, spans in layers.items()}
    # XMI writes a link to other annotations as their ids, and only its type system tells them.
    values = {
        name: labels
        for name, labels in values.items()
        if name == source.options.answer_column or not set(" ".join(labels).split()) <= ids
    }
    chosen = choose_layer(source, values, usual_layers(source)) if source.labelled else ""
    spans = sorted(layers.get(chosen, []))
    tokens = sorted({each[1:3] for each in annotations if each.layer == "Token"})
    if not tokens:
        record: dict[str, Any] = {
            "text": text,
            "spans": [[*span] for span in spans],
            "offset_unit": "utf16",
        }
        return read_records(source, [(1, record)], f"the layer `{chosen}`")
    units = text.encode("utf-16-le")
    words = [units[2 * begin : 2 * end].decode("utf-16-le", "replace") for begin, end in tokens]
    starts, ends = [begin for begin, _ in tokens], [end for _, end in tokens]
    firsts = {bisect_left(starts, it.begin) for it in annotations if it.layer == "Sentence"}
    bounds = sorted(firsts | {0, len(tokens)})
    records: list[dict[str, Any]] = [
        {"tokens": words[first:end], "spans": []} for first, end in pairwise(bounds)
    ]
    for begin, end, label in spans:
        first, last = bisect_right(ends, begin), bisect_left(starts, end)
        while first < last:  # A span that runs into the next sentence has a piece in each.
            sentence = bisect_right(bounds, first) - 1
            base, stop = bounds[sentence], min(last, bounds[sentence + 1])
            records[sentence]["spans"].append([first - base, stop - base, label])
            first = stop
    if source.annotation == "tags":
        for record in records:
            tags = {first: label for first, _, label in record.pop("spans")}
            record["labels"] = [tags.get(at, "") for at in range(len(record["tokens"]))]
    return read_records(source, [(1, record) for record in records], f"the layer `{chosen}`")


def _contents(source: Source) -> tuple[str, list[_Structure], set[str]]:
    """The text, the annotations, and the ids that a link may name."""
    if source.json_keys:
        found = source.json_values[0][1].get(_STRUCTURES)
        objects = checked(source, 1, found, list[dict[str, Any]], f"`{_STRUCTURES}`")
        typed = [(str(each.get("%TYPE")).rpartition(".")[2], each) for each in objects]
    else:
        try:
            root = ElementTree.fromstring("\n".join(source.lines).lstrip())
        except ElementTree.ParseError as error:
            raise source.error(f"this is not valid XML: {error}") from error
        typed = [(each.tag.rpartition("}")[2], dict(each.attrib)) for each in root]
    texts = [features["sofaString"] for _, features in typed if "sofaString" in features]
    text = checked(source, 1, texts, tuple[str], "the CAS, which must hold one text,")[0]
    annotations = []
    for layer, features in typed:
        if "end" in features:  # A `begin` of 0 may be left out.
            place = features.get("begin", 0), features["end"]
            begin, end = checked(source, 1, place, tuple[int, int], "an offset")
            annotations.append(
                _Structure("POS" if "PosValue" in features else layer, begin, end, features)
            )
    linked = (features for layer, features in typed if layer not in ("Sofa", "NULL"))
    ids = {value for each in linked for name, value in each.items() if name.endswith("}id")}
    return text, annotations, ids
