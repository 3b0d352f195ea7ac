import json
import subprocess
import sys
from pathlib import Path

import pytest

from docs import write_settings
from streaming_bls.corpora import write_examples
from streaming_bls.corpora.generated import generate
from streaming_bls.spec import Spec

SCENARIOS = Path(__file__).parents[2] / "simulators"
SMALL = "--reference generated/news --stream generated/chat --reference-sentences 200 --bits 16"
TAG = f"simulate --task tag {SMALL} --stream-sentences 400"


def test_help_imports_nothing_heavy():
    program = (
        "import sys; from streaming_bls.cli import main; main(['--help']); print(*sys.modules)"
    )
    words = subprocess.check_output([sys.executable, "-c", program], text=True).split()
    assert {"train", "simulate", "serve", "predict", "evaluate", "status", "data"} <= {*words}
    assert not {"numpy", "numba", "ray", "kafka", "uvicorn"} & {*words}


def test_the_manual_lists_the_settings_that_exist():
    written = write_settings.PAGE.read_text("utf-8")
    assert written == write_settings.page(), "run `python -m docs.write_settings`"


@pytest.mark.parametrize(
    ("task", "metric", "suffix"),
    [
        ("tag", "accuracy", ".txt"),
        ("chunk", "f1", ".jsonl"),
        ("parse", "uas", ".conllu"),
        ("classify", "accuracy", ".jsonl"),
    ],
)
def test_train_predict_evaluate_and_simulate_agree(cli, task, metric, suffix):
    news, chat, own = (Path(name + suffix) for name in ("news", "chat", "own"))
    for file in (news, chat):
        write_examples(file, generate(file.stem, task, 300), Spec(task=task))
    assert cli(f"train --task {task} {news} --bits 16 --out a.model").status == 0
    before = cli(f"evaluate --model a.model {chat} --json").json
    assert (before["metric"], before["sentences"]) == (metric, 300)
    listed = cli(f"evaluate --model a.model {chat} --by-label --errors wrong.jsonl").out
    assert all(label in listed for label in before["by_label"]) and before["by_label"]
    mistakes = [*map(json.loads, Path("wrong.jsonl").read_text("utf-8").splitlines())]
    assert mistakes and all(each["expected"] != each["predicted"] for each in mistakes)

    own.write_text(cli(f"predict --model a.model {chat}").out, "utf-8")
    assert cli(f"evaluate --model a.model {own} --json").json["score"] == 100
    responses = cli(f"predict --model a.model {chat} --json").out.splitlines()
    assert len(responses) == 300 and json.loads(responses[0])["logged"] is False

    streamed = cli(f"simulate --model a.model --stream {chat} --out b.model --json").json
    assert streamed["score"] > streamed["reference_score"] == before["score"]
    assert ("las" in streamed) == (task == "parse")
    assert cli(f"evaluate --model b.model {chat} --json").json["score"] > streamed["score"]


def test_a_model_can_start_from_labels_alone(cli):
    Path("labels").write_text("DET\nNOUN\n")
    Path("data").write_text("the DET\ncat NOUN\n\n" * 20)
    assert cli("train --task tag --labels labels --out blank.model").status == 0
    for start in ("--model blank.model", "--task tag"):
        report = cli(f"simulate {start} --stream data --json").json
        assert (report["reference_score"], report["final_score"]) == (50, 100)


@pytest.mark.parametrize("learner", ["marginal", "bls", "lols", "pg", "dagger", "el", "pr", "ce"])
def test_every_learner_gets_feedback_that_it_takes(cli, learner):
    report = cli(f"{TAG} --learner {learner} --epochs 1 --played played.jsonl --json").json
    assert report["learned"] == 400 and report["updates"] > 0
    assert ("pair" in json.loads(Path("played.jsonl").read_text().splitlines()[0])) == (
        learner == "pr"
    )


def test_flags_override_a_scenario_and_each_stream_file_is_scored(cli):
    Path("drift.toml").write_text(
        'task = "tag"\nstream = ["generated/chat", "generated/news"]\nstream-sentences = 999\n'
    )
    result = cli("simulate drift.toml --stream-sentences 100 --passes 2 --plot curve.png --json")
    assert result.json["sentences"] == 400
    assert [part["file"] for part in result.json["parts"]] == ["generated/chat", "generated/news"]
    assert "recent loss" in result.err
    assert Path("curve.png").read_bytes().startswith(b"\x89PNG")


# The base of `ner-base` has to be exported with torch, which only `tests/export` may need.
STANDARD = sorted({*SCENARIOS.glob("*.toml")} - {SCENARIOS / "ner-base.toml"})


@pytest.mark.parametrize("scenario", STANDARD, ids=lambda path: path.stem)
def test_the_standard_scenarios_run(cli, data_folder, monkeypatch, scenario):
    monkeypatch.setenv("STREAMING_BLS_DATA", str(data_folder))
    line = "simulate --reference-sentences 20 --stream-sentences 300 --json"
    report = cli(line, scenario).json
    assert report["rejected"] == 0 and report["score"] > report["reference_score"]


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("simulate --stream generated/chat", "--task is required (tag, chunk"),
        ("simulate --task tag", "--stream is required"),
        ("simulate --task tag --stream absent.txt", "absent.txt: no such file"),
        ("simulate absent.toml", "absent.toml: cannot be read"),
        ("simulate --tsak tag", "--task"),
        ("simulate --task parse --learner el --stream absent.txt", "these can: marginal"),
        (f"{TAG} --learner dagger --feedback loss", "it can from corrections"),
        (f"{TAG} --keep-types NP", "--keep-types is for chunk"),
        (f"{TAG} --kafka 127.0.0.1:1", "--kafka needs --engine ray"),
        (f"{TAG} --delay 1", "need --engine ray"),
        (f"{TAG} --engine ray --learner bls --explorer oracle", "needs --engine local"),
        (f"{TAG} --out .", "it is a directory"),
        (f"{TAG} --plot curve.doc", ".png"),
        (f"{TAG} --passes 1000000000", "a simulation plays from 1 to"),
        ("train --task tag --out a.model", "or --labels"),
        ("train --task translate --out a.model", "needs --grammar"),
        ("evaluate --model absent.model generated/chat", "cannot read the model"),
        ("data ewt/trian", "did you mean ewt/train"),
    ],
)
def test_a_mistake_gets_one_message_and_status_2(cli, line, message):
    result = cli(line)
    assert (result.status, result.out) == (2, "")
    assert message in result.err and result.err.count("Error:") == 1


def test_data_says_what_is_present(cli, monkeypatch, tmp_path):
    monkeypatch.setenv("STREAMING_BLS_DATA", str(tmp_path))
    (mine := tmp_path / "ritter" / "chunk.txt").parent.mkdir()
    mine.touch()
    present = {each["name"] for each in cli("data --json").json if each["present"]}
    assert present == {"ritter/chunk", "generated/news", "generated/chat"}
    assert cli("data ritter/chunk").out == f"{mine}\n"
