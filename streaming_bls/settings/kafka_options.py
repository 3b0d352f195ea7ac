"""What `--kafka-option` may change in Kafka's client. The loop's promises rest on the others."""

from collections.abc import Iterable
from typing import Annotated, Literal

import msgspec
from msgspec import Meta, Struct

from streaming_bls.errors import SettingsError

_Amount = Annotated[int, Meta(ge=0, le=2**31 - 1)]


class KafkaOptions(Struct, frozen=True, kw_only=True):
    """The first four defaults are inside the limits of Event Hubs, the strictest service."""

    request_timeout_ms: _Amount = 30_000
    connections_max_idle_ms: _Amount = 180_000
    metadata_max_age_ms: _Amount = 180_000
    # The loop's largest record must fit.
    max_request_size: Annotated[int, Meta(ge=990_000, le=2**31 - 1)] = 1_000_000

    client_id: str | None = None
    client_rack: str = ""
    compression_type: Literal["gzip", "snappy", "lz4", "zstd"] | None = None
    linger_ms: _Amount = 0
    batch_size: _Amount = 128 * 1024
    fetch_max_bytes: _Amount = 4 * 2**20
    fetch_max_wait_ms: _Amount = 500
    max_partition_fetch_bytes: _Amount = 2**20
    retry_backoff_ms: _Amount = 100
    reconnect_backoff_ms: _Amount = 50
    reconnect_backoff_max_ms: _Amount = 500
    send_buffer_bytes: _Amount | None = None
    receive_buffer_bytes: _Amount | None = None

    def __post_init__(self) -> None:
        if not self.fetch_max_wait_ms < self.request_timeout_ms < self.connections_max_idle_ms:
            raise ValueError(
                "request_timeout_ms must lie between fetch_max_wait_ms and connections_max_idle_ms"
            )
        if self.batch_size > self.max_request_size:
            raise ValueError("batch_size must not exceed max_request_size")


def read_kafka_options(pairs: Iterable[str]) -> KafkaOptions:
    """A key may be spelled as in Java's client, with dots."""
    given, known = {}, KafkaOptions.__struct_fields__
    for pair in pairs:
        key, equals, value = pair.partition("=")
        name = key.strip().lower().replace(".", "_").replace("-", "_")
        if not equals:
            raise SettingsError("each kafka_option must be KEY=VALUE")
        if name not in known:
            raise SettingsError(
                f"kafka_option cannot set {key}. TLS and SASL have flags of their own, and the "
                f"keys are {', '.join(known)}"
            )
        given[name] = value.strip()
    try:
        return msgspec.convert(given, KafkaOptions, strict=False)
    except msgspec.ValidationError as error:
        raise SettingsError(f"kafka_option is not valid: {error}") from error
