"""The check that `simulate --url` makes before it sends any feedback."""

import json

import pytest

from streaming_bls.corpora.generated import generate
from streaming_bls.errors import FileError, SettingsError
from streaming_bls.settings.learning import LearningSettings
from streaming_bls.settings.simulation import EngineSettings, ScenarioSettings, SimulationSettings
from streaming_bls.simulation.remote import prepare_remote_scenario
from tests.support.serving import LocalLoop, reference_file


@pytest.fixture(scope="module")
def loops(tmp_path_factory):
    folder = tmp_path_factory.mktemp("loops")
    with (
        LocalLoop(reference_file(folder), folder / "tag") as tagger,
        LocalLoop(reference_file(folder, "chunk"), folder / "chunk") as chunker,
    ):
        yield {"tag": tagger, "chunk": chunker}


def prepare(loop, file, task, relabel, **settings):
    objects = (
        {"tokens": each.input.tokens, "labels": [*map(relabel, each.labels)]}
        for each in generate("chat", task, 100)
    )
    file.write_text("\n".join(map(json.dumps, objects)))
    files, engine = ScenarioSettings(stream=(str(file),), **settings), EngineSettings(url=loop.url)
    return prepare_remote_scenario(files, LearningSettings(), SimulationSettings(), engine)


@pytest.mark.parametrize(
    ("served", "streamed", "relabel", "cause"),
    [
        ("tag", "tag", str.lower, "100% of the labels are such as"),
        ("tag", "chunk", str, "the loop lacks"),
        ("chunk", "tag", str, "."),
        ("chunk", "chunk", lambda label: label.replace("NP", "NAME"), "such as NAME"),
        ("chunk", "chunk", lambda label: label if "VP" in label else "O", "drop types"),
    ],
)
def test_another_scheme_is_refused(loops, tmp_path, served, streamed, relabel, cause):
    with pytest.raises((SettingsError, FileError), match=cause):
        prepare(loops[served], tmp_path / "stream.jsonl", streamed, relabel)


@pytest.mark.parametrize("task", ["tag", "chunk"])
def test_a_rare_new_label_is_no_reason_to_refuse(loops, tmp_path, task):
    def relabel(label):
        return {"ADP": "PREP", "B-PP": "B-PREP"}.get(label, label)

    assert len(prepare(loops[task], tmp_path / "stream.jsonl", task, relabel).stream) == 100
