"""What only Kafka has: other clients, codecs, partitions, transactions and retention."""

import threading
import time
from contextlib import closing, suppress

import pytest
from confluent_kafka import Consumer, KafkaException
from confluent_kafka import TopicPartition as ConfluentPartition
from kafka import KafkaAdminClient, TopicPartition
from msgspec.structs import replace

from deploy.kafka.broker import OLDEST, Broker, free_port
from streaming_bls.errors import SettingsError
from streaming_bls.loop.log import kafka_clients, open_log
from streaming_bls.loop.log.event_log import NO_IDENTITY, PORTABLE_RECORD_BYTES, LogUnavailableError
from streaming_bls.loop.log.kafka_internals import start_client
from streaming_bls.settings.log import LogSettings
from tests.support.kafka import produce, producer_for, require_java
from tests.support.serving import wait_for


def test_another_client_may_use_any_codec_key_partition_or_transaction(start, settings):
    plane = start(settings)
    codecs = ["none", "gzip", "snappy", "lz4", "zstd"]
    for number, codec in enumerate(codecs):
        event = plane.predict() | {"meta": "compresses well " * 100}
        producer = producer_for(settings, **{"compression.type": codec})
        produce(producer, settings, event, key=b"\xff", partition=number % 3, timestamp=1)
    produce(producer, settings, None, key="tombstone")

    producer = producer_for(settings, **{"transactional.id": settings.name})
    producer.init_transactions(60)
    for end in (producer.commit_transaction, producer.abort_transaction):
        producer.begin_transaction()
        produce(producer, settings, plane.predict(), partition=0)
        end(60)
    plane.expect(learned=len(codecs) + 1, invalid=1)
    (rejected,) = plane.rejected()
    assert (rejected["event"], "tombstone" in rejected["message"]) == (None, True)

    # The markers at the partition's end must not hold log time back.
    now_s = time.time()
    wait_for(lambda: plane.step() or plane.ingestor.status().watermark_s > now_s, 60)


def test_a_partition_that_is_added_is_read_from_its_start(start, settings, admin):
    plane, topic = start(settings), f"{settings.name}.feedback"
    plane.teach(1)
    added = len(plane.log.ends("feedback")[0])
    admin.create_partitions({topic: added + 1})
    producer = producer_for(settings, **{"topic.metadata.refresh.interval.ms": 100})
    wait_for(lambda: added in producer.list_topics(topic, 10).topics[topic].partitions, 60)
    produce(producer, settings, plane.predict(), plane.predict(), partition=added)

    def has_learned():
        with suppress(LogUnavailableError):  # Until the reader hears of it; `run` retries too.
            plane.step()
            return plane.parameter_server.status().counts.learned == 3

    wait_for(has_learned, 60)
    plane.restart_ingestor()
    produce(producer, settings, plane.predict(), partition=added)
    plane.expect(learned=4)


def test_a_lag_monitor_sees_how_far_the_loop_has_read(start, settings):
    plane, place = start(settings), [ConfluentPartition(f"{settings.name}.feedback", 0)]
    plane.send(*(plane.predict() for _ in range(3)))
    plane.expect(learned=3)
    config = {"bootstrap.servers": settings.kafka, "group.id": settings.name}

    def is_committed():
        plane.step()
        with suppress(KafkaException):  # The broker is still making its topic of offsets.
            return monitor.committed(place, 60)[0].offset == 3

    with closing(Consumer(config)) as monitor:
        wait_for(is_committed, 60)


def test_retention_passing_the_saved_position_is_reported(start, settings, admin, caplog):
    plane = start(settings)
    plane.teach(1)
    plane.ingestor.close()
    plane.send(*(plane.predict() for _ in range(4)))
    admin.delete_records({TopicPartition(f"{settings.name}.feedback", 0): 4})
    plane.restart_ingestor()
    plane.expect(learned=2)
    assert plane.parameter_server.status().lost_records == 3
    assert "RECORDS LOST: partition 0" in caplog.text


def test_a_topic_that_an_application_made_is_given_log_time(settings, admin, tmp_path):
    admin.create_topics([f"{settings.name}.feedback"], wait_for_metadata=True)
    producer = producer_for(settings)

    def has_log_time():
        produce(producer, settings, {}, timestamp=1)
        return any(
            log.offsets_at("feedback", 2)[p] < end for p, end in log.ends("feedback")[0].items()
        )

    with open_log(settings, tmp_path) as log:
        log.create()
        wait_for(has_log_time, 60)


def test_the_oldest_broker_does_all_that_a_loop_asks(start, tmp_path):
    require_java()
    broker = Broker(tmp_path / "kafka", version=OLDEST)
    broker.start()
    try:
        settings = LogSettings(kafka=broker.address, grace=600)
        with closing(KafkaAdminClient(bootstrap_servers=broker.address)) as admin:
            admin.create_topics([f"{settings.name}.feedback"], wait_for_metadata=True)
        plane = start(settings)
        assert plane.log.identity() != NO_IDENTITY
        produce(producer_for(settings), settings, plane.predict(), b"junk")
        plane.expect(learned=1, invalid=1)
        plane.restart_ingestor()
        plane.restart_parameter_server()
        plane.teach(2)
        plane.expect(learned=3, invalid=1)
        plane.log.prune("decisions", 2**62)
        assert plane.log.offsets_at("decisions", 0) == plane.log.ends("decisions")[0]
        plane.log.check()
        assert not plane.log.warnings
        plane.close()
    finally:
        broker.stop()


@pytest.fixture
def client_configs(monkeypatch):
    """What each client of Kafka was started with, its own defaults included."""
    configs = []

    def start(kind, **config):
        client = start_client(kind, **config)
        configs.append(client.config)
        return client

    monkeypatch.setattr(kafka_clients, "start_client", start)
    return configs


def test_every_client_keeps_inside_the_limits_of_event_hubs(start, settings, client_configs):
    plane = start(settings)
    plane.log.append("decisions", [bytes(3 * PORTABLE_RECORD_BYTES)])
    assert any("max_request_size" in config for config in client_configs)
    for config in client_configs:
        assert config["request_timeout_ms"] > 20_000
        assert max(config["connections_max_idle_ms"], config["metadata_max_age_ms"]) < 240_000
        assert config.get("max_request_size", 0) < 1_046_528


def test_options_reach_the_clients_that_know_them(start, settings, client_configs):
    options = ("request.timeout.ms=60000", "compression_type = zstd", "client.rack=west")
    plane = start(settings, kafka_option=options)
    plane.teach(1)
    plane.expect(learned=1)
    assert {config["request_timeout_ms"] for config in client_configs} == {60_000}
    assert {config.get("compression_type") for config in client_configs} == {None, "zstd"}
    assert {config.get("client_rack") for config in client_configs} == {None, "west"}


@pytest.mark.parametrize(
    ("option", "cause"),
    [
        ("acks=0", "cannot set acks"),
        ("linger_ms", "KEY=VALUE"),
        ("linger_ms=soon", "linger_ms"),
        ("max.request.size=1000", "990000"),
        ("connections.max.idle.ms=1000", "must lie between"),
    ],
)
def test_an_option_that_cannot_work_is_refused(option, cause):
    with pytest.raises(SettingsError, match=cause):
        LogSettings(kafka_option=(option,))


def test_a_read_only_setting_is_a_warning_or_a_clear_refusal(
    settings, admin, tmp_path, monkeypatch
):
    """Apache's broker marks no topic's setting so, as managed services do."""
    process = KafkaAdminClient._process_config

    def read_only(kind, config, resource):
        config["read_only"] = True
        return process(config, resource)

    monkeypatch.setattr(KafkaAdminClient, "_process_config", classmethod(read_only))
    compacted = replace(settings, name=f"{settings.name}-compacted")
    topics = {
        f"{settings.name}.feedback": {},
        f"{compacted.name}.feedback": {"configs": {"cleanup.policy": "compact"}},
    }
    admin.create_topics(topics, wait_for_metadata=True)
    with open_log(settings, tmp_path) as log:
        log.create()
        assert "timestamps" in log.warnings
    with (
        open_log(compacted, tmp_path) as log,
        pytest.raises(SettingsError, match=r"cleanup.policy=delete.*read-only"),
    ):
        log.create()


def test_a_broker_that_is_not_there_is_named_and_leaks_no_thread(tmp_path, monkeypatch):
    monkeypatch.setattr(kafka_clients, "TIMEOUT_MS", 600)
    address = f"127.0.0.1:{free_port()}"
    threads = set(threading.enumerate())
    with open_log(LogSettings(kafka=address), tmp_path) as log:
        for call in (log.create, lambda: log.append("feedback", [b"{}"])):
            with pytest.raises(LogUnavailableError, match=address):
                call()
    wait_for(lambda: set(threading.enumerate()) <= threads, 30)
