"""The command `simulate`, which streams a corpus past a simulated user."""

import sys
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, redirect_stdout
from itertools import accumulate, pairwise
from pathlib import Path
from typing import TYPE_CHECKING, Any, BinaryIO

from streaming_bls.cli.options import SettingsFile
from streaming_bls.cli.output import check_writable, note, print_json
from streaming_bls.cli.progress import print_summary, progress_table
from streaming_bls.errors import FileError, SettingsError
from streaming_bls.settings.learning import LearningSettings
from streaming_bls.settings.log import LogSettings
from streaming_bls.settings.simulation import (
    EngineSettings,
    ResultSettings,
    ScenarioSettings,
    SimulationSettings,
)

if TYPE_CHECKING:
    from streaming_bls.simulation.report import Report


def command(
    data: ScenarioSettings,
    user: SimulationSettings,
    results: ResultSettings,
    learning: LearningSettings,
    engine: EngineSettings,
    event_log: LogSettings,
    scenario: SettingsFile = None,
) -> None:
    """Stream a labelled corpus to a learner that gets only feedback.

    Each output is scored before it is learned from. SCENARIO is a TOML file of these settings,
    and flags override it.
    """
    from streaming_bls.simulation.plot import check_plot, plot_curve
    from streaming_bls.storage.model_file import write_model
    from streaming_bls.tasks import metric_for
    from streaming_bls.warm_up import compilation_progress

    _check_engine(data, results, learning, engine, event_log)
    if results.plot:
        check_plot(results.plot)
    for path in filter(None, (results.played, results.out, results.plot)):
        check_writable(path)
    if engine.url is None:
        from streaming_bls.simulation.scenario import prepare_scenario

        with compilation_progress(note):
            prepared = prepare_scenario(data, learning, user, note)
    else:
        from streaming_bls.simulation.remote import prepare_remote_scenario

        prepared = prepare_remote_scenario(data, learning, user, engine)
    spec, stream = prepared.spec, prepared.stream
    with (
        _opened(results.played) as played,
        progress_table(len(stream) * user.passes, metric_for(spec.task).name) as watch,
    ):
        if engine.on_ray:
            from streaming_bls.cluster.simulation import simulate_on_ray

            # Ray relays some of its messages to stdout, which is for the report alone.
            with redirect_stdout(sys.stderr):
                report = simulate_on_ray(
                    prepared, user, engine, event_log, played=played, watch=watch
                )
        else:
            with compilation_progress(note):
                report = prepared.simulate(user, played=played, watch=watch)
    # Shuffled, the files no longer follow each other.
    ends = [] if user.shuffle else list(accumulate(map(len, prepared.parts)))
    if results.out and report.learner:
        write_model(results.out, report.learner)
    if results.plot:
        names = [Path(file).name if Path(file).exists() else file for file in data.stream]
        title = f"{spec.settings.learner} on {', '.join(names)}"
        plot_curve(report, results.plot, title, ends[:-1])
    summary = report.summary()
    if len(ends) > 1:
        summary["parts"] = _parts(report, data.stream, ends)
    (print_json if results.json else print_summary)(summary)


def _check_engine(
    data: ScenarioSettings,
    results: ResultSettings,
    learning: LearningSettings,
    engine: EngineSettings,
    event_log: LogSettings,
) -> None:
    if event_log.kafka and not engine.on_ray:
        raise SettingsError("--kafka needs --engine ray; the local engine has no event log")
    if engine.on_ray and learning.explorer == "oracle":
        raise SettingsError("the oracle explorer reads gold labels, so it needs --engine local")
    if engine.on_ray and data.dev:
        raise SettingsError("--dev needs --engine local")
    if engine.url and results.out:
        raise SettingsError("with --url, `streaming-bls snapshots export` writes the model")


def _parts(report: "Report", files: Sequence[str], ends: Sequence[int]) -> list[dict[str, Any]]:
    """Each stream file's scores, over all passes."""
    scored = {"score": report.counts, "reference_score": report.reference_counts}
    sums = {
        name: counts.reshape(-1, ends[-1], counts.shape[1]).sum(axis=0)
        for name, counts in scored.items()
        if counts is not None
    }
    return [
        {"file": file} | {name: report.score_of(rows[start:end]) for name, rows in sums.items()}
        for file, (start, end) in zip(files, pairwise([0, *ends]), strict=True)
    ]


@contextmanager
def _opened(path: Path | None) -> Iterator[BinaryIO | None]:
    if path is None:
        yield None
        return
    try:
        file = path.open("wb")
    except OSError as error:
        raise FileError(path, f"cannot write: {error.strerror}") from error
    with file:
        yield file
