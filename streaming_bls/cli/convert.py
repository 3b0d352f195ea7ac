"""The command `convert`, which shows how a file is read and writes it in a plain format."""

from pathlib import Path
from typing import Annotated, get_args

from streaming_bls.cli.output import check_writable, note, print_rows
from streaming_bls.errors import SettingsError
from streaming_bls.settings.fields import about
from streaming_bls.settings.learning import TaskName
from streaming_bls.settings.training import CorpusSettings


def command(
    file: str,
    reading: CorpusSettings,
    *,
    out: Annotated[
        Path | None, about("Write the corpus here: .jsonl, .conllu, or else columns.")
    ] = None,
) -> None:
    """Show what is read from a labelled FILE, and write it to --out."""
    from streaming_bls.corpora import read_corpus, write_examples
    from streaming_bls.corpora.summary import summarise
    from streaming_bls.spec import Spec
    from streaming_bls.text.tokeniser import NEWEST

    if reading.task is None:
        raise SettingsError(f"--task is required ({', '.join(get_args(TaskName))})")
    spec = Spec(
        task=reading.task,
        label_column=reading.label or "upos",
        keep_types=reading.keep_types or None,
        tokeniser_version=NEWEST,
    )
    if out is not None:
        check_writable(out)
    document = read_corpus("/dev/stdin" if file == "-" else file, spec, reading)
    for given in document.inputs:
        given.tokens, given.typed = given.typed_tokens, None
    print_rows(summarise(document, spec.task))
    if out is not None:
        write_examples(out, document.examples, spec)
        note(f"Wrote {out}.")
