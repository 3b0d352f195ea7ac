"""Settings that name a running loop, for the commands that act on one."""

from typing import Annotated

from msgspec import Struct

from streaming_bls.settings.fields import about
from streaming_bls.settings.log import LogSettings, LoopName

DEFAULT_URL = "http://127.0.0.1:8000"


class NamedLoop(Struct, frozen=True, kw_only=True, forbid_unknown_fields=True):
    name: Annotated[LoopName, about("The loop's name on --ray-address.")] = LogSettings().name
    ray_address: Annotated[str | None, about("The loop's Ray cluster, or `auto`.")] = None


class Target(NamedLoop, frozen=True, kw_only=True):
    url: Annotated[
        str | None, about(f"The loop's address. Without it or --ray-address, {DEFAULT_URL}.")
    ] = None
    api_key: Annotated[str | None, about("The loop's API key.")] = None
    admin_key: Annotated[str | None, about("The loop's admin key.")] = None
