"""Running a loop from Python: what `serve`, `simulate --engine ray` and `demo` share."""

import fcntl
import os
import sys
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

from msgspec.structs import replace

from streaming_bls.client import Client
from streaming_bls.cluster.session import ray_session
from streaming_bls.errors import FileError, SettingsError
from streaming_bls.evaluating import check_thresholding
from streaming_bls.events.example import Example
from streaming_bls.learners.base import Learner
from streaming_bls.loop.control import Control
from streaming_bls.loop.log.journal import Owner
from streaming_bls.loop.prediction_server.ports import reserve_port
from streaming_bls.loop.startup import prepare_loop
from streaming_bls.progress import Note
from streaming_bls.scores.spans import spans_of
from streaming_bls.settings.learning import LearningSettings
from streaming_bls.settings.log import LogSettings
from streaming_bls.settings.serving import ServingSettings
from streaming_bls.settings.thresholds import Thresholding
from streaming_bls.storage.model_file import decode_model
from streaming_bls.training import read_for
from streaming_bls.warm_up import compilation_progress, warm_learning

if TYPE_CHECKING:
    from streaming_bls.cluster.actor_pool import ActorPool

_PATH_SETTINGS = ("snapshots", "kafka_ca_file", "kafka_cert_file", "kafka_key_file")
_EVERY_INTERFACE = {"0.0.0.0": "127.0.0.1", "::": "::1"}


class Loop:
    """A running loop, seen from a process that is connected to its Ray cluster."""

    def __init__(self, pool: "ActorPool") -> None:
        self.pool = pool

    @property
    def url(self) -> str:
        """The address of one of its prediction servers."""
        serving = self.pool.plan.serving
        host = serving.host
        if host in _EVERY_INTERFACE:
            actors = [report.actor for report in self.pool.reports().values() if report]
            servers = [actor.address for actor in actors if actor.role == "prediction_server"]
            host = servers[0] if servers and serving.ray_address else _EVERY_INTERFACE[host]
        return f"http://[{host}]:{serving.port}" if ":" in host else f"http://{host}:{serving.port}"

    def status(self) -> dict[str, Any]:
        with Client(self.url, self.pool.plan.serving.api_key) as client:
            return client.status()

    def export(self) -> Learner:
        """The model as it is now."""
        plan, name = self.pool.plan, self.pool.snapshot()
        return decode_model(Control(plan.log, plan.state).export(name), name).learner

    def stop(self, report: Note) -> None:
        if self.pool.is_running() and not self.pool.stop():
            report("The last snapshot was not confirmed; the next start will replay the journal")


def _to_stderr(text: str) -> None:
    print(text, file=sys.stderr, flush=True)


@contextmanager
def running_loop(
    model: Learner | Path | None,
    state: str | Path,
    serving: ServingSettings = ServingSettings(port=0),  # noqa: B008
    log: LogSettings = LogSettings(),  # noqa: B008
    report: Note = _to_stderr,
    *,
    changes: LearningSettings = LearningSettings(),  # noqa: B008
    detach: bool = False,
    standby: bool = False,
    holdout: str | None = None,
) -> Iterator[Loop]:
    """Start or resume a loop, and give it once it is ready.

    On the way out it drains and writes a snapshot, unless it is detached, which leaves it running.
    """
    if detach and serving.ray_address is None:
        raise SettingsError("--detach needs --ray-address: an embedded Ray ends with its driver")
    if serving.target_recall is not None and holdout is None:
        raise SettingsError("--target-recall needs --holdout, the labelled file to pick it on")
    state, log = Path(state).absolute(), _with_absolute_paths(log)
    prepare = partial(_prepare, model, state, log, changes, standby, holdout, serving, report)
    with ExitStack() as stack, ExitStack() as starting:
        stack.enter_context(_only_user_of(state))
        if serving.ray_address is None:
            holder = starting.enter_context(reserve_port(serving.host, serving.port))
            serving = replace(serving, port=holder.getsockname()[1])
            owner, examples = prepare()
        stack.enter_context(ray_session(serving.ray_address))
        from streaming_bls.cluster.actor_pool import ActorPool, free_port, own_node, refuse_running
        from streaming_bls.cluster.actors import ActorPlan

        refuse_running(log.name)
        plan = ActorPlan(serving, log, state, detach, own_node(), Owner())
        if serving.ray_address is not None:
            plan = plan._replace(serving=replace(serving, port=free_port(plan)))
            owner, examples = prepare()
        loop = Loop(ActorPool(plan._replace(owner=owner, holdout=examples)))
        with ExitStack() as running:
            running.callback(loop.stop, report)
            loop.pool.start()
            loop.pool.wait_until_ready()
            starting.close()
            if detach:
                running.pop_all()
            yield loop


@contextmanager
def found_loop(name: str, ray_address: str) -> Iterator[Loop]:
    """The loop of that name on a Ray cluster, which is left running."""
    with ray_session(ray_address):
        from streaming_bls.cluster.actor_pool import ActorPool

        yield Loop(ActorPool.find(name))


def _with_absolute_paths(log: LogSettings) -> LogSettings:
    """A cluster's actors have a working directory of their own."""
    paths = {name: getattr(log, name) for name in _PATH_SETTINGS}
    local = {name: path for name, path in paths.items() if path and "://" not in path}
    return replace(
        log, **{name: str(Path(path).expanduser().absolute()) for name, path in local.items()}
    )


def _prepare(
    model: Learner | Path | None,
    state: Path,
    log: LogSettings,
    changes: LearningSettings,
    standby: bool,
    holdout: str | None,
    thresholding: Thresholding,
    report: Note,
) -> tuple[Owner, list[Example]]:
    """Check the state, and compile here, once, what every actor would otherwise compile."""
    prepared = prepare_loop(log, state, model, changes, standby=standby)
    if prepared.resumed_from is not None:
        report(f"Resuming from snapshot {prepared.resumed_from}")
    with compilation_progress(report):
        warm_learning(prepared.learner)
    learner = prepared.learner
    check_thresholding(learner, thresholding)
    examples = read_for(learner.spec, holdout, tokeniser=learner.tokeniser) if holdout else []
    if thresholding.target_recall and not any(spans_of(it.labels or ()) for it in examples):
        raise SettingsError("--target-recall needs labelled spans, and the holdout has none")
    return prepared.owner, examples


@contextmanager
def _only_user_of(state: Path) -> Iterator[None]:
    """The system releases the lock when this process ends, however it does."""
    try:
        state.mkdir(mode=0o700, parents=True, exist_ok=True)
        lock = (state / "lock").open("a+")
    except OSError as error:
        raise FileError(state, f"cannot use this as the state: {error.strerror}") from error
    with lock:
        try:
            fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            lock.seek(0)
            raise SettingsError(
                f"a loop is already running on {state} (process {lock.read()}); stop it, or "
                "choose another --state"
            ) from None
        lock.truncate(0)
        lock.write(str(os.getpid()))
        lock.flush()
        yield
