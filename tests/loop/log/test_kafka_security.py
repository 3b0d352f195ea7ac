"""TLS and SASL, on a real broker of its own."""

import logging
import re
import shutil
import subprocess
from contextlib import closing

import pytest
from kafka import KafkaAdminClient
from kafka.admin import ScramMechanism, UserScramCredentialUpsertion

from deploy.kafka.broker import Broker, free_port
from streaming_bls.errors import SettingsError, StreamingBlsError
from streaming_bls.loop.log import kafka_clients, open_log
from streaming_bls.settings.log import LogSettings
from tests.support.kafka import require_java

PASSWORD = "correct-horse"
SECURITY = "org.apache.kafka.common.security"


def self_signed(folder, name):
    command = ["openssl", "req", "-x509", "-newkey", "rsa:2048", "-nodes", "-subj", f"/CN={name}"]
    command += ["-addext", "subjectAltName=IP:127.0.0.1"]
    command += ["-keyout", folder / f"{name}.key", "-out", folder / f"{name}.pem"]
    subprocess.run(command, check=True, capture_output=True)
    return str(folder / f"{name}.pem"), str(folder / f"{name}.key")


@pytest.fixture(scope="module")
def secured(tmp_path_factory):
    """The settings for each way in."""
    require_java()
    if shutil.which("openssl") is None:
        pytest.skip("making certificates needs openssl")
    folder = tmp_path_factory.mktemp("secured")
    (authority, _), (certificate, key) = self_signed(folder, "broker"), self_signed(folder, "loop")
    store = folder / "store.pem"
    store.write_text((folder / "broker.key").read_text() + (folder / "broker.pem").read_text())
    ports = {protocol: free_port() for protocol in ("SSL", "SASL_SSL", "SASL_PLAINTEXT")}
    config = {
        "ssl.keystore.type": "PEM",
        "ssl.keystore.location": store,
        "ssl.truststore.type": "PEM",
        "ssl.truststore.location": certificate,
        "ssl.client.auth": "required",
        "sasl.enabled.mechanisms": "PLAIN,SCRAM-SHA-256,SCRAM-SHA-512",
    }
    for listener in ("listener.name.sasl_ssl", "listener.name.sasl_plaintext"):
        plain = f'{SECURITY}.plain.PlainLoginModule required user_loop="{PASSWORD}";'
        config[f"{listener}.plain.sasl.jaas.config"] = plain
        for bits in (256, 512):
            scram = f"{SECURITY}.scram.ScramLoginModule required;"
            config[f"{listener}.scram-sha-{bits}.sasl.jaas.config"] = scram
    broker = Broker(folder / "broker", listeners=ports, config=config)
    broker.start()
    try:
        with closing(KafkaAdminClient(bootstrap_servers=broker.address)) as admin:
            for mechanism in (ScramMechanism.SCRAM_SHA_256, ScramMechanism.SCRAM_SHA_512):
                credential = UserScramCredentialUpsertion("loop", mechanism, PASSWORD)
                admin.alter_user_scram_credentials([credential])
        at = {protocol: {"kafka": f"127.0.0.1:{port}"} for protocol, port in ports.items()}
        trust = {"kafka_ca_file": authority}
        user = {"kafka_username": "loop", "kafka_password": PASSWORD}
        yield {
            "mutual TLS": at["SSL"]
            | trust
            | {"kafka_cert_file": certificate, "kafka_key_file": key},
            "PLAIN over TLS": at["SASL_SSL"] | trust | user | {"kafka_sasl": "PLAIN"},
            "SCRAM over TLS": at["SASL_SSL"] | trust | user | {"kafka_sasl": "SCRAM-SHA-512"},
            "SCRAM alone": at["SASL_PLAINTEXT"] | user | {"kafka_sasl": "SCRAM-SHA-256"},
        }
    finally:
        broker.stop()


@pytest.mark.parametrize("way", ["mutual TLS", "PLAIN over TLS", "SCRAM over TLS", "SCRAM alone"])
def test_a_loop_learns_and_keeps_its_password_to_itself(start, secured, way, caplog):
    caplog.set_level(logging.DEBUG)
    plane = start(LogSettings(name=way.replace(" ", "-"), **secured[way]))
    plane.teach(3)
    plane.expect(learned=3)
    snapshot = plane.state / "snapshots" / f"{plane.parameter_server.snapshot()}.model"
    assert PASSWORD not in caplog.text + repr(plane.settings)
    assert PASSWORD.encode() not in snapshot.read_bytes()


def refusal(settings, cause, folder, monkeypatch):
    """A client tries until its deadline, which grows until the broker has had time to answer."""
    for seconds in (1, 4, 16, 64):
        monkeypatch.setattr(kafka_clients, "TIMEOUT_MS", 1000 * seconds)
        with open_log(settings, folder) as log, pytest.raises(StreamingBlsError) as error:
            log.create()
        if re.search(cause, str(error.value)):
            return str(error.value)
    pytest.fail(f"no {cause} in: {error.value}")


@pytest.mark.parametrize(
    ("way", "change", "cause"),
    [
        ("PLAIN over TLS", {"kafka_password": "mistyped"}, "SaslAuthenticationFailed"),
        ("PLAIN over TLS", {"kafka_ca_file": None, "kafka_tls": True}, "(?i)certificate"),
        ("mutual TLS", {"kafka_cert_file": None, "kafka_key_file": None}, "(?i)TLS|certificate"),
    ],
)
def test_the_wrong_credentials_get_a_clear_error(
    secured, tmp_path, monkeypatch, way, change, cause
):
    settings = LogSettings(**secured[way] | change)
    assert "mistyped" not in refusal(settings, cause, tmp_path, monkeypatch)


def test_incomplete_settings_are_refused_before_anything_connects(tmp_path):
    with pytest.raises(SettingsError, match="SASL needs"):
        LogSettings(kafka_username="loop")
    with pytest.raises(SettingsError, match=r"absent\.pem"):
        open_log(LogSettings(kafka="127.0.0.1:1", kafka_ca_file=f"{tmp_path}/absent.pem"), tmp_path)


def test_aws_iam_is_offered_to_the_broker_over_tls(secured, tmp_path, monkeypatch):
    """Only Amazon's brokers know the mechanism, so this is as far as a test can go."""
    monkeypatch.setenv("AWS_EC2_METADATA_DISABLED", "true")
    for name in ("AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY"):
        monkeypatch.setenv(name, "dummy")
    iam = {"kafka_sasl": "AWS_MSK_IAM", "kafka_username": None, "kafka_password": None}
    settings = LogSettings(**secured["PLAIN over TLS"] | iam)
    message = refusal(settings, "UnsupportedSaslMechanism", tmp_path, monkeypatch)
    assert "check the address, and the TLS and SASL settings" in message
