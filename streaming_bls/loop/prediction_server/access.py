"""Who may call: keys, and the checks that keep other web sites from driving a local loop."""

from base64 import b64decode
from contextlib import suppress
from hmac import compare_digest
from urllib.parse import urlsplit

from streaming_bls.errors import EventError
from streaming_bls.loop.prediction_server.http import Clearance, Headers
from streaming_bls.settings.serving import ServingSettings, is_address, is_loopback

PREFLIGHT_HEADERS: Headers = (
    (b"access-control-allow-methods", b"GET, POST"),
    (b"access-control-allow-headers", b"authorization, content-type, x-api-key"),
    (b"access-control-max-age", b"600"),
)


class Access:
    def __init__(self, settings: ServingSettings) -> None:
        self._api_key = (settings.api_key or "").encode()
        self._admin_key = (settings.admin_key or "").encode()
        self._origins = {origin.lower().rstrip("/").encode() for origin in settings.allowed_origins}
        self._hosts = {host.lower() for host in settings.allowed_hosts}
        # A page can point its own name at 127.0.0.1, but it cannot know a key.
        relies_on_loopback = is_loopback(settings.host) and not settings.api_key
        self._checks_host = "*" not in self._hosts and (relies_on_loopback or bool(self._hosts))
        self._last_good_host = b""
        self._is_private = relies_on_loopback and not settings.admin_key

    def check(self, headers: dict[bytes, bytes], clearance: Clearance) -> None:
        """Raise `EventError` unless a request with these headers has the clearance."""
        if clearance == "probe":
            return
        host = headers.get(b"host", b"")
        if self._checks_host and host != self._last_good_host:
            self._check_host(host.decode("latin-1"))
            self._last_good_host = host
        if (origin := headers.get(b"origin")) is not None:
            # Another site's page cannot set the proxy's header, as no preflight allows it.
            forwarded = headers.get(b"x-forwarded-host", host).partition(b",")[0].strip()
            self._check_origin(origin.lower(), {host.lower(), forwarded.lower()})
        if clearance == "admin":
            self._check_admin(_key_in(headers))
        elif clearance == "api" and self._api_key:
            key = _key_in(headers)
            if not (_matches(key, self._api_key) or _matches(key, self._admin_key)):
                raise EventError("unauthorized", "send the API key: `Authorization: Bearer KEY`")

    def may_read_events(self, headers: dict[bytes, bytes]) -> bool:
        """Whether a caller may see what others sent. On loopback with no keys, all are one."""
        return self._is_private or _matches(_key_in(headers), self._admin_key)

    def cors_headers(self, headers: dict[bytes, bytes]) -> Headers:
        """What lets the page of an allowed site read the answer."""
        origin = headers.get(b"origin")
        if origin is None or not self._allows(origin.lower()):
            return ()
        return (b"access-control-allow-origin", origin), (b"vary", b"origin")

    def _check_host(self, host: str) -> None:
        try:
            name = urlsplit(f"//{host}").hostname or ""
        except ValueError:
            name = host
        if not (is_address(name) or is_loopback(name) or {name, host.lower()} & self._hosts):
            raise EventError(
                "forbidden",
                f"the loop does not answer to the name {name[:255]}; see --allowed-hosts",
            )

    def _check_origin(self, origin: bytes, hosts: set[bytes]) -> None:
        own = {scheme + host for scheme in (b"http://", b"https://") for host in hosts}
        if origin not in own and not self._allows(origin):
            raise EventError(
                "forbidden", "another web site may not call the loop; see --allowed-origins"
            )

    def _allows(self, origin: bytes) -> bool:
        return origin in self._origins or b"*" in self._origins

    def _check_admin(self, key: bytes) -> None:
        if not self._admin_key:
            raise EventError("forbidden", "this needs a loop that was started with --admin-key")
        if not _matches(key, self._admin_key):
            code = "forbidden" if _matches(key, self._api_key) else "unauthorized"
            raise EventError(code, "this needs the admin key: `Authorization: Bearer KEY`")


def _key_in(headers: dict[bytes, bytes]) -> bytes:
    scheme, _, key = headers.get(b"authorization", b"").partition(b" ")
    if scheme.lower() == b"basic":  # With any user's name. A proxy's may come beside `x-api-key`.
        with suppress(ValueError):
            return headers.get(b"x-api-key") or b64decode(key).partition(b":")[2]
    return key.strip() if scheme.lower() == b"bearer" else headers.get(b"x-api-key", b"")


def _matches(given: bytes, key: bytes) -> bool:
    return bool(key) and compare_digest(given, key)
