"""Fetch Apache Kafka from Maven and run one broker on loopback, for development and tests.

    python deploy/kafka/broker.py [--port 9092] [--data DIR] [--version 4.1.0]

It needs Java 17 or later and Maven, and nothing of streaming-bls.
"""

import argparse
import base64
import os
import shutil
import signal
import socket
import subprocess
import sys
import tempfile
import time
import uuid
from collections.abc import Mapping
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

OLDEST, NEWEST = "2.8.2", "4.1.0"  # The ends of the range that the tests cover.
_POM = Path(__file__).with_name("pom.xml")
_START_TIMEOUT_S = 180
# A small heap and the quick compiler: this broker is to start soon and stay out of the way.
_JAVA_OPTIONS = (
    "-Xmx768m",
    "-XX:+UseSerialGC",
    "-XX:TieredStopAtLevel=1",
    "-Djava.net.preferIPv4Stack=true",
    "-Dorg.slf4j.simpleLogger.defaultLogLevel=warn",
)


def missing_programs() -> list[str]:
    return [program for program in ("java", "mvn") if shutil.which(program) is None]


def fetch_jars(version: str = NEWEST) -> Path:
    """The folder of Kafka's jars in the user's cache, filled on first use."""
    cache = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "streaming-bls"
    jars = cache / f"kafka-{version}"
    if not jars.exists():
        print("Fetching Apache Kafka with Maven...", file=sys.stderr)
        cache.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(dir=cache) as scratch:
            partial = Path(scratch, "jars")
            goal = ["dependency:copy-dependencies", f"-DoutputDirectory={partial}"]
            goal.append(f"-Dkafka.version={version}")
            subprocess.run(["mvn", "-q", "-B", "-f", _POM, *goal], check=True, stdout=sys.stderr)
            if not jars.exists():
                partial.rename(jars)
    return jars


def free_port() -> int:
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]


class Broker:
    """One KRaft node. It can be stopped and started again over the same data.

    `listeners` maps further protocols, such as SASL_SSL, to ports; `config` adds properties.
    Classes in `data/plugins` are on its class path.
    """

    def __init__(
        self,
        data: Path,
        port: int | None = None,
        listeners: Mapping[str, int] | None = None,
        config: Mapping[str, str] | None = None,
        version: str = NEWEST,
    ) -> None:
        self.version = version
        self.data, self.port = data.absolute(), port or free_port()
        self.address = f"127.0.0.1:{self.port}"
        self.cluster_id = base64.urlsafe_b64encode(uuid.uuid4().bytes).decode().rstrip("=")
        self.process: subprocess.Popen[bytes] | None = None
        controller = free_port()
        self.controller = f"127.0.0.1:{controller}"
        ports = {"PLAINTEXT": self.port, "CONTROLLER": controller, **(listeners or {})}
        protocols = {name: name for name in ports} | {"CONTROLLER": "PLAINTEXT"}
        self.properties = {
            "process.roles": "broker,controller",
            "node.id": "1",
            "controller.quorum.voters": f"1@{self.controller}",
            "controller.listener.names": "CONTROLLER",
            "listeners": ",".join(f"{name}://127.0.0.1:{at}" for name, at in ports.items()),
            "advertised.listeners": ",".join(
                f"{name}://127.0.0.1:{at}" for name, at in ports.items() if name != "CONTROLLER"
            ),
            "listener.security.protocol.map": ",".join(map(":".join, protocols.items())),
            "log.dirs": (self.data / "topics").as_posix(),
            "num.partitions": "3",
            "offsets.topic.num.partitions": "1",
            "offsets.topic.replication.factor": "1",
            "transaction.state.log.num.partitions": "1",
            "transaction.state.log.replication.factor": "1",
            "transaction.state.log.min.isr": "1",
            "group.initial.rebalance.delay.ms": "0",
            "log.cleaner.dedupe.buffer.size": str(4 * 2**20),
            # After a kill, the broker cannot register until its old session has run out.
            "broker.heartbeat.interval.ms": "500",
            "broker.session.timeout.ms": "3000",
            **(config or {}),
        }

    def start(self) -> None:
        """Return once the broker answers."""
        self.data.mkdir(parents=True, exist_ok=True)
        properties, output = self.data / "server.properties", self.data / "broker.log"
        properties.write_text("".join(f"{key}={to}\n" for key, to in self.properties.items()))
        classes = os.pathsep.join(map(str, (fetch_jars(self.version) / "*", self.data / "plugins")))
        java = ["java", *_JAVA_OPTIONS, "-cp", classes]
        with output.open("ab") as log:
            if not (self.data / "topics" / "meta.properties").exists():
                formatting = ["format", f"--cluster-id={self.cluster_id}", f"--config={properties}"]
                tool = [*java, "kafka.tools.StorageTool", *formatting]
                subprocess.run(tool, stdout=log, stderr=log, check=False)  # Starting will tell.
            self.process = subprocess.Popen(
                [*java, "kafka.Kafka", properties], stdout=log, stderr=log
            )
        deadline = time.monotonic() + _START_TIMEOUT_S
        while not self._answers():
            if self.process.poll() is not None or time.monotonic() > deadline:
                self.stop()
                raise RuntimeError(f"Kafka did not start:\n{output.read_text()[-2000:]}")
            time.sleep(0.1)

    def stop(self, how: signal.Signals = signal.SIGKILL) -> None:
        if self.process is not None:
            self.process.send_signal(how)
            self.process.wait()
            self.process = None

    def _answers(self) -> bool:
        api_versions_request = bytes.fromhex("0000000a 0012 0000 00000001 0000")
        try:
            with socket.create_connection(("127.0.0.1", self.port), timeout=1) as connection:
                connection.sendall(api_versions_request)
                return bool(connection.recv(4))
        except OSError:
            return False


def start_cluster(brokers: list[Broker]) -> None:
    """Start new brokers as one cluster, in which each has a vote."""
    voters = ",".join(f"{node}@{each.controller}" for node, each in enumerate(brokers, 1))
    for node, broker in enumerate(brokers, 1):
        broker.cluster_id = brokers[0].cluster_id
        broker.properties |= {"node.id": str(node), "controller.quorum.voters": voters}
    fetch_jars(brokers[0].version)
    with ThreadPoolExecutor(len(brokers)) as pool:  # None answers until most have started.
        list(pool.map(Broker.start, brokers))


def main() -> None:
    parser = argparse.ArgumentParser(description="Run Apache Kafka on loopback until interrupted.")
    parser.add_argument("--port", type=int, default=9092, help="0 picks a free one")
    parser.add_argument("--data", type=Path, default=Path("state/kafka"), help="keeps the topics")
    parser.add_argument("--version", default=NEWEST, help=f"from {OLDEST} on")
    arguments = parser.parse_args()
    if missing := missing_programs():
        sys.exit(f"Kafka needs Java 17 or later and Maven; not found: {', '.join(missing)}")
    broker = Broker(arguments.data, arguments.port, version=arguments.version)
    try:
        socket.create_server(("127.0.0.1", broker.port)).close()
    except OSError as error:
        sys.exit(f"cannot listen on {broker.address}: {error.strerror}; choose another --port")
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    try:
        broker.start()
        print(f"Kafka is ready at {broker.address}", flush=True)
        assert broker.process is not None
        sys.exit(broker.process.wait())
    except KeyboardInterrupt:
        broker.stop(signal.SIGTERM)


if __name__ == "__main__":
    main()
