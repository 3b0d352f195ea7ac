"""Files as annotation tools and public corpora write them, through `convert`."""

import json
import re
from pathlib import Path

import pytest

from streaming_bls.cli import main
from streaming_bls.scores.spans import spans_of

CASES = sorted(path.parent for path in Path(__file__).parent.glob("cases/*/expected.json"))


def squeezed(words):
    return "".join("".join(words).split())


@pytest.mark.parametrize("folder", CASES, ids=lambda folder: folder.name)
def test_a_case_is_read_rightly(folder, tmp_path, monkeypatch, capsys):
    expected, out = json.loads((folder / "expected.json").read_text()), tmp_path / "out.jsonl"
    monkeypatch.chdir(folder)
    command = ["convert", expected["file"], "--task", expected["task"], "--out", str(out)]
    command += expected.get("args", [])
    if expected.get("ambiguous"):
        assert main(command) == 2
        command += re.search("`(--.*?)`", capsys.readouterr().err)[1].split()
    assert main(command) == 0
    rows = [json.loads(line) for line in out.read_text().splitlines()]
    assert squeezed(word for row in rows for word in row["tokens"]) == squeezed(expected["text"])
    assert [
        (squeezed(row["tokens"][start:end]), kind)
        for row in rows
        for kind, start, end in spans_of(row["labels"])
    ] == [(squeezed(text), kind) for text, kind in expected["spans"]]
    assert {len(row.get("columns", [])) for row in rows} == {expected["inputs"]}
