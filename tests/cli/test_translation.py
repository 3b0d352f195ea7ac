from pathlib import Path

import pytest

from tests.support.translation import write_tiny_system


@pytest.fixture(scope="module")
def system(tmp_path_factory):
    return write_tiny_system(tmp_path_factory.mktemp("system"), stream_sentences=300)


def test_a_translator_and_a_reranker_of_its_lists_learn_from_the_command_line(cli, system):
    resources = f"--grammar {system.grammar} --language-model {system.language_model}"
    trained = cli(f"train --task translate {system.reference} {resources} --bits 12 --out a.model")
    assert trained.status == 0, trained.err
    frozen = cli(f"evaluate --model a.model {system.stream} --json").json
    assert len(cli(f"predict --model a.model {system.stream}").out.splitlines()) == 300
    translated = cli(f"simulate --model a.model --stream {system.stream} --passes 3 --json").json
    assert translated["metric"] == "bleu"
    assert translated["final_score"] > max(translated["reference_score"], frozen["score"])
    # BLEU's smoothing depends on the corpus's size, so only a single pass scores the same.
    once = cli(f"simulate --model a.model --stream {system.stream} --json").json
    assert once["reference_score"] == frozen["score"]

    assert cli(f"nbest --model a.model {system.stream} --size 20 --out lists").status == 0
    pairs = system.stream.read_text("utf-8").splitlines()
    Path("english").write_text("\n".join(pair.split(" ||| ")[1] for pair in pairs))
    line = "simulate --task rerank --stream lists,english --learner pr --passes 3 --json"
    reranked = cli(line).json
    assert reranked["learned"] == 900
    assert reranked["final_score"] > reranked["reference_score"]
