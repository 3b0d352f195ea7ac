import json
import os
from typing import NamedTuple

import pytest

from streaming_bls.cli import main


class Result(NamedTuple):
    status: int
    out: str
    err: str

    @property
    def json(self):
        assert self.status == 0, self.err
        return json.loads(self.out)


@pytest.fixture
def cli(capfd, tmp_path, monkeypatch):
    """Runs a command line in an empty folder."""
    monkeypatch.chdir(tmp_path)
    for name in [*os.environ]:
        if name.startswith("STREAMING_BLS_") and name != "STREAMING_BLS_DATA":
            monkeypatch.delenv(name)

    def run(line, *more):
        status = main([*line.split(), *map(str, more)])
        return Result(status, *capfd.readouterr())

    return run
