"""What a loop's examples are good for: forget, rename, teach, retrain, and what those cost.

    python -m simulators examples [forget rename teach retrain encoder cost] [--scenarios ...]

Each seed shuffles a scenario's stream, whose last third, or 3,000 sentences, is only scored. Users
correct every answer. The loops are real ones on the embedded log, stepped in this process.
"""

import argparse
import multiprocessing
import random
import sys
import time
import zlib
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from itertools import cycle, islice
from pathlib import Path
from tempfile import TemporaryDirectory
from types import SimpleNamespace
from typing import Any
from unittest import mock

import msgspec
from msgspec.structs import replace

from simulators.support.benchmarking import print_table, save
from simulators.support.standard import read_scenario, reference_policy
from simulators.support.stepped_loop import SteppedLoop, User, honest_user
from streaming_bls.cli import main as command
from streaming_bls.events.decision import Decision
from streaming_bls.events.example import Example, Taught
from streaming_bls.learners.base import Learner
from streaming_bls.learners.reference import train_reference
from streaming_bls.loop.examples import keeper
from streaming_bls.loop.examples.parts import part_sizes
from streaming_bls.loop.log import sqlite
from streaming_bls.loop.log.decisions import encode_decisions
from streaming_bls.loop.log.names import digest
from streaming_bls.loop.parameter_server import snapshot_writer
from streaming_bls.loop.protocol import RetrainOrder
from streaming_bls.offline.jobs import run_job
from streaming_bls.progress import silently
from streaming_bls.settings.log import LogSettings
from streaming_bls.settings.training import TrainingSettings
from streaming_bls.simulation.sentence_scores import score_policy
from streaming_bls.storage.model_file import read_model
from streaming_bls.storage.snapshots import SnapshotStore
from streaming_bls.warm_up import warm_learning

Row = dict[str, Any]
_TESTED, _STREAMED, _BATCH = 3_000, 4_000, 50
_DAYS, _DAY_S, _SUBJECTS = 20, 86_400, 20
_FOREVER = LogSettings(keep_examples="forever")
_SECRET = "Zyxwq"


def _split(name: str, seed: int, most: int = _STREAMED) -> tuple[list[Example], list[Example]]:
    random.Random(seed).shuffle(stream := [*read_scenario(name).stream])
    tested = min(_TESTED, len(stream) // 3)
    return stream[:-tested][:most], stream[-tested:]


def _user(name: str) -> User:
    task = read_scenario(name).spec.task
    return honest_user(task, "spans" if task == "chunk" else "corrections")


def _score(learner: Learner, test: Sequence[Example]) -> float:
    return round(score_policy(learner, test).score, 2)


@contextmanager
def _loop(model: Learner, settings: LogSettings) -> Iterator[SteppedLoop]:
    with TemporaryDirectory() as state, SteppedLoop(model, settings, Path(state)) as loop:
        yield loop


def _play(loop: SteppedLoop, name: str, stream: Sequence[Example], size: int = _BATCH) -> None:
    user = _user(name)
    for turn, start in enumerate(range(0, len(stream), size)):
        loop.play(stream[start : start + size], user, f"subject {turn % _SUBJECTS}")


def _with_first(example: Example, word: str) -> Example:
    tokens = [word, *example.input.tokens[1:]]
    return replace(example, input=replace(example.input, tokens=tokens))


def _files_with_secret(state: Path) -> int:
    def content(path: Path) -> bytes:
        data = path.read_bytes()
        return zlib.decompress(data[len(b"bls-examples") + 1 :]) if path.suffix == ".part" else data

    return sum(_SECRET.encode() in content(it) for it in state.rglob("*") if it.is_file())


def forget(name: str, seed: int) -> Row:
    """Twenty days under the default settings, so most of the log and the examples have expired."""
    (stream, test), user = _split(name, seed), _user(name)
    clock = SimpleNamespace(monotonic=time.monotonic, sleep=time.sleep, now=time.time())
    clock.time = lambda: clock.now
    with (
        mock.patch.object(sqlite, "time", clock),
        mock.patch.object(keeper, "time", clock),
        mock.patch.object(snapshot_writer, "time", clock),
        _loop(reference_policy(name), LogSettings()) as loop,
    ):

        def wait(seconds: float) -> None:
            clock.now += seconds
            for _ in range(2):  # The join hears of the time from its own last heartbeat.
                loop.settle()
            loop.parameter_server.snapshot()

        row = {"first model": _score(loop.learner, test)}
        each_day = len(stream) // _DAYS
        for start in range(0, each_day * _DAYS, each_day):
            today, share = stream[start : start + each_day], each_day // _SUBJECTS
            theirs = [_with_first(it, it.input.tokens[0] + _SECRET) for it in today[:share]]
            loop.play(theirs, user, "ann")
            loop.play(today[share : 2 * share], user, "bob")
            _play(loop, name, today[2 * share :])
            wait(_DAY_S * (start + each_day < each_day * _DAYS))
        row["live"], out = _score(loop.learner, test), loop.state / "replayed.model"
        flags = ["--state", str(loop.state), "--out", str(out), "--without-subject", "ann"]
        assert command(["replay", *flags]) == 0
        row["replay without one"] = _score(read_model(out).learner, test)
        row["files with their text, before"] = _files_with_secret(loop.state)
        for who, title in (("ann", "forget one"), ("bob", "and another")):
            assert loop.forget(who).done
            row[title] = _score(loop.learner, test)
        # An idle loop takes a snapshot an hour. The last two before the time given are enough.
        wait(LogSettings().text_lifetime - 2 * 3600)
        wait(3600)
        loop.ingestor.drain()
        return row | {"after": _files_with_secret(loop.state)}


def rename(name: str, seed: int) -> Row:
    """A rename and a merge, with 200 events in flight under the old names."""
    (stream, test), user = _split(name, seed, 700), _user(name)
    with _loop(reference_policy(name), LogSettings()) as loop:
        _play(loop, name, stream[:500])
        task, inputs = loop.learner.task, [each.input for each in test]
        wanted = [each.labels or [] for each in loop.learner.exploit(inputs)]
        decided = loop.predictor.decide([task.request_for(it.input) for it in stream[500:]])
        shown = [each for each in decided if isinstance(each, Decision)]
        loop.log.append("decisions", encode_decisions(shown))
        names = sorted({*map(task.name_of, task.labels)} - {"O"})
        for old, new in [(names[0], "new"), *((each, "new") for each in names[1:2])]:
            loop.control.rename(loop.learner, old, new)
            loop.settle()
            changes = task.relabelling(old, new)
            wanted = [[changes.get(label, label) for label in each] for each in wanted]
        found = [each.labels for each in loop.predictor.learner.exploit(inputs)]
        loop.log.append("feedback", [msgspec.json.encode([*map(user, shown, stream[500:])])])
        loop.settle()
        status = loop.parameter_server.status()
        assert status is not None
        return {
            "answers that differ": sum(a != b for a, b in zip(wanted, found, strict=True)),
            "in flight": len(shown),
            "learned": status.counts.learned - status.statistics.skipped - 500,
        }


def teach(name: str, seed: int) -> Row:
    (taught, test), (spec, reference, _) = _split(name, seed, 2_000), read_scenario(name)
    first, row = reference_policy(name), {}
    labels, blank = first.spec.labels, replace(spec, columns=first.spec.columns)
    for title, examples in (("on them", taught), ("on all", reference + taught)):
        row[f"train {title}"] = _score(train_reference(spec, examples, labels), test)
    for title, model in (("a blank loop", train_reference(blank, [], labels)), ("the loop", first)):
        with _loop(model, LogSettings()) as loop:
            loop.control.teach([*map(Taught, taught)])
            loop.settle()
            row[f"teach {title}"] = _score(loop.learner, test)
    return row


def retrain(name: str, seed: int) -> Row:
    (stream, test), (spec, reference, _) = _split(name, seed), read_scenario(name)
    with _loop(reference_policy(name), _FOREVER) as loop:
        _play(loop, name, stream)
        row: Row = {"live": _score(loop.learner, test)}
        row["outcome"], row["then live"] = loop.retrain().state, _score(loop.learner, test)
        for title, examples in (("on the stream", stream), ("on all", reference + stream)):
            trained = train_reference(spec, examples, loop.learner.spec.labels)
            row[f"train {title}"] = _score(trained, test)
        return row


def encoder(name: str, seed: int) -> Row:
    (stream, test), row = _split(name, seed, 2_000), Row()
    with _loop(reference_policy(name, "small"), _FOREVER) as loop:
        _play(loop, name, stream)
        row["with it from the start"] = _score(loop.learner, test)
    with _loop(reference_policy(name), _FOREVER) as loop:
        _play(loop, name, stream)
        row["without"], row["outcome"] = (
            _score(loop.learner, test),
            loop.retrain(encoder="small").state,
        )
        return row | {"retrained with it": _score(loop.learner, test)}


def _timed_job(state: Path, order: RetrainOrder | None) -> tuple[float, float]:
    """The CPU seconds of the job, and the peak of its whole process in MB."""
    warm_learning(SnapshotStore(_FOREVER, state).load("0000000000-000000000000").learner)
    began_s = time.process_time()
    run_job(_FOREVER, state, order, silently)
    # Not `getrusage`, whose peak a child inherits from its parent.
    peak_kb = Path("/proc/self/status").read_text().partition("VmHWM:")[2].split()[0]
    return time.process_time() - began_s, int(peak_kb) / 1024


def cost(name: str, counts: Sequence[int]) -> Iterator[Row]:
    """The stream is repeated with another first word each time, so that no sentence is a repeat."""
    stream, played = _split(name, 0, 10**6)[0], 0
    endless = (
        _with_first(it, f"{it.input.tokens[0]}{at // len(stream) or ''}")
        for at, it in enumerate(cycle(stream))
    )
    with _loop(reference_policy(name), _FOREVER) as loop:
        text_bytes = 0
        for turn, count in enumerate(counts):
            while played < count:
                _play(loop, name, some := [*islice(endless, 10_000)], 500)
                played += len(some)
                text_bytes += sum(len(" ".join(each.input.tokens).encode()) for each in some)
                loop.parameter_server.snapshot()
            stored = sum(part_sizes(SnapshotStore(loop.settings, loop.state)).values())
            row: Row = {"examples": count, "text MB": text_bytes / 1e6, "store MB": stored / 1e6}
            order = RetrainOrder("cost", TrainingSettings(), [], out=True)
            for title, job in (("retrain", order), ("forget", None)):
                if job is None:
                    loop.control.forget(digest("subject", f"subject {turn}"))
                with multiprocessing.get_context("spawn").Pool(1) as pool:
                    row[f"{title} CPU s"], row[f"{title} MB"] = pool.apply(
                        _timed_job, (loop.state, job)
                    )
            yield row
            if count < counts[-1]:
                loop.forget(f"subject {turn}")


_STUDIES: dict[str, Callable[[str, int], Row]] = {
    each.__name__: each for each in (forget, rename, teach, retrain, encoder)
}


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m simulators examples", description=__doc__)
    parser.add_argument("studies", nargs="*", default=[*_STUDIES, "cost"])
    parser.add_argument("--scenarios", nargs="+", default=["ner-shift", "pos"])
    parser.add_argument("--seeds", type=int, default=3)
    parser.add_argument("--counts", type=int, nargs="+", default=[10_000, 100_000])
    options = parser.parse_args()
    for study in options.studies:
        if study == "cost":
            rows = []
            for row in cost(options.scenarios[0], options.counts):
                rows.append(row)
                print(row, file=sys.stderr, flush=True)
        else:
            rows = [
                {"scenario": name, "seed": seed} | _STUDIES[study](name, seed)
                for name in options.scenarios
                for seed in range(options.seeds)
            ]
        print_table(study, rows)
        save(f"examples-{study}", rows)


if __name__ == "__main__":
    main()
