"""Connecting Kafka's clients, with TLS and SASL, and saying why that failed."""

import logging
import socket
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from importlib.util import find_spec
from typing import Any

from kafka import KafkaConsumer, KafkaProducer
from kafka.errors import AuthorizationError, KafkaError, MessageSizeTooLargeError
from msgspec.structs import asdict

from streaming_bls.errors import SettingsError
from streaming_bls.loop.log.event_log import TIMEOUT_S, LogUnavailableError
from streaming_bls.loop.log.kafka_internals import start_client
from streaming_bls.loop.log.kafka_oauth import ClientCredentials
from streaming_bls.loop.log.kafka_tls import broker_context, certificate_advice
from streaming_bls.settings.kafka_options import read_kafka_options
from streaming_bls.settings.log import LogSettings

TIMEOUT_MS = int(TIMEOUT_S * 1000)
CONSUMER_CONFIG = {
    "enable_auto_commit": False,
    "auto_offset_reset": "none",
    "isolation_level": "read_committed",
    "metadata_max_age_ms": 2_000,  # How soon an added partition is noticed.
    "max_poll_records": 5_000,
    "metrics_enabled": False,
}
# A slow broker gets the whole request timeout, but a machine that has vanished is given up sooner.
_DEAD_PEER = {"TCP_KEEPIDLE": 2, "TCP_KEEPINTVL": 1, "TCP_USER_TIMEOUT": TIMEOUT_MS}
_SOCKET_OPTIONS = [
    (socket.IPPROTO_TCP, socket.TCP_NODELAY, 1),
    (socket.SOL_SOCKET, socket.SO_KEEPALIVE, 1),
    *(
        (socket.IPPROTO_TCP, getattr(socket, name), value)
        for name, value in _DEAD_PEER.items()
        if hasattr(socket, name)
    ),
]
_MOST_CAUSES = 3
_closing_lock = threading.Lock()


class Connector:
    def __init__(self, settings: LogSettings) -> None:
        self._address, self._config = settings.kafka, _client_config(settings)

    def connect(self, kind: Any, **config: Any) -> Any:
        if tokens := self._config.get("sasl_oauth_token_provider"):
            tokens.token()  # The client would hide why it has none.
        refusals, source = _Refusals(), logging.getLogger("kafka.net.manager")
        source.addHandler(refusals)
        shared = {key: value for key, value in self._config.items() if key in kind.DEFAULT_CONFIG}
        try:
            return start_client(kind, **shared | config)
        except (KafkaError, OSError, ValueError) as error:
            cause = "; ".join(refusals.causes) or str(error)
            if "security_protocol" in self._config:
                advice = certificate_advice(cause)
                cause += f"; {advice or 'check the address, and the TLS and SASL settings'}"
            raise LogUnavailableError(f"cannot reach Kafka at {self._address}: {cause}") from error
        finally:
            source.removeHandler(refusals)

    @contextmanager
    def reaching(self) -> Iterator[None]:
        try:
            yield
        except KeyError as error:  # The client's way to say that it has not yet heard of one.
            raise LogUnavailableError(f"Kafka at {self._address}: no partition {error}") from error
        except AuthorizationError as error:
            raise LogUnavailableError(
                f"Kafka at {self._address} refuses the loop's user: {error}. Grant it Describe, "
                "Read and Write on the loop's topics"
            ) from error
        except MessageSizeTooLargeError as error:
            raise LogUnavailableError(
                f"Kafka at {self._address} refuses a record for its size. Set max.message.bytes "
                "to 1 MiB or more on the loop's topics"
            ) from error
        except (KafkaError, OSError) as error:
            raise LogUnavailableError(f"Kafka at {self._address}: {error}") from error


def close_client(client: Any) -> None:
    """A client logs the requests that closing cuts off as errors, some with a traceback."""
    client_log = logging.getLogger("kafka")
    with _closing_lock:  # Or a second thread would save the silenced level, and restore that.
        level = client_log.level
        client_log.setLevel(logging.CRITICAL)
        try:
            if isinstance(client, KafkaConsumer):
                client.close(autocommit=False, timeout_ms=1_000)
            else:
                with suppress(KafkaError):
                    client.close(**{"timeout": 1} if isinstance(client, KafkaProducer) else {})
        finally:
            client_log.setLevel(level)


class _Refusals(logging.Handler):
    """A client raises a bare timeout whatever went wrong, and gives the causes only to its log.

    One attempt may say nothing: the deadline cuts the last short, and an answer that comes together
    with the end of the connection is lost.
    """

    def __init__(self) -> None:
        super().__init__()
        self.causes: list[str] = []

    def emit(self, record: logging.LogRecord) -> None:
        for argument in record.args or ():
            is_cause = isinstance(argument, Exception) and record.levelno == logging.WARNING
            if is_cause and str(argument) not in self.causes and len(self.causes) < _MOST_CAUSES:
                self.causes.append(str(argument))


def _client_config(settings: LogSettings) -> dict[str, Any]:
    options = read_kafka_options(settings.kafka_option)
    config: dict[str, Any] = asdict(options) | {
        "bootstrap_servers": [each.strip() for each in (settings.kafka or "").split(",")],
        "client_id": options.client_id or settings.name,
        "bootstrap_timeout_ms": TIMEOUT_MS,
        # The least that the producer takes, since its buffer has no other bound.
        "delivery_timeout_ms": options.request_timeout_ms + options.linger_ms,
        "socket_options": _SOCKET_OPTIONS,
    }
    iam = settings.kafka_sasl == "AWS_MSK_IAM"
    if iam and find_spec("botocore") is None:
        raise SettingsError("AWS_MSK_IAM needs the extra `aws`: pip install 'streaming-bls[aws]'")
    tls = bool(iam or settings.kafka_tls or settings.kafka_ca_file or settings.kafka_cert_file)
    if tls:
        config |= {"security_protocol": "SSL", "ssl_context": broker_context(settings)}
    if settings.kafka_sasl:
        # At the debug level the client logs what it sends, the password included.
        client_logger = logging.getLogger("kafka")
        client_logger.setLevel(max(logging.INFO, client_logger.getEffectiveLevel()))
        config |= {
            "security_protocol": "SASL_SSL" if tls else "SASL_PLAINTEXT",
            "sasl_mechanism": settings.kafka_sasl,
            "sasl_plain_username": settings.kafka_username,
            "sasl_plain_password": settings.kafka_password,
        }
    if settings.kafka_sasl == "OAUTHBEARER":
        config["sasl_oauth_token_provider"] = ClientCredentials(settings)
    return config
