"""What only Kafka has: other clients, codecs, partitions, transactions and retention."""

import threading
import time
from contextlib import closing, suppress

import pytest
from confluent_kafka import Consumer, KafkaException
from confluent_kafka import TopicPartition as ConfluentPartition
from kafka import TopicPartition

from deploy.kafka.broker import free_port
from streaming_bls.loop.log import kafka_clients, open_log
from streaming_bls.loop.log.event_log import LogUnavailableError
from streaming_bls.settings.log import LogSettings
from tests.support.kafka import produce, producer_for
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


def test_a_broker_that_is_not_there_is_named_and_leaks_no_thread(tmp_path, monkeypatch):
    monkeypatch.setattr(kafka_clients, "TIMEOUT_MS", 600)
    address = f"127.0.0.1:{free_port()}"
    threads = set(threading.enumerate())
    with open_log(LogSettings(kafka=address), tmp_path) as log:
        for call in (log.create, lambda: log.append("feedback", [b"{}"])):
            with pytest.raises(LogUnavailableError, match=address):
                call()
    wait_for(lambda: set(threading.enumerate()) <= threads, 30)
