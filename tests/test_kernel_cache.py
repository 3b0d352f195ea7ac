"""A kernel is compiled again exactly when something that it was compiled from has changed."""

import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

PACKAGE = {
    "constants": """
import numpy as np
STEP, OTHER, UNUSED = 1, 2, 3
TABLE = np.arange(2000)
BY_MODULE = 4
""",
    "helpers": """
from streaming_bls.compiled import inner
@inner
def doubled(value):
    return 2 * value
""",
    "protocols": """
from streaming_bls.compiled import compiled_methods
@compiled_methods
class Shape:
    def area(self): ...
    def corners(self):
        return 4
""",
    "shapes": """
from typing import NamedTuple
class Square(NamedTuple):
    side: int
    spare: int
    def area(self):
        return self.side * self.side
class Scene(NamedTuple):
    shape: Square
""",
    "kernels": """
import constants
from constants import OTHER, STEP, TABLE
from helpers import doubled
from streaming_bls.compiled import kernel
@kernel
def by_constants():
    return 10 * STEP + OTHER + TABLE[1000]
@kernel
def by_module():
    return constants.BY_MODULE
@kernel
def by_callee():
    return doubled(5)
@kernel
def by_method(scene):
    return scene.shape.area()
@kernel
def by_default(scene):
    return scene.shape.corners()
@kernel
def by_field(scene):
    return scene.shape.spare
""",
    "main": """
import json, kernels, protocols, shapes
scene = shapes.Scene(shapes.Square(3, 7))
answers, compiled = {}, []
for name, each in vars(kernels).items():
    if name.startswith("by_"):
        answers[name] = each(*[scene][: each.py_func.__code__.co_argcount])
        compiled += [name] if each.stats.cache_misses else []
print(json.dumps([answers, compiled]))
""",
}
FIRST = {
    "by_constants": 1012,
    "by_module": 4,
    "by_callee": 10,
    "by_method": 9,
    "by_default": 4,
    "by_field": 7,
}


def run(folder, **variables):
    own = {
        "NUMBA_CACHE_DIR": str(folder / "cache"),
        "PYTHONDONTWRITEBYTECODE": "1",
        "PYTHONPATH": str(Path(__file__).parents[1]),
    }
    command = [sys.executable, folder / "main.py"]
    return json.loads(subprocess.check_output(command, env=os.environ | own | variables))


def edit(folder, module, old, new):
    path = folder / f"{module}.py"
    path.write_text(path.read_text().replace(old, new))


@pytest.fixture(scope="module")
def first_run(tmp_path_factory):
    folder = tmp_path_factory.mktemp("kernels")
    for module, source in PACKAGE.items():
        (folder / f"{module}.py").write_text(source)
    assert run(folder) == [FIRST, list(FIRST)]
    return folder


@pytest.fixture
def folder(first_run, tmp_path):
    return shutil.copytree(first_run, tmp_path / "moved")


def test_an_edit_that_no_kernel_reaches_compiles_nothing(folder):
    edit(folder, "constants", "1, 2, 3", "1, 2, 30")
    assert run(folder) == [FIRST, []]


def test_what_is_reached_through_a_global_renews_only_its_kernel(folder):
    edit(folder, "constants", "1, 2, 3", "2, 1, 3")
    edit(folder, "constants", "BY_MODULE = 4", "BY_MODULE = 5")
    edit(folder, "helpers", "2 * value", "3 * value")
    changed = {"by_constants": 1021, "by_module": 5, "by_callee": 15}
    assert run(folder) == [FIRST | changed, list(changed)]


def test_a_method_a_default_and_the_middle_of_an_array_renew_their_kernels(folder):
    edit(folder, "constants", "BY_MODULE", "TABLE[1000] = 0\nBY_MODULE")
    edit(folder, "shapes", "self.side * self.side", "self.side * 2")
    edit(folder, "protocols", "return 4", "return 5")
    changed = {"by_constants": 12, "by_method": 6, "by_default": 5}
    assert run(folder) == [FIRST | changed, list(changed)]


def test_fields_that_change_places_renew_the_kernels_that_take_them(folder):
    edit(folder, "shapes", "side: int\n    spare: int", "spare: int\n    side: int")
    assert run(folder)[0] == FIRST | {"by_method": 49, "by_field": 3}


def test_a_cache_that_cannot_be_written_only_costs_a_compilation(folder):
    assert run(folder, NUMBA_CACHE_DIR=str(folder / "main.py" / "cache")) == [FIRST, list(FIRST)]
