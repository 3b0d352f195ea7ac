"""A real broker set up as managed services are: small records, a policy on topics, ACLs, OAuth."""

import base64
import json
import subprocess
import threading
import time
import uuid
from contextlib import ExitStack, closing, suppress
from http.server import BaseHTTPRequestHandler, HTTPServer
from types import SimpleNamespace
from urllib.parse import parse_qs

import pytest
from kafka import KafkaAdminClient, KafkaConsumer, TopicPartition
from kafka.admin import (
    ACL,
    ACLOperation,
    ACLPermissionType,
    ACLResourcePatternType,
    ResourcePattern,
    ResourceType,
)
from kafka.errors import KafkaError
from msgspec.structs import replace

from deploy.kafka.broker import Broker, fetch_jars, free_port, start_cluster
from streaming_bls.errors import SettingsError, StreamingBlsError
from streaming_bls.events.decision import Input
from streaming_bls.events.example import Example
from streaming_bls.loop.ingestor import ingestor
from streaming_bls.loop.log import kafka_oauth, open_log
from streaming_bls.loop.log.event_log import TOPICS, LogUnavailableError
from streaming_bls.loop.log.kafka_clients import Connector
from streaming_bls.settings.log import LogSettings
from tests.support.kafka import require_java
from tests.support.serving import LocalLoop, metric, reference_file, wait_for

SECURITY = "org.apache.kafka.common.security"
POLICY = """
import org.apache.kafka.common.errors.PolicyViolationException;
import org.apache.kafka.server.policy.CreateTopicPolicy;

public class Policy implements CreateTopicPolicy {
    public void validate(RequestMetadata topic) {
        if (topic.configs().containsKey("max.message.bytes"))
            throw new PolicyViolationException("no");
    }
    public void configure(java.util.Map<String, ?> config) {}
    public void close() {}
}
"""


@pytest.fixture(scope="module")
def managed(tmp_path_factory):
    """Two brokers. Gives the SASL address, and an admin client that may do anything."""
    require_java()
    folder, ports = tmp_path_factory.mktemp("managed"), [free_port(), free_port()]
    (folder / "Policy.java").write_text(POLICY)
    listener = "listener.name.sasl_plaintext"
    config = {
        "message.max.bytes": 2**20,
        "auto.create.topics.enable": "false",
        "create.topic.policy.class.name": "Policy",
        "authorizer.class.name": "org.apache.kafka.metadata.authorizer.StandardAuthorizer",
        "super.users": "User:ANONYMOUS;User:owner",
        "sasl.enabled.mechanisms": "PLAIN,OAUTHBEARER",
        f"{listener}.plain.sasl.jaas.config": f"{SECURITY}.plain.PlainLoginModule required "
        'user_tenant="word" user_owner="word";',
        f"{listener}.oauthbearer.sasl.jaas.config": f"{SECURITY}.oauthbearer."
        'OAuthBearerLoginModule required unsecuredLoginStringClaim_sub="broker";',
    }
    brokers = [Broker(folder / str(it), None, {"SASL_PLAINTEXT": it}, config) for it in ports]
    javac = ["javac", "-proc:none", "-cp", fetch_jars() / "*", "-d", folder, folder / "Policy.java"]
    subprocess.run(javac, check=True)
    with ExitStack() as stack:
        for broker in brokers:
            broker.data.mkdir()
            (broker.data / "plugins").symlink_to(folder)
            stack.callback(broker.stop)
        start_cluster(brokers)
        admin = stack.enter_context(closing(KafkaAdminClient(bootstrap_servers=brokers[0].address)))
        wait_for(lambda: len(admin.describe_cluster()["brokers"]) == 2, 60)
        yield f"127.0.0.1:{ports[0]}", admin


def settings_of(user, managed, **changes):
    login = {"kafka_sasl": "PLAIN", "kafka_username": user, "kafka_password": "word"}
    return LogSettings(name=f"test-{uuid.uuid4().hex[:8]}", kafka=managed[0], **login | changes)


def grant(managed, settings, *operations):
    topics = ResourcePattern(ResourceType.TOPIC, settings.name, ACLResourcePatternType.PREFIXED)
    acls = [ACL("User:tenant", "*", each, ACLPermissionType.ALLOW, topics) for each in operations]
    assert not managed[1].create_acls(acls)["failed"]
    # Brokers hear of it one by one, so ask each about a partition that it leads.
    admin, probe = managed[1], f"{settings.name}.probe"
    brokers = [each["broker_id"] for each in admin.describe_cluster()["brokers"]]
    leaders = {"assignments": {number: [broker] for number, broker in enumerate(brokers)}}
    admin.create_topics({probe: leaders}, wait_for_metadata=True)

    def is_known_everywhere():
        with closing(Connector(settings).connect(KafkaConsumer)) as user, suppress(KafkaError):
            return user.end_offsets([TopicPartition(probe, it) for it in leaders["assignments"]])

    wait_for(is_known_everywhere)


def make_topics(managed, settings, **config):
    topic = {"num_partitions": 1, "configs": config}
    topics = {f"{settings.name}.{name}": topic for name in TOPICS}
    managed[1].create_topics(topics, wait_for_metadata=True)


def test_a_user_who_may_only_read_and_write_learns_large_records(start, managed, monkeypatch):
    monkeypatch.setattr(ingestor, "_CHECKPOINT_S", 0)
    settings = settings_of("tenant", managed, retention=0, window=60)
    grant(managed, settings, ACLOperation.READ, ACLOperation.WRITE)
    make_topics(managed, settings)
    plane = start(settings)
    large = Example(Input(["word" * 75] * 10_000), ["NN"] * 10_000)  # Three megabytes.
    plane.send(plane.predict(example=large), b"\0" * 500_000, plane.predict())
    plane.expect(learned=2, invalid=1)
    plane.restart_ingestor()
    before = plane.weights
    plane.restart_parameter_server()
    assert plane.weights == before
    assert [each["reason"] for each in plane.rejected()] == ["invalid"]
    assert {"deletion", "unchecked", "replication"} <= plane.ingestor.health().warnings.keys()

    plane.log.prune("decisions", 2**62)
    assert "Grant Delete" in plane.log.warnings["deletion"]
    assert plane.log.offsets_at("decisions", 0) == {0: 0}


def test_a_reader_may_begin_between_the_pieces_of_a_record(managed, tmp_path):
    with open_log(settings_of("owner", managed), tmp_path) as log:
        log.create()  # Past the policy, with fewer settings.
        record = log.append("journal", [bytes(range(256)) * 12_000])
        assert record.pieces == 4
        with closing(log.reader("journal", {0: 2})) as reader:
            assert list(reader.read_to(*log.ends("journal"))) == [[record]]
        assert log.warnings.keys() == {"replication"}


def test_risks_are_in_the_log_the_status_and_a_metric(managed, tmp_path, caplog):
    settings = settings_of("tenant", managed)
    grant(managed, settings, ACLOperation.READ, ACLOperation.WRITE, ACLOperation.DESCRIBE_CONFIGS)
    make_topics(managed, settings, **{"retention.ms": "3600000"})
    with LocalLoop(reference_file(tmp_path), tmp_path / "state", settings) as loop:
        warnings = loop.client.status()["warnings"]
        assert warnings.keys() == {"replication", "retention", "deletion", "timestamps"}
        assert all(message in caplog.text for message in warnings.values())
        assert metric(loop.client, "log_warning", kind="retention") == 1


def test_what_the_user_may_not_do_is_named(managed, tmp_path):
    settings = settings_of("tenant", managed)
    with open_log(settings, tmp_path) as log:
        with pytest.raises(LogUnavailableError, match="Grant it Describe"):
            log.create()
        grant(managed, settings, ACLOperation.READ)
        with pytest.raises(SettingsError, match=r"decisions does not exist.*grant Create"):
            log.create()
        make_topics(managed, settings)
        with pytest.raises(LogUnavailableError, match="refuses the loop's user"):
            log.append("journal", [b"a"])


@pytest.fixture
def token_server():
    """Gives unsigned tokens, which the broker takes. `granted` has each request's form."""

    def part(claims):
        return base64.urlsafe_b64encode(json.dumps(claims).encode()).decode().rstrip("=")

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            form = parse_qs(self.rfile.read(int(self.headers["content-length"])).decode())
            known = base64.b64decode(self.headers["authorization"][6:]) == b"owner:a+word%26"
            claims = {"sub": "owner", "iat": time.time() - 1, "exp": time.time() + 600}
            token = f"{part({'alg': 'none'})}.{part(claims)}."
            body = {"access_token": token, "expires_in": "2"} if known else {"error": "no_client"}
            server.granted += [form] * known
            self.send_response(200 if known else 401)
            self.end_headers()
            self.wfile.write(json.dumps(body).encode())

    with HTTPServer(("127.0.0.1", 0), Handler) as server:
        server.granted = []
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield server
        server.shutdown()


def test_oauth_tokens_are_fetched_shared_and_renewed(managed, token_server, tmp_path, monkeypatch):
    clock = SimpleNamespace(monotonic=lambda: 0.0)
    monkeypatch.setattr(kafka_oauth, "time", clock)
    oauth = {"kafka_sasl": "OAUTHBEARER", "kafka_password": "a word&", "kafka_scope": "kafka"}
    url = f"http://127.0.0.1:{token_server.server_port}/token"
    settings = settings_of(
        "owner", managed, kafka_token_url=url, kafka_extensions=("cluster=one",), **oauth
    )
    with open_log(settings, tmp_path) as log:
        log.create()
        assert len(token_server.granted) == 1
        clock.monotonic = lambda: 1.0  # Half of the token's life.
        log.append("feedback", [b"{}"])
        assert sum(log.ends("feedback")[0].values()) == 1
    assert token_server.granted == [{"grant_type": ["client_credentials"], "scope": ["kafka"]}] * 2
    with (
        open_log(replace(settings, kafka_password="mistyped"), tmp_path) as log,
        pytest.raises(StreamingBlsError, match=r"no token.*401.*no_client"),
    ):
        log.create()
