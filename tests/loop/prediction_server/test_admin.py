import json

import pytest

from streaming_bls import cli
from streaming_bls.corpora.generated import generate
from streaming_bls.storage.model_file import read_model
from tests.support.serving import LocalLoop, reference_file, teach, wait_for, wait_until_served

STREAM = generate("chat", "tag", 200)


@pytest.fixture
def loop(tagger, tmp_path):
    with LocalLoop(tagger, tmp_path / "state", admin_key="admin") as running:
        yield running


@pytest.fixture
def command(loop, capsys):
    def run(*arguments, status=0):
        target = ["--url", loop.url, "--admin-key", "admin"]
        assert cli.main([*map(str, arguments), *target]) == status
        printed = capsys.readouterr()
        return printed.out + printed.err

    return run


def served(loop, received):
    wait_until_served(loop.client, received)
    requests = [{"tokens": each.input.tokens} for each in STREAM]
    return [answer.labels for answer in loop.client.predict(requests, learn=False)]


def test_a_rollback_restores_the_outputs_and_survives_a_restart(loop, command):
    first, before = command("snapshots", "take").strip(), served(loop, 0)
    teach(loop.client, STREAM)
    assert served(loop, 200) != before
    version = loop.client.status()["policy_version"]
    assert "Rolled back" in command("snapshots", "rollback", first)
    assert served(loop, 200) == before
    assert loop.client.status()["policy_version"] > version
    loop.__exit__()
    with LocalLoop(None, loop.state) as again:
        assert served(again, 200) == before


def test_an_export_is_the_served_model_and_an_import_replaces_it(loop, command, tagger, tmp_path):
    before = served(loop, 0)
    teach(loop.client, STREAM)
    after = served(loop, 200)
    command("snapshots", "export", "--out", tmp_path / "now.model")
    outputs = read_model(tmp_path / "now.model").learner.exploit([each.input for each in STREAM])
    assert [output.labels for output in outputs] == after
    command("snapshots", "import", tagger)
    assert served(loop, 200) == before


def test_feedback_waits_while_learning_is_paused(loop, command):
    before = served(loop, 0)
    command("pause")
    assert "paused" in command("status")
    teach(loop.client, STREAM)
    assert served(loop, 0) == before
    command("resume")
    assert served(loop, 200) != before
    assert json.loads(command("status", "--json"))["feedback"]["learned"] == 200


def test_a_pin_is_listed(loop, command):
    name = command("snapshots", "take").strip()
    command("snapshots", "pin", name)
    wait_for(lambda: "pinned" in command("snapshots"))
    command("snapshots", "unpin", name)
    wait_for(lambda: not any(each["pinned"] for each in json.loads(command("snapshots", "--json"))))


def test_a_change_that_cannot_be_made_names_its_cause(loop, command, tmp_path):
    (tmp_path / "junk").write_bytes(b"junk")
    assert "not a streaming-bls model" in command(
        "snapshots", "import", tmp_path / "junk", status=2
    )
    assert "chunk" in command("snapshots", "import", reference_file(tmp_path, "chunk"), status=2)
    for name in ("absent", "../lock"):
        assert name in command("snapshots", "rollback", name, status=2)
        assert name in command("snapshots", "export", name, "--out", tmp_path / "m", status=2)
