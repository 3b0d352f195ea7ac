"""Private parts of dependencies: each is used in one place, is capped, and has its effect.

Most effects are tested with what they serve: signals and restarts in `cluster/`, topics and bad
batches in `loop/log/`, and connections in `loop/prediction_server/`. The others are here.
"""

import os
import re
import subprocess
import sys
import tomllib
from pathlib import Path
from typing import NamedTuple

import numba
import pytest
from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

from streaming_bls.cluster.session import private_environment
from streaming_bls.compiled import compiled_methods, inner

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
IMPORTED_EARLY = """
from unittest import mock
import ray
from streaming_bls.cluster.ray_internals import reread_environment
with mock.patch("ray._private.services.node_ip_address_from_perspective", return_value="public"):
    ray._private.ray_constants.ENABLE_RAY_CLUSTER = True  # As without the variable.
    print(ray.util.get_node_ip_address())
    reread_environment()
    print(ray.util.get_node_ip_address())
"""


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


def test_a_ray_that_was_imported_early_is_brought_back_to_loopback(tmp_path):
    environment = os.environ | private_environment(tmp_path)
    printed = subprocess.check_output([sys.executable, "-c", IMPORTED_EARLY], env=environment)
    assert printed.split() == [b"public", b"127.0.0.1"]


def test_a_compiled_method_hides_no_field_of_another_tuple(monkeypatch):
    monkeypatch.setattr("streaming_bls.compiled._PROTOCOLS", [])  # Kernels are cached by these.

    @compiled_methods
    class Round:
        def girth(self):
            return 1

    class Tree(NamedTuple):
        girth: int

    assert numba.njit(lambda tree: tree.girth)(Tree(7)) == 7


def test_an_inner_function_gets_machine_code_only_as_part_of_its_caller():
    def own_code(compile_):
        callee = compile_(lambda value: 2 * value)
        assert numba.njit(lambda value: callee(value))(4) == 8
        (compiled,) = callee.overloads.values()
        return compiled.library.get_pointer_to_function(compiled.fndesc.llvm_func_name)

    assert own_code(numba.njit) and not own_code(inner)


def test_the_constraints_pin_every_dependency_within_its_bounds():
    lines = [line for line in (ROOT / "constraints.txt").read_text().splitlines() if line[0] != "#"]
    assert all(re.fullmatch(r"[\w.-]+==[\w.]+", line) for line in lines)
    pins = {canonicalize_name(name): to for name, to in (line.split("==") for line in lines)}
    for name, requirement in REQUIRED.items():
        assert requirement.specifier.contains(pins[canonicalize_name(name)]), name
