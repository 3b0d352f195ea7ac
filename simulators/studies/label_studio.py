"""The real Label Studio, from an empty project until its predictions improve.

python -m simulators label_studio [--program VENV/bin/label-studio] [--record FILE]

Label Studio needs a venv of its own. By default it contacts other hosts, so this script starts
again under `unshare`, in a network with loopback alone, and does not run without that.
"""

import argparse
import json
import lzma
import os
import sys
from collections.abc import Iterator
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import psutil

from simulators.support.benchmarking import print_table
from simulators.support.label_studio import KEY, LabelStudio, running
from streaming_bls import Client, Model
from streaming_bls.corpora.generated import generate
from streaming_bls.events.example import Example
from streaming_bls.scores.spans import spans_of
from streaming_bls.settings.learning import TaskName

_ALONE = ("unshare", "--map-root-user", "--net", "sh", "-ec", 'ip link set lo up; exec "$@"', "-")
_ANNOTATED, _HELD_OUT, _ROUNDS = 40, 30, 2
_TAGS = {"chunk": ("Labels", "Label"), "classify": ("Choices", "Choice")}


def config_for(task: str, names: list[str]) -> str:
    outer, inner = _TAGS[task]
    choices = "".join(f'<{inner} value="{name}"/>' for name in names)
    control = f'<{outer} name="answer" toName="note">{choices}</{outer}>'
    return f'<View>{control}<Text name="note" value="$body"/></View>'


def text_of(example: Example) -> str:
    """An emoji shows whether both sides count offsets alike."""
    return "🙂 " + " ".join(example.input.tokens)


def examples_for(task: TaskName) -> list[Example]:
    return [*{text_of(each): each for each in generate("chat", task, 200)}.values()]


def blank_model(task: TaskName) -> Model:
    return Model.train(
        task=task, labels={at for it in examples_for(task) for at in it.labels or ()}
    )


def gold_values(task: str, example: Example) -> Iterator[dict[str, Any]]:
    if task == "classify":
        yield {"choices": example.labels}
        return
    tokens = ["🙂", *example.input.tokens]
    for label, first, end in spans_of(example.labels or []):
        start, words = len(" ".join(tokens[: first + 1])) + 1, " ".join(tokens[first + 1 : end + 1])
        yield {"start": start, "end": start + len(words), "text": words, "labels": [label]}


def score(task: str, predictions: list[dict[str, Any]], examples: list[Example]) -> float:
    """F1, which for classes is accuracy."""
    right = total = 0
    for prediction, example in zip(predictions, examples, strict=True):
        found, wanted = [it["value"] for it in prediction["result"]], [*gold_values(task, example)]
        right, total = right + 2 * sum(it in wanted for it in found), total + len(found + wanted)
    return 100 * right / total


def drive(studio: LabelStudio, task: TaskName, folder: Path, shots: Path | None) -> dict[str, Any]:
    examples = examples_for(task)
    stream, held_out = examples[:_ANNOTATED], examples[-_HELD_OUT:]
    blank_model(task).save(folder / f"{task}.model")
    with (
        studio.loop(folder / f"{task}.model", task) as (url, loop_url),
        Client(loop_url, KEY) as loop,
    ):
        names = loop_names(loop)
        misfit = studio.new_project(config_for(task, [*names, "EXTRA"]))
        refusal = studio.connect(misfit, url)
        assert refusal and "'answer'+has+EXTRA" in refusal, refusal
        print(f"With a label too many, Label Studio says: {refusal}")
        project = studio.new_project(config_for(task, names))
        assert studio.connect(project, url) is None
        tasks = studio.add_tasks(project, [{"body": text_of(it)} for it in stream + held_out])
        row: dict[str, Any] = {"Task": task}
        for done in range(0, _ANNOTATED + 1, _ANNOTATED // _ROUNDS):
            for at in range(max(0, done - _ANNOTATED // _ROUNDS), done):
                place = {"from_name": "answer", "to_name": "note", "type": _TAGS[task][0].lower()}
                result = [place | {"value": it} for it in gold_values(task, stream[at])]
                annotation = studio.call("POST", f"tasks/{tasks[at]}/annotations/", result=result)
            while loop.policy(done)["received"] < done:
                pass
            predictions = studio.predictions(project, tasks[_ANNOTATED:])
            row[f"After {done}"] = score(task, predictions, held_out)
        studio.call("PATCH", f"annotations/{annotation['id']}/", result=result)  # With no change.
        studio.call("POST", f"tasks/{tasks[-2]}/annotations/", result=[], was_cancelled=True)
        while loop.policy(_ANNOTATED + 1)["received"] <= _ANNOTATED:
            pass
        if shots:
            studio.photograph(project, tasks[-1], shots / f"label-studio-{task}.png")
        counts = loop.status()["feedback"]
        return row | {"Learned": counts["learned"], "Duplicate": counts["duplicate"]}


def loop_names(loop: Client) -> list[str]:
    return json.loads(loop.call("GET", "/v1/overview"))["model"]["names"]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--program", default="label-studio", help="Label Studio's command.")
    parser.add_argument("--record", type=Path, help="Write what it sent here, for the tests.")
    parser.add_argument("--screenshots", type=Path, help="Photograph its editor into this folder.")
    asked = parser.parse_args()
    if any(it.isup for name, it in psutil.net_if_stats().items() if name != "lo"):
        os.execvp("unshare", [*_ALONE, sys.executable, *sys.orig_argv[1:]])
    with TemporaryDirectory() as name, running(asked.program, Path(name)) as studio:
        tasks: list[TaskName] = ["chunk", "classify"]
        rows = [drive(studio, task, Path(name), asked.screenshots) for task in tasks]
    print_table("The score of Label Studio's predictions, by annotations submitted", rows)
    if asked.record:
        asked.record.write_bytes(lzma.compress(json.dumps(studio.sent).encode()))


if __name__ == "__main__":
    main()
