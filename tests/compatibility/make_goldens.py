"""Writes `goldens/`. The release runs this, so its imports are the release's modules:

python -m tests.support.release tests/compatibility/make_goldens.py
"""

import json
import os
import random
import runpy
import signal
import tarfile
import tempfile
from pathlib import Path

import msgspec

from streaming_bls import Model
from streaming_bls.corpora.generated import generate
from streaming_bls.learners.reference import train_reference
from streaming_bls.loop.startup import _fingerprint
from streaming_bls.settings.learning import LearningSettings
from streaming_bls.settings.log import LogSettings
from streaming_bls.spec import Spec
from streaming_bls.storage.model_file import read_model
from tests.support import data_plane
from tests.support.serving import LocalLoop
from tests.support.translation import write_tiny_system

HERE = Path(__file__).parent
GOLDENS = HERE / "goldens"
SENTENCE_MODELS = {
    "tag-marginal": {},
    "chunk-marginal": {},
    "parse-marginal": {},
    "tag-bls": {"explorer": "thompson"},
    "parse-lols": {},
    "chunk-pg": {},
    "tag-dagger": {},
    "tag-el": {},
    "chunk-ce": {},
}
TEXTS = ['She said: "it\'s 3.5% (or so)". Fine!\n\nSee a@b.example, #now', "Zoë can’t 😀 go"]
LOG = LogSettings(window=1e9, snapshot_interval=1e9)  # Its open decisions must stay open.


def sentence_model(name, settings):
    task, learner = name.split("-")
    spec = Spec(task=task, settings=LearningSettings(learner=learner, bits=9, **settings))
    labels = {label for example in generate("chat", task, 300) for label in example.labels}
    model = Model(train_reference(spec, generate("news", task, 60), labels))
    requests = []
    for example in generate("chat", task, 50):
        requests.append({"tokens": example.input.tokens, "columns": example.input.columns or None})
        shown = model.predict(requests[-1])
        pairs = zip(shown.heads or shown.labels, example.heads or example.labels, strict=True)
        model.learn(shown, wrong=[at for at, (seen, gold) in enumerate(pairs) if seen != gold])
    return model, requests[:12] + ([] if task == "parse" else [{"text": text} for text in TEXTS])


def reranker(learner):
    model, chance, requests = (
        Model.train(task="rerank", learner=learner, bits=9),
        random.Random(0),
        [],
    )
    for _ in range(60):
        features = {f"c{n}": {key: round(chance.random(), 3) for key in "xyz"} for n in range(4)}
        requests.append({"candidates": [{"id": c, "features": f} for c, f in features.items()]})
        shown = model.predict(requests[-1])
        if shown.pair:
            model.learn(shown, losses={each.id: features[each.chosen]["x"] for each in shown.pair})
        else:
            model.learn(shown, loss=features[shown.chosen]["x"])
    return model, requests[:8]


def translator(scratch):
    system = write_tiny_system(scratch / "system", stream_sentences=20)
    resources = {"grammar": system.grammar, "language_model": system.language_model}
    model = Model.train(system.reference, task="translate", bits=9, **resources)
    pairs = [line.split(" ||| ") for line in system.stream.read_text("utf-8").splitlines()]
    for source, target in pairs:
        shown = model.predict(source)
        model.learn(shown, loss=float(shown.translation != target))
    return model, [{"text": source} for source, _ in pairs[:8]]


def write_model(name, model, requests):
    path = GOLDENS / f"{name}.model"
    model.save(path)
    answers = [model.predict(request, id="golden", learn=False) for request in requests]
    facts = {"fingerprint": _fingerprint(read_model(path).learner), "requests": requests}
    path.with_suffix(".json").write_bytes(msgspec.json.encode(facts | {"answers": answers}) + b"\n")


def write_state(name, scratch, killed):
    """A child process runs the loop, so that it can really be killed."""
    state = scratch / name
    if not (child := os.fork()):
        run_loop(state, killed)
        os.kill(os.getpid(), signal.SIGKILL)
    assert os.waitpid(child, 0)[1] == signal.SIGKILL

    def anonymous(member):
        member.uid, member.gid, member.uname, member.gname = 0, 0, "", ""
        return member

    with tarfile.open(GOLDENS / f"{name}.tar.xz", "w:xz") as archive:
        archive.add(state, ".", filter=anonymous)


def run_loop(state, killed):
    data_plane.reference = lambda: read_model(GOLDENS / "tag-marginal.model").learner
    plane = data_plane.Plane(LOG, state)
    plane.teach(20)
    early = plane.trainer.snapshot()
    plane.teach(20)
    judged = plane.predict()
    plane.send(judged, judged, b"not JSON")
    plane.step()
    plane.control.pin(early)
    plane.control.rollback(early)
    plane.teach(10)
    plane.trainer.snapshot()
    still_open = [plane.predict() for _ in range(5)]
    if killed:
        # No snapshot holds what follows.
        plane.control.import_model((GOLDENS / "tag-dagger.model").read_bytes())
        plane.ingestor.step(heartbeat=True)
        plane.send([plane.predict() for _ in range(15)])
        plane.ingestor.step(heartbeat=True)
        plane.send([plane.predict() for _ in range(3)])  # Acknowledged, and never read.
    else:
        plane.ingestor.drain()
        plane.trainer.drain()
    counts = msgspec.to_builtins(plane.ingestor._join.batch.counts)
    facts = {"counts": counts, "unread": 3 * killed, "pinned": [early], "open": still_open}
    facts |= {"judged": judged, "restores": 1 + killed}
    if not killed:
        requests = json.loads((GOLDENS / "tag-marginal.json").read_text("utf-8"))["requests"]
        model = Model(plane.trainer.learning.learner, plane.trainer.status().policy_version)
        answers = [model.predict(request, id="golden", learn=False) for request in requests]
        facts |= {"requests": requests, "answers": answers}
        plane.close()
    (GOLDENS / f"{state.name}.json").write_bytes(msgspec.json.encode(facts) + b"\n")


def write_surface(scratch):
    describe = runpy.run_path(str(HERE.parent / "support" / "surface.py"))["describe"]
    with LocalLoop(GOLDENS / "tag-marginal.model", scratch / "surface", admin_key="admin") as loop:
        (GOLDENS / "surface.txt").write_text(
            "".join(f"{line}\n" for line in sorted(describe(loop)))
        )


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        for name, settings in SENTENCE_MODELS.items():
            write_model(name, *sentence_model(name, settings))
        write_model("rerank-el", *reranker("el"))
        write_model("rerank-pr", *reranker("pr"))
        write_model("translate-el", *translator(Path(folder)))
        write_state("stopped", Path(folder), killed=False)
        write_state("killed", Path(folder), killed=True)
        write_surface(Path(folder))
