"""The command `export`, which writes what users confirmed as a corpus."""

from pathlib import Path
from typing import Annotated

from streaming_bls.cli.output import check_writable, note
from streaming_bls.errors import StreamingBlsError
from streaming_bls.settings.fields import about
from streaming_bls.settings.log import LogSettings
from streaming_bls.settings.offline import Selection


def command(
    selection: Selection,
    log: LogSettings,
    *,
    out: Annotated[Path, about("The corpus to write: .jsonl, .conllu, .csv, or else columns.")],
) -> None:
    """Write the sentences that a loop's users confirmed or corrected in full, as a corpus."""
    from streaming_bls.corpora import write_examples
    from streaming_bls.offline.confirmed import confirmed_examples
    from streaming_bls.offline.logged_feedback import LoggedFeedback

    check_writable(out)
    with LoggedFeedback(log, selection, note) as book:
        read = [judgement for batch in book.batches() for judgement in batch]
    believed = [each for each in read if not book.distrusts(each)]
    if len(believed) < len(read):
        note(f"Left out {len(read) - len(believed):,} earlier events of distrusted reviewers.")
    examples = confirmed_examples(book.newest.task, believed)
    if not examples:
        raise StreamingBlsError(
            f"none of {len(believed):,} events confirms or corrects a whole sentence"
        )
    causes: list[str] = []
    written = write_examples(out, examples, book.newest.spec, causes.append)
    if causes:
        note(f"Left out {len(causes):,} sentence(s) that this format cannot hold: {causes[0]}")
    note(f"Wrote {out}: {written:,} distinct sentences from {len(believed):,} events.")
