"""The faults that only Kafka has. Each returns the moment from which the loop could recover."""

import signal
import subprocess
import time
import uuid
from collections.abc import Iterator
from contextlib import closing, contextmanager
from random import Random
from typing import Any

from kafka import KafkaAdminClient, KafkaProducer

from deploy.kafka.broker import Broker
from simulators.chaos.checker import count_feedback
from simulators.chaos.loop_under_test import LoopUnderTest, wait_for, wait_for_learning
from streaming_bls.loop.log import open_log

_PARTITION_S = (2.0, 14.0)  # Both sides of the timeouts of an append and of a replica.


def restart_broker(tested: LoopUnderTest, random: Random) -> float:
    broker = random.choice(tested.brokers)
    broker.stop(random.choice([signal.SIGKILL, signal.SIGTERM]))
    return _bring_back(tested, broker)


def kill_leader(tested: LoopUnderTest, random: Random) -> float:
    """Learning must go on while it is still down."""
    leader = _leader(tested, random)
    leader.stop()
    wait_for_learning(tested)
    return _bring_back(tested, leader)


def cut_off_leader(tested: LoopUnderTest, random: Random) -> float:
    """No one can reach it, though it can still reach the others."""
    leader = _leader(tested, random)
    return _drop_packets(tested, [leader.address, leader.controller], random)


def cut_off_kafka(tested: LoopUnderTest, random: Random) -> float:
    return _drop_packets(tested, [broker.address for broker in tested.brokers], random)


def replace_feedback_topic(tested: LoopUnderTest, random: Random) -> float:
    """The application holds its feedback meanwhile, since a deletion takes what is unread."""
    name = f"{tested.settings.name}.feedback"
    with tested.sending, _admin(tested) as admin, open_log(tested.settings, tested.state) as log:
        received = tested.deleted_events + count_feedback(log)
        wait_for(
            "the topic to be read", lambda: tested.status()["feedback"]["received"] >= received
        )
        admin.delete_topics([name])
        tested.deleted_events = received
        time.sleep(random.uniform(1, 3))
        admin.create_topics({name: {"num_partitions": 3}}, wait_for_metadata=True)
    return time.monotonic()


def unreadable_header(tested: LoopUnderTest, random: Random) -> float:
    class Latin1(str):
        def encode(self, *arguments: Any, **options: Any) -> bytes:
            return super().encode("latin-1")

    with closing(KafkaProducer(bootstrap_servers=tested.settings.kafka)) as producer:
        topic, headers = f"{tested.settings.name}.feedback", [(Latin1("\xff"), b"")]
        producer.send(topic, _stray_event(), headers=headers, partition=0).get(60)
    return time.monotonic()


def open_transaction(tested: LoopUnderTest, random: Random) -> float:
    config = {"bootstrap_servers": tested.settings.kafka, "transactional_id": "chaos"}
    with closing(KafkaProducer(**config)) as producer:
        producer.init_transactions()
        producer.begin_transaction()
        producer.send(f"{tested.settings.name}.feedback", _stray_event(), partition=0).get(60)
        time.sleep(random.uniform(1, 4))
        random.choice([producer.commit_transaction, producer.abort_transaction])()
    return time.monotonic()


def _stray_event() -> bytes:
    return b'{"id": "%b", "loss": 1}' % uuid.uuid4().hex.encode()


@contextmanager
def _admin(tested: LoopUnderTest) -> Iterator[KafkaAdminClient]:
    with closing(KafkaAdminClient(bootstrap_servers=tested.settings.kafka)) as admin:
        yield admin


def _partitions(tested: LoopUnderTest, *topics: str) -> list[dict[str, Any]]:
    with _admin(tested) as admin:
        described = admin.describe_topics([f"{tested.settings.name}.{each}" for each in topics])
    return [partition for topic in described for partition in topic["partitions"]]


def _leader(tested: LoopUnderTest, random: Random) -> Broker:
    topic = random.choice(["journal", "journal", "decisions", "feedback"])
    return tested.brokers[_partitions(tested, topic)[0]["leader_id"] - 1]


def _bring_back(tested: LoopUnderTest, broker: Broker) -> float:
    broker.start()
    return _wait_for_replicas(tested)


def _wait_for_replicas(tested: LoopUnderTest) -> float:
    """Kafka promises nothing if a second broker fails before the first has caught up."""

    def are_in_step() -> bool:
        partitions = _partitions(tested, "journal", "decisions", "feedback", "rejected")
        return all(len(each["isr_nodes"]) == len(tested.brokers) for each in partitions)

    wait_for("the replicas to catch up", are_in_step)
    return time.monotonic()


def _drop_packets(tested: LoopUnderTest, addresses: list[str], random: Random) -> float:
    ports = ", ".join(address.rpartition(":")[2] for address in addresses)
    rules = "".join(f"tcp {end} {{ {ports} }} drop;" for end in ("sport", "dport"))
    table = f"table ip chaos {{ chain in {{ type filter hook input priority 0; {rules} }}; }}"
    subprocess.run(["nft", table], check=True)
    try:
        time.sleep(random.uniform(*_PARTITION_S))
    finally:
        subprocess.run(["nft", "delete table ip chaos"], check=True)
    return _wait_for_replicas(tested)
