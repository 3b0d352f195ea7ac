"""What the scripts that measure a live loop share."""

import json
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, TextIO

from deploy.kafka.broker import Broker
from streaming_bls.cluster.simulation import with_own_name
from streaming_bls.settings.log import LogSettings

RESULTS = Path(__file__).parents[2] / "results"


@contextmanager
def kafka_broker() -> Iterator[Broker]:
    with TemporaryDirectory(prefix="kafka-") as data:
        broker = Broker(Path(data))
        broker.start()
        try:
            yield broker
        finally:
            broker.stop()


def new_log(broker: Broker, **changes: Any) -> LogSettings:
    """Topics that no earlier loop has used."""
    return with_own_name(LogSettings(kafka=broker.address, **changes))


def memory_by_role(status: Mapping[str, Any]) -> dict[str, int]:
    """Megabytes resident in each role's largest actor, from `/v1/status`."""
    actors = sorted(status["actors"], key=lambda actor: (actor["role"], actor["memory_bytes"]))
    return {actor["role"]: actor["memory_bytes"] // 10**6 for actor in actors}


def print_table(title: str, rows: Sequence[Mapping[str, Any]], file: TextIO | None = None) -> None:
    """Print rows in Markdown. The manual holds the tables that go to standard output."""
    lines = [list(rows[0]), ["---"] * len(rows[0]), *(map(_cell, row.values()) for row in rows)]
    table = "\n".join(f"| {' | '.join(line)} |" for line in lines)
    print(f"\n{title}\n\n{table}", file=file, flush=True)


def save(name: str, results: Any) -> None:
    RESULTS.mkdir(exist_ok=True)
    (RESULTS / f"{name}.json").write_text(json.dumps(results, indent=1))


def _cell(value: Any) -> str:
    if isinstance(value, bool):
        return "yes" if value else "NO"
    if isinstance(value, int | float):
        return f"{value:,.{0 if isinstance(value, int) or abs(value) >= 200 else 2}f}"
    return str(value)
