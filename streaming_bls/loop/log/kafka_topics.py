"""Making a loop's Kafka topics, and judging the ones that someone else has made."""

from collections import defaultdict
from collections.abc import Iterator, Mapping
from contextlib import suppress
from typing import Any

from kafka import KafkaAdminClient, errors
from kafka.admin import ConfigResource

from streaming_bls.errors import SettingsError
from streaming_bls.loop.log.event_log import (
    MAX_RECORD_BYTES,
    PORTABLE_RECORD_BYTES,
    LogUnavailableError,
    Topic,
)
from streaming_bls.loop.log.kafka_internals import count_brokers
from streaming_bls.settings.log import LogSettings

Names = Mapping[Topic, str]
Description = dict[str, Any]

_LOG_TIME = {"message.timestamp.type": "LogAppendTime"}
_NO_COMPACTION = {"cleanup.policy": "delete"}
# The loop prunes its own topics: only it knows what recovery still needs.
_NO_RETENTION = {"retention.ms": "-1", "retention.bytes": "-1"}
_PREFERENCES = {"max.message.bytes": str(MAX_RECORD_BYTES), "segment.ms": str(3_600_000)}
# Managed services refuse some of these, so each is tried in turn.
_NEW_TOPIC_CONFIGS: tuple[dict[str, str], ...] = (
    _LOG_TIME | _NO_COMPACTION | _NO_RETENTION | _PREFERENCES,
    _LOG_TIME | _NO_COMPACTION | _NO_RETENTION,
    _LOG_TIME,
    {},
)
_REFUSED_CREATION = (
    errors.AuthorizationError,
    errors.IncompatibleBrokerVersion,
    errors.PolicyViolationError,
    errors.InvalidConfigurationError,
    errors.InvalidRequestError,
)
_SMALLEST_LIMIT = PORTABLE_RECORD_BYTES + 4096
RISKS = {
    "replication": "{topics}: one replica on a cluster of several brokers, so losing that broker "
    "loses feedback. Give them three",
    "retention": "{topics}: Kafka may delete records that recovery needs. Set retention.bytes=-1, "
    "and retention.ms to -1 or at least {needed_ms}",
    "deletion": "{topics}: Kafka does not let the loop delete records, so only the topics' own "
    "retention bounds them, and --retention has no effect. Grant Delete on them",
    "timestamps": "{topics}: the producers' clocks decide whether feedback is late. Set "
    "message.timestamp.type=LogAppendTime",
    "unchecked": "{topics}: the loop may not read their settings, so it cannot warn of a short "
    "retention. Grant DescribeConfigs on them",
}


def describe(admin: KafkaAdminClient, names: Names) -> dict[Topic, Description]:
    """What a broker says of the topics now, not what a client remembers."""
    found = {each["name"]: each for each in admin.describe_topics(list(names.values()))}
    for name, description in found.items():
        if description["error_code"] == errors.UnknownTopicOrPartitionError.errno:
            raise LogUnavailableError(
                f"the topic {name} does not exist. Make it again, or restart `serve`, which does"
            )
        if description["error_code"]:
            raise errors.for_code(description["error_code"])(name)
    return {topic: found[name] for topic, name in names.items()}


def create_missing(admin: KafkaAdminClient, names: Names) -> None:
    codes = {it["name"]: it["error_code"] for it in admin.describe_topics(list(names.values()))}
    for topic, name in names.items():
        if codes[name] == errors.UnknownTopicOrPartitionError.errno:
            _create(admin, name, -1 if topic == "feedback" else 1)  # -1 is the broker's default.


def find_risks(admin: KafkaAdminClient, names: Names, settings: LogSettings) -> dict[str, str]:
    """A message for each kind of risk. Raises SettingsError if the loop cannot work at all."""
    described = describe(admin, names)
    if len(described["journal"]["partitions"]) != 1:
        raise SettingsError(f"the topic {names['journal']} must have exactly one partition")
    brokers, needed_ms = count_brokers(admin), int(settings.recovery * 1000)
    at_risk = defaultdict(list)
    for topic, description in described.items():
        needs_ms = 0 if topic == "rejected" else needed_ms
        config = _mended_config(admin, names[topic])
        for kind in _risks(description, config, brokers, needs_ms):
            at_risk[kind].append(names[topic])
    return {
        kind: RISKS[kind].format(topics=", ".join(topics), needed_ms=needed_ms)
        for kind, topics in at_risk.items()
    }


def _create(admin: KafkaAdminClient, name: str, partitions: int) -> None:
    for config in _NEW_TOPIC_CONFIGS:
        try:
            with suppress(errors.TopicAlreadyExistsError):  # An application was first.
                admin.create_topics({name: {"num_partitions": partitions, "configs": config}})
            admin.wait_for_topics([name])
            return
        except _REFUSED_CREATION as error:
            refusal = error
    raise SettingsError(
        f"the topic {name} does not exist, and Kafka does not let the loop make it "
        f"({type(refusal).__name__}). Have it made, or grant Create on it"
    )


def _mended_config(admin: KafkaAdminClient, name: str) -> dict[str, str]:
    """Empty if it may not be read. An application that produces first gets the broker's own."""
    try:
        described = admin.describe_configs([ConfigResource("topic", name)], config_filter="all")
    except errors.UnsupportedVersionError:
        return {}
    config = {key: each["value"] for key, each in described["topic"][name].items()}
    wanted = _LOG_TIME | _NO_COMPACTION
    if int(config.get("max.message.bytes") or _SMALLEST_LIMIT) < _SMALLEST_LIMIT:
        wanted["max.message.bytes"] = str(_SMALLEST_LIMIT)
    for key, value in wanted.items():
        if config.get(key, value) != value:
            is_fixed = described["topic"][name][key]["read_only"]
            outcome = "it is read-only" if is_fixed else _alter(admin, name, key, value)
            if outcome == "OK":
                config[key] = value
            elif key not in _LOG_TIME:
                raise SettingsError(
                    f"the topic {name} needs {key}={value}, which failed: {outcome}"
                )
    return config


def _alter(admin: KafkaAdminClient, name: str, key: str, value: str) -> str:
    change = ConfigResource("topic", name, {key: value})
    try:
        outcomes = admin.alter_configs([change], raise_on_unknown=False, incremental=True)
    except (errors.UnsupportedVersionError, errors.IncompatibleBrokerVersion) as error:
        return str(error)
    return outcomes["topic"][name]


def _risks(
    description: Description, config: dict[str, str], brokers: int, needed_ms: int
) -> Iterator[str]:
    if brokers > 1 and any(len(each["replica_nodes"]) == 1 for each in description["partitions"]):
        yield "replication"
    if "DELETE" not in (description.get("authorized_operations") or ["DELETE"]):
        yield "deletion"
    if not config:
        yield "unchecked"
    if any(config.get(key, value) != value for key, value in _LOG_TIME.items()):
        yield "timestamps"
    kept_ms, kept_bytes = (int(config.get(key) or -1) for key in _NO_RETENTION)
    if needed_ms and (0 <= kept_ms < needed_ms or kept_bytes >= 0):
        yield "retention"
