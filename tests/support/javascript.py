"""The packages of tests/javascript, which `make javascript` installs."""

from pathlib import Path

import pytest

FOLDER = Path(__file__).parents[1] / "javascript"


def installed(path):
    if not (found := FOLDER / "node_modules" / path).exists():
        pytest.skip("run `make javascript` first")
    return found
