"""A real Kafka broker for the whole test session, and settings for a loop on either log."""

import atexit
import functools
import json
import shutil
import tempfile
import uuid
from contextlib import closing
from pathlib import Path

import pytest
from confluent_kafka import Producer
from kafka import KafkaAdminClient

from deploy.kafka.broker import Broker, missing_programs
from streaming_bls.settings.log import LogSettings


def require_java():
    if missing := missing_programs():
        pytest.skip(f"Kafka needs {' and '.join(missing)}")


@functools.cache
def _shared_broker():
    # A fixture that several modules import would start one broker for each of them.
    data = Path(tempfile.mkdtemp(prefix="kafka-"))
    broker = Broker(data)
    atexit.register(shutil.rmtree, data, ignore_errors=True)
    atexit.register(broker.stop)
    broker.start()
    return broker


@pytest.fixture(scope="session")
def kafka():
    require_java()
    return _shared_broker()


@pytest.fixture
def settings(kafka):
    return LogSettings(name=f"test-{uuid.uuid4().hex[:8]}", kafka=kafka.address, grace=600)


@pytest.fixture
def admin(kafka):
    with closing(KafkaAdminClient(bootstrap_servers=kafka.address)) as admin:
        yield admin


def producer_for(settings, **config):
    return Producer({"bootstrap.servers": settings.kafka, **config})


def produce(producer, settings, *events, **options):
    for event in events:
        value = event if event is None or isinstance(event, bytes) else json.dumps(event)
        producer.produce(f"{settings.name}.feedback", value, **options)
    assert producer.flush(60) == 0


@pytest.fixture(params=["sqlite", "kafka"])
def log_settings(request):
    """A loop of its own, on each back end in turn."""
    name = f"test-{uuid.uuid4().hex[:8]}"
    if request.param == "sqlite":
        return LogSettings(name=name)
    require_java()
    return LogSettings(name=name, kafka=_shared_broker().address)
