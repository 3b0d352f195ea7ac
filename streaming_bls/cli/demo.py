"""The command `demo`, which runs a whole loop on a generated corpus."""

import signal
import threading
from typing import Annotated, Literal

from msgspec import Meta

from streaming_bls.cli.output import note
from streaming_bls.cli.progress import print_summary, progress_table
from streaming_bls.settings.fields import PositiveCount, about
from streaming_bls.settings.learning import LearningSettings
from streaming_bls.settings.log import LogSettings
from streaming_bls.settings.simulation import EngineSettings, ScenarioSettings, SimulationSettings

# Slow enough to watch.
_SENTENCES_A_SECOND = 400


def command(
    *,
    task: Annotated[
        Literal["tag", "chunk", "parse", "classify"], about("What the model predicts.")
    ] = "tag",
    sentences: Annotated[PositiveCount, about("How many sentences to stream, at most.")] = 4_000,
    keep: Annotated[bool, about("Stay up afterwards, to try the page and the API.")] = False,
    port: Annotated[
        int, Meta(ge=0, le=65535), about("The port to listen on; a free one unless set.")
    ] = 0,
) -> None:
    """Watch the whole loop learn on a generated corpus.

    A model trained on generated news serves generated chat from Ray actors, and simulated users
    cross out its mistakes. Nothing is downloaded.
    """
    from streaming_bls.cluster.simulation import drive, simulation_loop
    from streaming_bls.simulation.scenario import prepare_scenario
    from streaming_bls.tasks import metric_for
    from streaming_bls.warm_up import compilation_progress

    note("A model knows generated news. Its users write generated chat, and only mark mistakes.")
    files = ScenarioSettings(
        task=task,
        reference=("generated/news",),
        stream=("generated/chat",),
        stream_sentences=sentences,
    )
    settings = SimulationSettings()
    with compilation_progress(note):
        scenario = prepare_scenario(files, LearningSettings(), settings, note)
    assert scenario.learner is not None
    log = LogSettings(name="demo")
    with simulation_loop(scenario.learner, EngineSettings(), log, port) as loop:
        note(f"Watch it at {loop.url}/")
        engine = EngineSettings(url=loop.url, simulators=1, rate=_SENTENCES_A_SECOND)
        with progress_table(len(scenario.stream), metric_for(task).name) as watch:
            report = drive(scenario, settings, engine, watch=watch)
        print_summary(report.summary())
        if keep:
            stop = threading.Event()
            for number in (signal.SIGINT, signal.SIGTERM):
                signal.signal(number, lambda *_: stop.set())
            print(f"\nThe loop is still up at {loop.url}/ and Ctrl-C stops it.", flush=True)
            stop.wait()
