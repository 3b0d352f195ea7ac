"""Settings of the prediction servers."""

from ipaddress import ip_address
from typing import Annotated

from msgspec import Meta
from msgspec.structs import asdict

from streaming_bls.errors import SettingsError
from streaming_bls.settings.fields import Positive, PositiveCount, about
from streaming_bls.settings.thresholds import Thresholding

Replicas = Annotated[int, Meta(ge=1, le=1024)]
_KEYS = ("api_key", "admin_key")


class ServingSettings(Thresholding, frozen=True, kw_only=True, forbid_unknown_fields=True):
    host: Annotated[str, about("The address to listen on.")] = "127.0.0.1"
    port: Annotated[
        Annotated[int, Meta(ge=0, le=65535)], about("The port to listen on; 0 picks a free one.")
    ] = 8000
    replicas: Annotated[Replicas, about("How many prediction servers.")] = 1
    encoder_workers: Annotated[
        Annotated[int, Meta(ge=0, le=1024)],
        about("Actors that encode judged sentences ahead of the parameter server."),
    ] = 0
    ray_address: Annotated[
        str | None, about("A running Ray cluster, or `auto`. Without it, Ray is embedded.")
    ] = None
    api_key: Annotated[str | None, about("The key that applications must send.")] = None
    admin_key: Annotated[str | None, about("The key that lets a caller change the model.")] = None
    allow_anonymous: Annotated[bool, about("Listen beyond loopback with no API key.")] = False
    allowed_hosts: Annotated[
        tuple[str, ...], about("Names that the loop answers to, beside localhost and addresses.")
    ] = ()
    allowed_origins: Annotated[
        tuple[str, ...], about("Other web sites whose pages may call the loop.")
    ] = ()
    max_body_bytes: Annotated[PositiveCount, about("The largest request body.")] = 8 * 2**20
    max_batch: Annotated[PositiveCount, about("The most items in one array.")] = 10_000
    max_queue: Annotated[
        PositiveCount, about("The most items that a server holds unanswered; more get 429.")
    ] = 40_000
    log_timeout: Annotated[
        Positive, about("Seconds that an answer waits for the log before it goes out unlogged.")
    ] = 2.0
    keep_alive: Annotated[
        PositiveCount, about("Seconds to keep an idle connection. Exceed the load balancer's.")
    ] = 620

    def __post_init__(self) -> None:
        super().__post_init__()
        for name in _KEYS:
            key = getattr(self, name)
            if key is not None and not (
                key and key.isascii() and key.isprintable() and " " not in key
            ):
                raise SettingsError(f"{name} must be printable ASCII, with no space or line break")
        if self.admin_key is not None and self.admin_key == self.api_key:
            raise SettingsError("admin_key must differ from api_key, which applications hold")
        if not (is_loopback(self.host) or self.api_key or self.allow_anonymous):
            raise SettingsError(
                f"anyone who reaches {self.host} could teach the model; set STREAMING_BLS_API_KEY, "
                "or pass --allow-anonymous if the network is trusted"
            )
        if self.max_queue < self.max_batch:
            raise SettingsError("max_queue must be at least max_batch")

    def __repr__(self) -> str:
        hidden = {name: "..." for name in _KEYS if getattr(self, name)}
        return f"{type(self).__name__}({asdict(self) | hidden})"


def is_address(host: str) -> bool:
    try:
        ip_address(host)
    except ValueError:
        return False
    return True


def is_loopback(host: str) -> bool:
    return ip_address(host).is_loopback if is_address(host) else host.lower() == "localhost"
