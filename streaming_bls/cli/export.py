"""The command `export`, which writes what users confirmed as a corpus."""

from collections import Counter
from collections.abc import Iterator
from itertools import chain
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
    from streaming_bls.loop.examples.lessons import Lesson
    from streaming_bls.offline.confirmed import corpus_of
    from streaming_bls.offline.logged_feedback import LoggedFeedback

    check_writable(out)
    events, causes = Counter[str](), list[str]()

    def believed(logged: LoggedFeedback) -> Iterator[Lesson]:
        for lesson in logged.lessons():
            judgements = [each for each in lesson.judgements if not logged.distrusts(each)]
            events["believed"] += len(judgements) + len(lesson.taught)
            events["distrusted"] += len(lesson.judgements) - len(judgements)
            yield lesson._replace(judgements=judgements)

    with stages() as report, LoggedFeedback(log, selection, note, report) as logged:
        examples = corpus_of(logged.newest.task, believed(logged))
        first = next(examples, None)
    if events["distrusted"]:
        note(f"Left out {events['distrusted']:,} earlier events of distrusted reviewers.")
    read = f"{events['believed']:,} events"
    if first is None:
        raise StreamingBlsError(f"none of {read} confirms or corrects a whole sentence")
    written = write_examples(out, chain([first], examples), logged.newest.spec, causes.append)
    if causes:
        note(f"Left out {len(causes):,} sentence(s) that this format cannot hold: {causes[0]}")
    note(f"Wrote {out}: {written:,} distinct sentences from {read}.")
