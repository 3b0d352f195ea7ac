"""Choosing among the annotation layers of WebAnno, INCEpTION and spaCy."""

from collections.abc import Mapping, Sequence

from streaming_bls.corpora.document import Source, quoted

_OF_TOKENS = ("POS", "Lemma", "Stem", "Morpholog", "SurfaceForm", "Orthography", "Chunk", "Token")
_USUAL = {"spans": ("NamedEntity.value",), "tags": ("POS.coarseValue", "POS.PosValue")}


def usual_layers(source: Source) -> Sequence[str]:
    """The layers of DKPro's type system that a task predicts, the likeliest first."""
    layers = _USUAL["spans" if source.annotation == "spans" else "tags"]
    return layers[::-1] if source.spec.label_column == "xpos" else layers


def choose_layer(source: Source, values: Mapping[str, Sequence[str]], usual: Sequence[str]) -> str:
    """The layer of the answers: the one asked for, a usual one for the task, or the only one.

    `values` has the labels in each layer, by names such as `NamedEntity.value`.
    """
    filled = {name: labels for name, labels in values.items() if labels}
    if (wanted := source.options.answer_column) is not None:
        found = [name for name in values if wanted.casefold() in _spellings(name)]
        found = [name for name in found if name in filled] or found[:1]
    else:
        found = [name for name in usual if name in filled][:1]
        others = [name for name in filled if not name.startswith(_OF_TOKENS)]
        if source.annotation == "spans":  # A team's own layer is as likely as the built-in one.
            found += [
                name for name in others if name not in usual and not name.endswith("identifier")
            ]
        found = found or others or [name for name in usual if name in values][:1]
    if len(found) == 1:
        return found[0]
    if not filled:
        raise source.error("the file has no annotation")
    readings = {
        f"--answer-column {name}": quoted(" ".join(dict.fromkeys(filled[name])))
        for name in found or filled
    }
    raise source.ambiguity("choose the layer of the answers", readings)


def _spellings(name: str) -> list[str]:
    return [name.casefold(), *name.casefold().split(".")]
