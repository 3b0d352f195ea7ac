"""TLS for the brokers and the token server, and what to do when a certificate is refused."""

import re
import ssl

from streaming_bls.errors import SettingsError
from streaming_bls.settings.log import LogSettings

# How OpenSSL words what only its strict mode refuses.
_STRICT_REFUSAL = re.compile("key identifier|key usage|basic constraints|invalid CA", re.IGNORECASE)


def broker_context(settings: LogSettings) -> ssl.SSLContext:
    try:
        context = ssl.create_default_context(cafile=settings.kafka_ca_file)
        if settings.kafka_cert_file:
            context.load_cert_chain(settings.kafka_cert_file, settings.kafka_key_file, password="")
    except OSError as error:
        files = filter(
            None, (settings.kafka_ca_file, settings.kafka_cert_file, settings.kafka_key_file)
        )
        raise SettingsError(f"cannot load {', '.join(files)} for TLS: {error}") from error
    return context


def token_server_context(settings: LogSettings) -> ssl.SSLContext:
    """It trusts the system's authorities too: private brokers may take a public server's tokens."""
    context = broker_context(settings)
    context.load_default_certs()
    return context


def certificate_advice(cause: str) -> str | None:
    """None unless `cause` says that the other side's certificate was refused."""
    if "CERTIFICATE_VERIFY_FAILED" not in cause:
        return None
    if _STRICT_REFUSAL.search(cause):
        return (
            "from 3.13 on, Python verifies certificates strictly by RFC 5280. Issue the "
            "authority's again with basicConstraints=critical,CA:TRUE and "
            "keyUsage=critical,keyCertSign, and the server's with authorityKeyIdentifier=keyid"
        )
    return "check that --kafka-ca-file holds its authority, and that it names this host"
