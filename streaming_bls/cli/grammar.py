"""The command `grammar`, which builds a translation grammar and a language model."""

from pathlib import Path
from typing import Annotated

from streaming_bls.cli.output import check_writable, note
from streaming_bls.settings.fields import about
from streaming_bls.settings.grammar import GrammarSettings


def command(
    file: str,
    settings: GrammarSettings,
    *,
    out: Annotated[Path, about("Write the grammar and the language model in this folder.")],
) -> None:
    """Build a grammar and a language model for `translate` from a word-aligned FILE.

    FILE has lines of `source ||| target ||| 0-0 1-2`, or is three files as SOURCE,TARGET,LINKS,
    or is the data set comtrans.
    """
    from streaming_bls.translation.aligned import read_aligned
    from streaming_bls.translation.building import GRAMMAR_FILE, build_system

    check_writable(out / GRAMMAR_FILE)
    pairs = read_aligned(file, lowercase=settings.lowercase)
    note(f"Extracting rules from {len(pairs):,} sentence pairs.")
    built = build_system(pairs, settings, out)
    note(f"Wrote {built.grammar}: {built.rules:,} rules.")
    note(f"Wrote {built.language_model}: {built.ngrams:,} n-grams.")
