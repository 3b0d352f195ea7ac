"""The command `export`, which writes what users confirmed as a corpus."""

from pathlib import Path
from typing import Annotated

from streaming_bls.cli.output import check_writable, note
from streaming_bls.cli.progress import stages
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
    """Write the sentences that a loop was taught, or that users confirmed or corrected in full."""
    from streaming_bls.corpora import write_examples
    from streaming_bls.offline.confirmed import Confirmed, for_a_corpus
    from streaming_bls.offline.logged_feedback import LoggedFeedback

    check_writable(out)
    with stages() as report, LoggedFeedback(log, selection, note, report) as book:
        confirmed, events, distrusted = Confirmed(book.newest.task), 0, 0
        for lesson in book.lessons():
            believed = [each for each in lesson.judgements if not book.distrusts(each)]
            confirmed.add(believed, lesson.taught)
            events += len(believed) + len(lesson.taught)
            distrusted += len(lesson.judgements) - len(believed)
    if distrusted:
        note(f"Left out {distrusted:,} earlier events of distrusted reviewers.")
    if not (examples := [*map(for_a_corpus, confirmed.sorted()[0])]):
        raise StreamingBlsError(f"none of {events:,} events confirms or corrects a whole sentence")
    causes: list[str] = []
    written = write_examples(out, examples, book.newest.spec, causes.append)
    if causes:
        note(f"Left out {len(causes):,} sentence(s) that this format cannot hold: {causes[0]}")
    note(f"Wrote {out}: {written:,} distinct sentences from {events:,} events.")
