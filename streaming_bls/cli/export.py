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
    out: Annotated[Path, about("The corpus to write: .jsonl, .conllu, or else columns.")],
) -> None:
    """Write the sentences that a loop's users confirmed or corrected in full, as a corpus."""
    from streaming_bls.corpora import write_examples
    from streaming_bls.offline.confirmed import confirmed_examples
    from streaming_bls.offline.logged_feedback import LoggedFeedback
    from streaming_bls.tasks import build_task

    check_writable(out)
    with LoggedFeedback(log, selection, note) as book:
        examples, read = confirmed_examples(build_task(book.spec), book.batches(with_silence=False))
    if not examples:
        raise StreamingBlsError(f"none of {read:,} events confirms or corrects a whole sentence")
    write_examples(out, examples, book.spec)
    note(f"Wrote {out}: {len(examples):,} distinct sentences from {read:,} events.")
