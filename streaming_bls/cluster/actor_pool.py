"""Starting, scaling and stopping the actors of one loop."""

import time
from collections import Counter
from collections.abc import Iterable
from contextlib import suppress
from typing import Any, Self

import ray
from ray.exceptions import RayError, RayTaskError
from ray.util.scheduling_strategies import NodeAffinitySchedulingStrategy

from streaming_bls.cluster.actors import (
    ActorPlan,
    EncoderWorkerActor,
    IngestorActor,
    ParameterServerActor,
    PredictionServerActor,
)
from streaming_bls.cluster.peers import find_actors, namespace_of
from streaming_bls.errors import SettingsError, StreamingBlsError
from streaming_bls.loop.prediction_server.ports import reserve_port
from streaming_bls.loop.protocol import (
    ENCODER_PREFIX,
    INGESTOR,
    PARAMETER_SERVER,
    SERVER_PREFIX,
    Reports,
)

_REPORT_WAIT_S = 5.0
_DRAIN_WAIT_S = 30.0
_GONE_WAIT_S = 10.0
LONGEST_STOP_S = 3 * (_DRAIN_WAIT_S + _GONE_WAIT_S)  # Of the three kinds of actor, in turn.
_POLL_S = 0.1
_FAILED_STARTS = 3
_NODE_LABEL = "ray.io/node-id"


class ActorPool:
    """Ray restarts an actor that dies. Unless the plan is detached, all end with their driver."""

    def __init__(self, plan: ActorPlan) -> None:
        self.plan = plan
        self._name = plan.log.name
        self._owned: list[Any] = []  # Ray ends an attached actor when its handle is dropped.

    @classmethod
    def find(cls, name: str) -> Self:
        """The actors of a loop that is running on this cluster."""
        calls = [actor.plan.remote() for actor in find_actors(name).values()]
        for plan in _results(calls, _REPORT_WAIT_S):
            if plan is not None:
                return cls(plan)
        raise SettingsError(f"no loop named {name} is running on this Ray cluster")

    def start(self) -> None:
        nodes = nodes_for(self.plan)
        # These read the snapshots, which by default lie on the driver's disk alone.
        at_home = self.plan.log.snapshots is None
        for number in range(self.plan.serving.encoder_workers):
            node = None if at_home else nodes[number % len(nodes)]
            self._start(EncoderWorkerActor, f"{ENCODER_PREFIX}{number}", node)
        self._start(ParameterServerActor, PARAMETER_SERVER, None if at_home else nodes[-1])
        self._start(IngestorActor, INGESTOR, None if at_home else nodes[len(nodes) // 2])
        self.scale(self.plan.serving.replicas)

    def scale(self, replicas: int) -> None:
        """Start servers on the nodes that have fewest, or drain and end the newest."""
        running = [name for name in find_actors(self._name) if name.startswith(SERVER_PREFIX)]
        wanted = [f"{SERVER_PREFIX}{number}" for number in range(replicas)]
        reports = self.reports(name for name in running if name in wanted)
        load = Counter(report.actor.node for report in reports.values() if report is not None)
        nodes = nodes_for(self.plan)
        for name in wanted:
            if name not in running:
                node = min(nodes, key=load.__getitem__)
                load[node] += 1
                self._start(PredictionServerActor, name, node)
        self._end([name for name in running if name not in wanted])

    def reports(self, names: Iterable[str] | None = None) -> Reports:
        actors = find_actors(self._name)
        asked = [name for name in (actors if names is None else names) if name in actors]
        answers = _results([actors[name].report.remote() for name in asked], _REPORT_WAIT_S)
        return dict(zip(asked, answers, strict=True))

    def wait_until_ready(self) -> None:
        restarts_before: dict[str, int] = {}
        expected = set(find_actors(self._name)) | {PARAMETER_SERVER, INGESTOR}
        while True:
            reports = self.reports()
            failed = dict.fromkeys(expected - reports.keys(), "its log says why")
            for name, report in reports.items():
                if report is not None:
                    restarts = report.actor.restarts
                    failures = restarts - restarts_before.setdefault(name, restarts)
                    if failures >= _FAILED_STARTS or report.health.permanent:
                        failed[name] = report.health.fault or "its log says why"
            if failed:
                name = min(failed)
                raise StreamingBlsError(f"the actor {name} cannot start: {failed[name]}")
            if all(report is not None and report.status is not None for report in reports.values()):
                return
            time.sleep(_POLL_S)

    def is_running(self) -> bool:
        return bool(find_actors(self._name))

    def snapshot(self) -> str:
        return _get(find_actors(self._name)[PARAMETER_SERVER].snapshot.remote())

    def stop(self) -> bool:
        """Drain in the order that feedback flows. False if the last snapshot was not confirmed."""
        self._end([name for name in find_actors(self._name) if name.startswith(SERVER_PREFIX)])
        self._end([INGESTOR])
        confirmed = self._end([PARAMETER_SERVER])
        self._end([name for name in find_actors(self._name) if name.startswith(ENCODER_PREFIX)])
        return confirmed

    def _start(self, shell: type, name: str, node: str | None) -> None:
        """An actor outlives its `node`. Without one, or on SQLite, it stays beside the state."""
        place: dict[str, Any] = {"label_selector": {_NODE_LABEL: node or self.plan.home_node}}
        if node is not None and self.plan.log.kafka is not None:
            # Never to a node that takes no work, such as a head that no Service routes to.
            idle = {each["NodeID"] for each in ray.nodes()} - set(nodes_for(self.plan))
            others = {_NODE_LABEL: f"!in({','.join(sorted(idle))})"} if idle else {}
            place["fallback_strategy"] = [{"label_selector": others}]
        actor: Any = ray.remote(shell).options(
            name=name,
            namespace=namespace_of(self._name),
            lifetime="detached" if self.plan.detached else None,
            num_cpus=0,
            memory=2**20,  # Ray puts an actor that asks for nothing on a node drawn at random.
            max_restarts=-1,
            max_concurrency=10_000,
            **place,
        )
        self._owned.append(actor.remote(self.plan))

    def _end(self, names: list[str]) -> bool:
        actors = [actor for name, actor in find_actors(self._name).items() if name in names]
        drained = _results([actor.drain.remote() for actor in actors], _DRAIN_WAIT_S)
        for actor in actors:
            ray.kill(actor)
        deadline = time.monotonic() + _GONE_WAIT_S
        while find_actors(self._name).keys() & set(names) and time.monotonic() < deadline:
            time.sleep(_POLL_S)
        return len(drained) == len(names) and all(drained)


def refuse_running(name: str) -> None:
    if find_actors(name):
        raise SettingsError(
            f"a loop named {name} is already running on this Ray cluster; end it with "
            f"`streaming-bls stop`, or choose another --name"
        )


def nodes_for(plan: ActorPlan) -> list[str]:
    """The live nodes that can reach the log, but for those that are set to take no work.

    The driver's node, which is often the head, comes first.
    """
    if plan.log.kafka is None:
        return [plan.home_node]
    alive = [node for node in ray.nodes() if node["Alive"]]
    working = [node for node in alive if node["Resources"].get("CPU")]
    return sorted((node["NodeID"] for node in working or alive), key=plan.home_node.__ne__)


def free_port(plan: ActorPlan) -> int:
    """Check that the plan's port is free on each node. For 0, give one that is."""
    check = ray.remote(num_cpus=0, max_calls=1)(_checked_port)
    # Nodes that share a machine share its ports, so one of them stands for all.
    addresses = {node["NodeID"]: node["NodeManagerAddress"] for node in ray.nodes()}
    port = plan.serving.port
    for node in {addresses[node]: node for node in nodes_for(plan)}.values():
        place = NodeAffinitySchedulingStrategy(node, soft=False)
        port = _get(check.options(scheduling_strategy=place).remote(plan.serving.host, port))
    return port


def _checked_port(host: str, port: int) -> int:
    with reserve_port(host, port) as holder:
        return holder.getsockname()[1]


def own_node() -> str:
    return ray.get_runtime_context().get_node_id()


def _get(call: ray.ObjectRef) -> Any:
    try:
        return ray.get(call)
    except RayTaskError as error:
        if isinstance(error.cause, StreamingBlsError):
            raise error.cause from None
        raise


def _results(calls: list[ray.ObjectRef], timeout_s: float) -> list[Any]:
    """Each call's result, or None if its actor is down or slow."""
    results = dict.fromkeys(calls)
    if calls:
        for call in ray.wait(calls, num_returns=len(calls), timeout=timeout_s)[0]:
            with suppress(RayError):
                results[call] = ray.get(call)
    return list(results.values())
