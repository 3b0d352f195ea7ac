"""Settings of a loop's event log, join and snapshots. Times are in seconds."""

import math
import re
from typing import Annotated, Literal

from msgspec import Meta
from msgspec.structs import asdict

from streaming_bls.errors import SettingsError
from streaming_bls.settings.fields import NonNegative, Positive, PositiveCount, about
from streaming_bls.settings.guard import GuardSettings
from streaming_bls.settings.kafka_options import read_kafka_options

LoopName = Annotated[str, Meta(pattern=r"\A[A-Za-z0-9][A-Za-z0-9_-]{0,99}\Z")]
SaslMechanism = Literal["PLAIN", "SCRAM-SHA-256", "SCRAM-SHA-512", "OAUTHBEARER", "AWS_MSK_IAM"]
# An idle loop still needs a snapshot now and then, or its log could never be pruned.
IDLE_INTERVALS = 60
_LATE_MEMORY_S = 3600.0  # For this long past the window at least, feedback is known to be late.
_KAFKA_DELETES_S = 2 * 3600.0  # A broker deletes whole segments, and each spans an hour.
_SLACK_S = 60.0
_UNITS = {"": 1, "s": 1, "m": 60, "h": 3600, "d": 86_400, "w": 7 * 86_400, "y": 365 * 86_400}


def seconds_in(duration: str | float) -> float:
    if not isinstance(duration, str):
        return duration
    if (text := duration.strip().lower()) == "forever":
        return math.inf
    if not (found := re.fullmatch(r"(\d+(?:\.\d+)?) ?([smhdwy]?)", text)):
        raise SettingsError(f"--keep-examples takes 90d, 12h, seconds or forever, not {duration!r}")
    return float(found[1]) * _UNITS[found[2]]


class LogSettings(GuardSettings, frozen=True, kw_only=True):
    """What the ingestor, the parameter server and the log itself need."""

    name: Annotated[LoopName, about("The loop's name, which begins its topics' names.")] = (
        "streaming-bls"
    )

    kafka: Annotated[
        str | None, about("Kafka brokers, as HOST:PORT with commas between. Default: SQLite.")
    ] = None
    kafka_tls: Annotated[bool, about("Reach Kafka over TLS.")] = False
    kafka_ca_file: Annotated[
        str | None, about("Certificates that vouch for the brokers (PEM). Implies TLS.")
    ] = None
    kafka_cert_file: Annotated[
        str | None, about("The loop's own certificate, for mutual TLS (PEM). Implies TLS.")
    ] = None
    kafka_key_file: Annotated[str | None, about("The key of that certificate (PEM).")] = None
    kafka_sasl: Annotated[SaslMechanism | None, about("The SASL mechanism.")] = None
    kafka_username: Annotated[str | None, about("The SASL user, or OAuth's client id.")] = None
    kafka_password: Annotated[
        str | None, about("The SASL password, or OAuth's client secret. Prefer the variable.")
    ] = None
    kafka_token_url: Annotated[
        str | None, about("For OAUTHBEARER: the endpoint that gives tokens for client credentials.")
    ] = None
    kafka_scope: Annotated[str | None, about("For OAUTHBEARER: the scope to ask for.")] = None
    kafka_extensions: Annotated[
        tuple[str, ...], about("For OAUTHBEARER: SASL extensions, each as KEY=VALUE.")
    ] = ()
    kafka_option: Annotated[
        tuple[str, ...], about("A setting of Kafka's client, as KEY=VALUE. May be repeated.")
    ] = ()

    window: Annotated[Positive, about("Seconds for which a decision takes feedback.")] = 86_400.0
    grace: Annotated[NonNegative, about("Seconds that feedback waits for its decision.")] = 10.0
    settle: Annotated[
        NonNegative, about("Seconds to wait for a higher `revision` of the first feedback.")
    ] = 0.0
    accept_silence: Annotated[
        bool, about("Learn an output as right if its window closes with no feedback.")
    ] = False
    imitate: Annotated[
        bool, about("Under --base request, learn from every logged answer to do without the base.")
    ] = True
    retention: Annotated[
        NonNegative, about("Seconds of log to keep. What recovery needs is kept regardless.")
    ] = 7 * 86_400.0
    keep_examples: Annotated[
        str | NonNegative | None,
        about("How long to keep examples, as 90d, 12h, seconds or forever. At first, --retention."),
    ] = None
    batch_interval: Annotated[
        NonNegative, about("Least seconds between batches of feedback. Longer costs less CPU.")
    ] = 0.04
    learn_rate_limit: Annotated[
        Positive | None, about("Most feedback events learned a second.")
    ] = None

    snapshots: Annotated[
        str | None, about("Directory or s3:// address for snapshots. Default: STATE/snapshots.")
    ] = None
    snapshot_interval: Annotated[Positive, about("Seconds between snapshots.")] = 60.0
    snapshot_events: Annotated[
        PositiveCount, about("Events that bring a snapshot forward, which bounds recovery.")
    ] = 100_000
    keep_snapshots: Annotated[
        Annotated[int, Meta(ge=2, le=100_000)], about("Snapshots to keep, beside pinned ones.")
    ] = 10

    def __post_init__(self) -> None:
        sasl = (self.kafka_sasl, self.kafka_username, self.kafka_password)
        if self.kafka_sasl == "AWS_MSK_IAM":
            if self.kafka_username or self.kafka_password:
                raise SettingsError("AWS_MSK_IAM takes AWS's credentials, not a user or password")
        elif any(sasl) and not all(sasl):
            raise SettingsError("SASL needs all of kafka_sasl, kafka_username and kafka_password")
        if self.kafka_sasl == "OAUTHBEARER":
            if not (self.kafka_token_url or "").startswith(("https://", "http://")):
                raise SettingsError("OAUTHBEARER needs kafka_token_url, as https://HOST/PATH")
        elif self.kafka_token_url or self.kafka_scope or self.kafka_extensions:
            raise SettingsError("a token URL, a scope and extensions need kafka_sasl OAUTHBEARER")
        if not all("=" in extension for extension in self.kafka_extensions):
            raise SettingsError("each of kafka_extensions must be KEY=VALUE")
        if self.kafka_key_file and not self.kafka_cert_file:
            raise SettingsError("kafka_key_file needs kafka_cert_file")
        read_kafka_options(self.kafka_option)
        seconds_in(self.keep_examples or 0)

    @property
    def reach(self) -> float:
        """How far behind the feedback being read the join may still look."""
        return self.window + self.grace + self.settle

    @property
    def recovery(self) -> float:
        """How old a record may be that recovery needs, from the older of two idle snapshots."""
        return self.reach + 2 * IDLE_INTERVALS * self.snapshot_interval

    @property
    def join_memory(self) -> float:
        """How long the join remembers a decision, to tell late feedback from unknown."""
        return self.reach + max(self.window, _LATE_MEMORY_S)

    @property
    def text_lifetime(self) -> float:
        """The longest that a running loop holds a request's text outside its examples."""
        idle_s = IDLE_INTERVALS * self.snapshot_interval  # The log is pruned after a snapshot.
        in_log = max(self.retention + idle_s, self.recovery) + _KAFKA_DELETES_S * bool(self.kafka)
        return max(in_log, self.join_memory) + _SLACK_S

    def __repr__(self) -> str:
        shown = asdict(self) | {"kafka_password": self.kafka_password and "..."}
        return f"{type(self).__name__}({shown})"
