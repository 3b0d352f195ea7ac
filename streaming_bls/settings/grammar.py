"""Settings for building a grammar and a language model from word-aligned text."""

from typing import Annotated

from msgspec import Meta, Struct

from streaming_bls.settings.fields import PositiveCount, about
from streaming_bls.settings.sources import INPUT_FILE


class GrammarSettings(Struct, frozen=True, kw_only=True):
    lowercase: Annotated[bool, about("Put both sides in lower case.")] = False
    swap: Annotated[bool, about("Translate from the target side to the source side.")] = False
    min_count: Annotated[
        PositiveCount, about("Drop rules seen less often, except phrases of up to three words.")
    ] = 2
    translations: Annotated[PositiveCount, about("Rules to keep for each source side.")] = 20
    ngram_order: Annotated[int, Meta(ge=1, le=8), about("Order of the language model.")] = 3
    monolingual: Annotated[
        Annotated[str, INPUT_FILE] | None,
        about("More target text for the language model, a tokenised sentence a line."),
    ] = None
