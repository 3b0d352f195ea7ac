"""A private authority, for the token server and under Python 3.13's strict verification."""

import shutil
import ssl
import subprocess
import threading
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest
from msgspec.structs import replace

from streaming_bls.loop.log import kafka_clients, open_log
from streaming_bls.loop.log.event_log import LogUnavailableError
from streaming_bls.loop.log.kafka_oauth import ClientCredentials
from streaming_bls.settings.log import LogSettings

KEY_USAGE = ("-addext", "keyUsage=critical,keyCertSign")


class TokenHandler(BaseHTTPRequestHandler):
    def do_POST(self):
        self.rfile.read(int(self.headers["content-length"]))
        self.send_response(200)
        self.end_headers()
        self.wfile.write(b'{"access_token": "granted"}')


def issue(folder, name, *options):
    command = ["openssl", "req", "-x509", "-newkey", "ed25519", "-nodes", "-subj", f"/CN={name}"]
    command += ["-keyout", f"{name}.key", "-out", f"{name}.pem", *options]
    subprocess.run(command, cwd=folder, check=True, capture_output=True)


@contextmanager
def private_server(folder, *authority_options):
    """Gives the settings of a loop that takes it for its token server and its broker."""
    if shutil.which("openssl") is None:
        pytest.skip("making certificates needs openssl")
    issue(folder, "ca", *authority_options)
    leaf = ["-addext", "subjectAltName=IP:127.0.0.1", "-addext", "basicConstraints=CA:FALSE"]
    issue(folder, "server", "-CA", "ca.pem", "-CAkey", "ca.key", *leaf)
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(folder / "server.pem", folder / "server.key")
    with HTTPServer(("127.0.0.1", 0), TokenHandler) as server:
        server.socket = context.wrap_socket(server.socket, server_side=True)
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield LogSettings(
            kafka=f"127.0.0.1:{server.server_port}",
            kafka_ca_file=str(folder / "ca.pem"),
            kafka_sasl="OAUTHBEARER",
            kafka_username="loop",
            kafka_password="word",
            kafka_token_url=f"https://127.0.0.1:{server.server_port}/token",
        )
        server.shutdown()


@pytest.fixture(autouse=True)
def strict(monkeypatch):
    """As Python 3.13 has it."""
    create = ssl.create_default_context

    def create_strict(**options):
        context = create(**options)
        context.verify_flags |= ssl.VERIFY_X509_STRICT
        return context

    monkeypatch.setattr(ssl, "create_default_context", create_strict)


def test_the_token_server_may_have_the_private_authority(tmp_path):
    with private_server(tmp_path, *KEY_USAGE) as settings:
        assert ClientCredentials(settings).token() == "granted"
        with pytest.raises(LogUnavailableError, match="--kafka-ca-file") as error:
            ClientCredentials(replace(settings, kafka_ca_file=None)).token()
    assert "secret" not in str(error.value)


def test_a_plain_authority_is_refused_with_the_reason(tmp_path, monkeypatch):
    monkeypatch.setattr(kafka_clients, "TIMEOUT_MS", 1_000)
    with private_server(tmp_path) as settings:
        tls_alone = LogSettings(kafka=settings.kafka, kafka_ca_file=settings.kafka_ca_file)
        for each in (settings, tls_alone):
            with (
                open_log(each, tmp_path) as log,
                pytest.raises(LogUnavailableError, match=r"key usage.*3\.13.*keyCertSign"),
            ):
                log.create()
