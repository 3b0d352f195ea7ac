"""Topics that are deleted, replaced or cut short, and records that a client cannot read."""

import base64
import json
import struct
import time
from contextlib import closing

import pytest
from kafka import KafkaProducer, errors
from kafka.record.default_records import DefaultRecordBatch
from kafka.structs import OffsetAndMetadata, TopicPartition

from streaming_bls.loop.log import kafka_clients, open_log
from streaming_bls.loop.log.event_log import NO_IDENTITY, Gap
from streaming_bls.loop.log.records import JournalError
from tests.support.kafka import produce, producer_for
from tests.support.serving import LocalLoop, metric, reference_file, wait_for


def delete(admin, settings, topic):
    admin.delete_topics([name := f"{settings.name}.{topic}"])
    wait_for(lambda: name not in admin.list_topics(), 30)


def make_anew(admin, settings, topic):
    """With one partition, and the broker's defaults."""
    admin.create_topics({f"{settings.name}.{topic}": {"num_partitions": 1}}, wait_for_metadata=True)


@pytest.mark.parametrize(("running", "has_ids"), [(True, True), (False, True), (False, False)])
def test_topics_that_are_made_anew_are_read_from_their_start(
    start, settings, admin, monkeypatch, running, has_ids
):
    if not has_ids:
        config = kafka_clients._client_config
        before_ids = {"api_version": (2, 7)}
        monkeypatch.setattr(kafka_clients, "_client_config", lambda it: config(it) | before_ids)
    plane = start(settings)
    assert (plane.log.identity() != NO_IDENTITY) == has_ids
    plane.send(*(plane.predict() for _ in range(3)))
    plane.expect(learned=3)
    if not running:
        plane.ingestor.drain()
        plane.ingestor.close()
        time.sleep(0.3)
    for topic in ("feedback", "decisions", "rejected"):
        delete(admin, settings, topic)
        make_anew(admin, settings, topic)
    plane.log.close()
    plane.send(*(plane.predict() for _ in range(5)), b"junk")  # Past the old positions.
    if not running:
        plane.restart_ingestor()
    plane.expect(learned=8, invalid=1)
    assert "made anew" in plane.ingestor.health().warnings["topic_replaced"]
    assert [each["event"] for each in plane.rejected()] == ["junk"]
    plane.restart_ingestor()
    plane.expect(learned=8, invalid=1)


def test_a_deleted_journal_stays_deleted_and_is_named(settings, admin, tmp_path):
    with LocalLoop(reference_file(tmp_path), tmp_path / "state", settings) as loop:
        delete(admin, settings, "journal")
        wait_for(lambda: len(loop.client.status()["down"]) == 2, 60)
        wait_for(
            lambda: all(
                "journal does not" in it["message"] for it in loop.client.status()["faults"]
            )
        )
        assert metric(loop.client, "actor_fault", kind="passing") == 2
        assert loop.client.predict("Predictions go on").logged
        assert f"{settings.name}.journal" not in admin.list_topics()


def test_a_journal_that_is_made_anew_stops_the_loop_for_good(start, settings, admin):
    plane = start(settings)
    delete(admin, settings, "journal")
    make_anew(admin, settings, "journal")
    for work in (plane.ingestor.step, plane.restart_ingestor, plane.restart_parameter_server):
        with pytest.raises(JournalError, match=r"made anew.*--model"):
            work()


def test_a_reader_goes_back_when_the_log_has_lost_its_end(settings, tmp_path, monkeypatch):
    with open_log(settings, tmp_path) as log:
        log.create()
        log.append("feedback", [b"a", b"b", b"c"])
        with closing(log.reader("feedback", {0: 9})) as reader:
            assert len(wait_for(lambda: reader.poll(1), 30)) == 3
            assert reader.gaps == [Gap(0, 9, 0)]

            def diverged(timeout_ms):
                monkeypatch.undo()
                place = TopicPartition(f"{settings.name}.feedback", 0)
                raise errors.LogTruncationError({place: OffsetAndMetadata(2)})

            monkeypatch.setattr(reader._consumer, "poll", diverged)
            assert [each.value for each in wait_for(lambda: reader.poll(1), 30)] == [b"c"]


def test_a_header_key_that_is_not_utf_8_stops_nothing(start, settings):
    class Latin1(str):
        def encode(self, *arguments):
            return super().encode("latin-1")

    plane, topic = start(settings), f"{settings.name}.feedback"
    with closing(KafkaProducer(bootstrap_servers=settings.kafka, linger_ms=200)) as producer:
        for headers in ([], [(Latin1("\xff"), b"value")], []):
            producer.send(topic, json.dumps(plane.predict()).encode(), headers=headers, partition=0)
        producer.flush()
    plane.expect(learned=3)


def test_a_batch_that_cannot_be_read_is_rejected_record_by_record(start, settings, monkeypatch):
    plane, uncompress = start(settings), DefaultRecordBatch._maybe_uncompress

    def without_gzip(batch):
        if batch.compression_type == batch.CODEC_GZIP:
            raise errors.UnsupportedCodecError("no gzip here")
        uncompress(batch)

    monkeypatch.setattr(DefaultRecordBatch, "_maybe_uncompress", without_gzip)
    events = [plane.predict() | {"meta": "compresses well " * 100} for _ in range(2)]
    produce(producer_for(settings, **{"compression.type": "gzip"}), settings, *events, partition=0)
    plane.send(plane.predict())
    plane.expect(learned=1, invalid=2)
    assert all("no gzip here" in each["event"] for each in plane.rejected())


def test_an_open_transaction_shows_as_lag_and_holds_log_time_back(start, settings):
    plane = start(settings)
    producer = producer_for(settings, **{"transactional.id": settings.name})
    producer.init_transactions(60)
    producer.begin_transaction()
    produce(producer, settings, plane.predict(), partition=0)
    opened_s = time.time()
    plane.send(plane.predict(), plane.predict())
    time.sleep(0.5)
    plane.step()
    status = plane.ingestor.status()
    assert (status.feedback_lag, status.watermark_s <= opened_s) == (3, True)
    producer.commit_transaction(60)
    plane.expect(learned=3)


def test_feedback_may_come_in_a_schema_registry_frame_or_a_cloud_event(start, settings):
    plane = start(settings)

    def envelope(**data):
        return {"specversion": "1.0", "id": "theirs", "source": "/app", "type": "marks", **data}

    def framed(event):
        return struct.pack(">bI", 0, 123) + json.dumps(event).encode()

    encoded = base64.b64encode(json.dumps(plane.predict()).encode()).decode()
    events = [
        framed(plane.predict()),
        envelope(data=plane.predict()),
        envelope(data_base64=encoded),
        framed(envelope(data=[plane.predict(), plane.predict()])),
        [envelope(data=plane.predict()), envelope(data=plane.predict())],
        plane.predict() | {"meta": envelope(data={})},
        envelope(),
        b"\0\0\0\0\x07\x02avro",
    ]
    produce(producer_for(settings), settings, *events)
    plane.expect(learned=8, invalid=2)
