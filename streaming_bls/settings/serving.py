"""Settings of the prediction servers."""

from typing import Annotated

from msgspec import Meta, Struct

from streaming_bls.settings.fields import Positive, PositiveCount, about

MAX_REPLICAS = 1024
Replicas = Annotated[int, Meta(ge=1, le=MAX_REPLICAS)]


class ServingSettings(Struct, frozen=True, kw_only=True, forbid_unknown_fields=True):
    host: Annotated[str, about("The address to listen on.")] = "127.0.0.1"
    port: Annotated[
        Annotated[int, Meta(ge=0, le=65535)], about("The port to listen on; 0 picks a free one.")
    ] = 8000
    replicas: Annotated[Replicas, about("How many prediction servers.")] = 1
    ray_address: Annotated[
        str | None, about("A running Ray cluster, or `auto`. Without it, Ray is embedded.")
    ] = None
    api_key: Annotated[str | None, about("The key that applications must send.")] = None
    admin_key: Annotated[str | None, about("The key that lets a caller change the model.")] = None
    allow_anonymous: Annotated[bool, about("Listen beyond loopback with no API key.")] = False
    allowed_hosts: Annotated[
        tuple[str, ...], about("Host names that a loop with no API key answers to; `*` for any.")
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
    publish_interval: Annotated[
        Positive, about("The fewest seconds between two policies sent to a server.")
    ] = 0.02
