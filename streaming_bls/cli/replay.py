"""The command `replay`, which builds a model from a loop's examples."""

from contextlib import suppress
from dataclasses import asdict
from pathlib import Path
from typing import Annotated

from streaming_bls.cli.output import AsJson, check_writable, note, print_json
from streaming_bls.cli.progress import stages
from streaming_bls.settings.fields import about
from streaming_bls.settings.learning import LearningSettings
from streaming_bls.settings.log import LogSettings
from streaming_bls.settings.offline import Selection


def command(
    selection: Selection,
    learning: LearningSettings,
    log: LogSettings,
    *,
    out: Annotated[Path, about("Write the model here.")],
    model: Annotated[
        Path | None,
        about("The model to start from. Default: the loop's, where its examples begin."),
    ] = None,
    json: AsJson = False,
) -> None:
    """Train a new model from a loop's examples, while it runs or not.

    It can have other settings or another --learner, and can leave out times, subjects or reviewers.
    `snapshots import` puts it into service.
    """
    from streaming_bls.learners import with_settings
    from streaming_bls.loop.examples.lessons import HalfLearnedError
    from streaming_bls.offline.logged_feedback import LoggedFeedback
    from streaming_bls.offline.replay import replay
    from streaming_bls.storage.model_file import write_model
    from streaming_bls.warm_up import compilation_progress

    check_writable(out)
    for singly in (False, True):
        with (
            suppress(HalfLearnedError),
            stages() as report,
            LoggedFeedback(log, selection, note, report) as logged,
            compilation_progress(note),
        ):
            learner = logged.take_model(model)
            if learning != LearningSettings():
                learner = with_settings(learner, learning)
            done = replay(learner, logged.lessons(learner), singly=singly)
            break
    write_model(out, learner, logged.bookmark())
    name = learner.spec.settings.learner
    if done.learned and not done.updates:
        note(f"No weight moved: {name} may need exploration that the loop did not do.")
    taught = f", and {done.taught:,} taught examples" if done.taught else ""
    learned = f"{done.learned:,} events in {done.updates:,} updates{taught}"
    note(f"Wrote {out}: {name} learned {learned}.")
    if json:
        refusals = {"refused": logged.refused, "first_refusal": logged.first_refusal}
        print_json(asdict(done) | refusals | {"left_out": logged.left_out.total()})
