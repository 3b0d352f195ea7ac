"""Tokens for SASL/OAUTHBEARER, by OAuth's client credentials grant (RFC 6749, section 4.4)."""

import logging
import threading
import time
from urllib.parse import quote_plus

import msgspec
import urllib3
from kafka.net.sasl.oauth import AbstractTokenProvider

from streaming_bls.loop.log.event_log import TIMEOUT_S, LogUnavailableError
from streaming_bls.loop.log.kafka_tls import certificate_advice, token_server_context
from streaming_bls.settings.log import LogSettings

_RENEW_AT = 0.5  # Of a token's life, which leaves the rest for a token server that is down.
logger = logging.getLogger(__name__)


class _Grant(msgspec.Struct):
    access_token: str
    expires_in: float = 300.0


class ClientCredentials(AbstractTokenProvider):
    """All of a process's clients share one token."""

    def __init__(self, settings: LogSettings) -> None:
        self._settings, self._lock = settings, threading.Lock()
        self._tls = token_server_context(settings)
        self._token, self._renew_s, self._expires_s = "", 0.0, 0.0

    def token(self) -> str:
        with self._lock:
            if (now_s := time.monotonic()) >= self._renew_s:
                try:
                    grant = self._request()
                except LogUnavailableError as error:
                    if now_s >= self._expires_s:
                        raise
                    logger.warning("keeping the token that is about to expire: %s", error)
                else:
                    self._token, self._expires_s = grant.access_token, now_s + grant.expires_in
                    self._renew_s = now_s + _RENEW_AT * grant.expires_in
            return self._token

    def extensions(self) -> dict[str, str]:
        return dict(each.split("=", 1) for each in self._settings.kafka_extensions)

    def _request(self) -> _Grant:
        settings, url = self._settings, self._settings.kafka_token_url or ""
        client = (quote_plus(it or "") for it in (settings.kafka_username, settings.kafka_password))
        scope = {"scope": settings.kafka_scope} if settings.kafka_scope else {}
        try:
            with urllib3.PoolManager(
                timeout=TIMEOUT_S, retries=False, ssl_context=self._tls
            ) as http:
                response = http.request_encode_body(
                    "POST",
                    url,
                    {"grant_type": "client_credentials", **scope},
                    urllib3.make_headers(basic_auth=":".join(client)),
                    encode_multipart=False,
                )
            if response.status == 200:
                # Some servers give `expires_in` as a string.
                return msgspec.json.decode(response.data, type=_Grant, strict=False)
            cause = f"{response.status} {response.data[:200].decode(errors='replace')}"
            advice = "check the URL, the client id and its secret"
        except (urllib3.exceptions.HTTPError, msgspec.DecodeError) as error:
            cause = str(error)
            advice = certificate_advice(cause) or "check the URL"
        raise LogUnavailableError(f"no token for Kafka from {url}: {cause}; {advice}")
