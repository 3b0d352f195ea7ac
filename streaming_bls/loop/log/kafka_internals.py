"""Every use of a part of kafka-python that is not public, for which it has no public call."""

from collections.abc import Callable
from typing import Any, TypeVar

from kafka.net.compat import KafkaNetClient

Client = TypeVar("Client")


def start_client(kind: Callable[..., Client], **config: Any) -> Client:
    """A consumer, producer or admin client that leaves no thread or socket if it fails to start."""
    networks: list[KafkaNetClient] = []

    def network(**options: Any) -> KafkaNetClient:
        networks.append(KafkaNetClient(**options))
        return networks[-1]

    try:
        return kind(kafka_client=network, **config)
    except BaseException:
        for each in networks:
            each.close()
        raise
