"""Private parts of dependencies: each is used in one place, is still there, and is capped."""

import inspect
import re
import tomllib
from pathlib import Path
from pkgutil import resolve_name

import pytest
from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

ROOT = Path(__file__).parents[2]
PROJECT = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
REQUIRED = {each.name: each for each in map(Requirement, PROJECT["dependencies"])}
PRIVATE_IMPORTS = {
    "kafka-python": (
        r"kafka\.(net\.compat|consumer\.fetcher|record|protocol)",
        "loop/log/kafka_internals.py",
    ),
    "ray": (r"ray\.(_private|experimental)", "cluster/ray_internals.py"),
    "uvicorn": (r"uvicorn\.\w", "loop/prediction_server/http_protocol.py"),
}
PROTOCOL = "uvicorn.protocols.http.httptools_impl:HttpToolsProtocol"


@pytest.mark.parametrize("package", PRIVATE_IMPORTS)
def test_private_parts_are_imported_in_one_file_and_the_package_is_capped(package):
    pattern, place = PRIVATE_IMPORTS[package]
    users = [
        path.relative_to(ROOT / "streaming_bls").as_posix()
        for path in (ROOT / "streaming_bls").rglob("*.py")
        if re.search(rf"^\s*(from|import) {pattern}", path.read_text(), re.M)
    ]
    assert users == [place]
    assert "<" in {each.operator for each in REQUIRED[package].specifier}


@pytest.mark.parametrize(
    ("user", "words"),
    [
        ("ray._private.services:start_ray_process", "ConsolePopen("),
        ("ray._private.services", "ray_constants.ENABLE_RAY_CLUSTER"),
        ("ray._private.worker:init", "ray._private.utils.set_sigterm_handler("),
        ("kafka.cluster:ClusterMetadata.metadata_request", "config['allow_auto_create_topics']"),
        ("kafka.consumer.fetcher:Fetcher._parse_fetched_data", "self.PartitionRecords("),
        ("ray.experimental.internal_kv", "def _internal_kv_put("),
        ("numba.core.typing.collections:NamedTupleAttribute", "def generic_resolve("),
        ("numba.core.codegen:CPUCodeLibrary.finalize", "self._optimize_final_module()"),
        ("numba.core.codegen:CPUCodeLibrary.finalize", "self._finalize_final_module()"),
        ("kafka:KafkaConsumer.__init__", "self.config['kafka_client']("),
        ("kafka:KafkaProducer.__init__", "self.config['kafka_client']("),
        ("kafka:KafkaAdminClient.__init__", "self.config['kafka_client']("),
        (PROTOCOL, "def on_headers_complete("),
        (PROTOCOL, "def on_message_complete("),
        (PROTOCOL, "def send_400_response("),
    ],
)
def test_the_dependency_still_uses_what_is_overridden(user, words):
    """Setting a name that has moved raises no error: it would only stop having an effect."""
    assert words in inspect.getsource(resolve_name(user))


def test_the_constraints_pin_every_dependency_within_its_bounds():
    lines = [line for line in (ROOT / "constraints.txt").read_text().splitlines() if line[0] != "#"]
    assert all(re.fullmatch(r"[\w.-]+==[\w.]+", line) for line in lines)
    pins = {canonicalize_name(name): to for name, to in (line.split("==") for line in lines)}
    for name, requirement in REQUIRED.items():
        assert requirement.specifier.contains(pins[canonicalize_name(name)]), name
