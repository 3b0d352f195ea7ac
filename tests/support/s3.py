"""A real S3-compatible server: SeaweedFS, on loopback."""

import json
import shutil
import subprocess
from contextlib import contextmanager, suppress

import pytest
import s3fs

from deploy.kafka.broker import free_port
from tests.support.serving import wait_for

BUCKET = "models"
_ATTEMPTS = 3
_KEY, _SECRET = "loop", "s3-secret"


@contextmanager
def s3_server(folder):
    """Gives a file system on the server. Meanwhile the AWS variables point to it."""
    if not shutil.which("weed"):
        pytest.skip("needs `weed`, the S3-compatible server of SeaweedFS")
    credentials = [{"accessKey": _KEY, "secretKey": _SECRET}]
    identity = {"name": _KEY, "credentials": credentials, "actions": ["Admin"]}
    (folder / "s3.json").write_text(json.dumps({"identities": [identity]}))
    for _ in range(_ATTEMPTS):  # Something else may take one of its eight ports before it does.
        with _attempt(folder) as store:
            if store is not None:
                yield store
                return
    pytest.fail("weed does not start")


@contextmanager
def _attempt(folder):
    ports = {part: free_port() for part in ("master", "volume", "filer", "s3")}
    command = ["weed", "server", "-ip=127.0.0.1", "-master.telemetry=false", f"-dir={folder}"]
    command += ["-master.volumeSizeLimitMB=64", "-volume.max=20", "-volume.minFreeSpace=0"]
    command += ["-master.peers=none", "-s3", "-s3.port.iceberg=0", f"-s3.config={folder}/s3.json"]
    for part, port in ports.items():
        command += [f"-{part}.port={port}", f"-{part}.port.grpc={free_port()}"]
    url = f"http://127.0.0.1:{ports['s3']}"
    variables = {
        "AWS_ENDPOINT_URL": url,
        "AWS_ACCESS_KEY_ID": _KEY,
        "AWS_SECRET_ACCESS_KEY": _SECRET,
        "AWS_EC2_METADATA_DISABLED": "true",
    }
    with subprocess.Popen(command, stderr=subprocess.DEVNULL) as server:
        try:
            with pytest.MonkeyPatch.context() as patch:
                for name, value in variables.items():
                    patch.setenv(name, value)
                store = s3fs.S3FileSystem(skip_instance_cache=True, use_listings_cache=False)
                wait_for(lambda: server.poll() is not None or _made_bucket(store))
                yield store if server.poll() is None else None
        finally:
            server.kill()
            s3fs.S3FileSystem.clear_instance_cache()  # Each remembers this server's address.


def _made_bucket(store):
    with suppress(Exception):  # The server fails in many ways until it has started.
        store.mkdir(BUCKET)
        return True
