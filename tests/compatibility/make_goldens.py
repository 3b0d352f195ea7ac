"""Writes `goldens/470bab1/`. That release runs this, so its imports are that release's modules:

python -m tests.support.release tests/compatibility/make_goldens.py

The goldens of an earlier release were written by this file as the next release holds it.
"""

import json
import os
import random
import signal
import tarfile
import tempfile
from pathlib import Path

import msgspec
import torch
import transformers
from streaming_bls.learners.editing import with_labels, with_rules

from streaming_bls import Model
from streaming_bls.corpora.generated import generate
from streaming_bls.loop.backup import create_backup
from streaming_bls.settings.log import LogSettings
from streaming_bls.storage.model_file import fingerprint, read_model
from tests.support import data_plane

GOLDENS = Path(__file__).parent / "goldens" / "470bab1"
TEXTS = ['She said: "it\'s 3.5% (or so)". Fine!\n\nSee a@b.example, #now', "Zoë can’t 😀 go"]
LOG = LogSettings(window=1e9, snapshot_interval=1e9)  # Its open decisions must stay open.


def tiny_network(folder, labels):
    """A token classifier with random weights, since no pretrained ones are committed."""
    words = {word.lower() for each in generate("news", "tag", 60) for word in each.input.tokens}
    pieces = ["[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]", *sorted(words)]
    sizes = {"hidden_size": 32, "num_hidden_layers": 2, "num_attention_heads": 2}
    sizes |= {"intermediate_size": 128, "max_position_embeddings": 128, "initializer_range": 0.5}
    config = transformers.BertConfig(
        vocab_size=len(pieces), id2label=dict(enumerate(labels)), **sizes
    )
    torch.manual_seed(0)
    transformers.BertForTokenClassification(config).save_pretrained(folder)
    vocabulary = {piece: number for number, piece in enumerate(pieces)}
    transformers.BertTokenizer(vocab=vocabulary).save_pretrained(folder)
    return folder.name


def record(example):
    given = {"tokens": example.input.tokens, "columns": example.input.columns}
    gold = {"labels": example.labels, "heads": example.heads}
    return {name: value for name, value in (given | gold).items() if value}


def sentence_model(task, corrects=True, **settings):
    """Its requests were all corrected, so their answers rest on what it remembers."""
    labels = {label for example in generate("chat", task, 300) for label in example.labels}
    examples = map(record, generate("news", task, 60))
    model = Model.train(examples, task=task, labels=labels, bits=9, **settings)
    requests = []
    for number, example in enumerate(generate("chat", task, 50)):
        request = {"tokens": example.input.tokens, "columns": example.input.columns or None}
        if settings.get("base") == "request":
            request["base"] = {"labels": ["O", *example.labels[1:]]}
        if corrects and number % 3:
            request["tenant"] = f"tenant-{number % 3}"
        shown = model.predict(request)
        pairs = zip(shown.heads or shown.labels, example.heads or example.labels, strict=True)
        fixes = {at: gold for at, (seen, gold) in enumerate(pairs) if seen != gold}
        said = {"corrections": fixes} if corrects else {"wrong": [*fixes]}
        model.learn(shown, said, reviewer=f"reviewer-{number % 4}")
        requests.append(request)
    takes_text = task != "parse" and not settings.get("base")
    return model, requests[:12] + [{"text": text} for text in TEXTS if takes_text]


def ruled_model():
    model, requests = sentence_model("chunk")
    learner = with_rules(with_labels(model._learner, ["PRODUCT"]), {"Acme Cloud": "PRODUCT"})
    return Model(learner), [*requests, {"text": "We moved to Acme Cloud today"}]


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


def write_model(name, model, requests):
    path = GOLDENS / f"{name}.model"
    model.save(path)
    answers = [model.predict(request, id="golden", learn=False) for request in requests]
    facts = {"fingerprint": fingerprint(path.read_bytes(), path), "requests": requests}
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
    first = GOLDENS / "tag-marginal.model"
    data_plane.reference = lambda: read_model(first).learner
    plane = data_plane.Plane(LOG, state, first)
    plane.teach(20)
    early = plane.parameter_server.snapshot()
    plane.teach(20)
    judged = plane.predict()
    plane.send(judged, judged, b"not JSON")
    plane.step()
    plane.control.pin(early)
    plane.control.rollback(early)
    plane.control.edit(plane.model, [], {"Acme Cloud": "NOUN"})
    for number in range(90):
        marks = plane.predict() | {"reviewer": "liar" if number % 3 else f"reviewer-{number % 4}"}
        plane.send(marks | {"wrong": [0, 1, 2]} if number % 3 else marks)
    plane.step()
    plane.parameter_server.snapshot()
    distrusted = plane.parameter_server.status().distrusted_reviewers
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
        plane.parameter_server.drain()
    counts = msgspec.to_builtins(plane.ingestor._state.join.batch.counts)
    facts = {"counts": counts, "unread": 3 * killed, "pinned": [early], "open": still_open}
    facts |= {"judged": judged, "restores": 1 + killed, "distrusted": distrusted}
    if not killed:
        requests = json.loads((GOLDENS / "tag-marginal.json").read_text("utf-8"))["requests"]
        requests.append({"tokens": ["Acme", "Cloud"]})
        server = plane.parameter_server
        model = Model(server.applier.learner, server.status().policy_version)
        answers = [model.predict(request, id="golden", learn=False) for request in requests]
        facts |= {"requests": requests, "answers": answers}
        plane.close()
    (GOLDENS / f"{state.name}.json").write_bytes(msgspec.json.encode(facts) + b"\n")


def write_backup(state):
    """Of the stopped loop, less a snapshot that it does not need, to keep the file small."""
    with tarfile.open(GOLDENS / "stopped.tar.xz") as archive:
        archive.extractall(state)
    sorted(state.glob("snapshots/*.model"))[-2].unlink()
    create_backup(LOG, state, GOLDENS / "backup.zip")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        os.chdir(folder)  # A model names the folder that its encoder came from.
        network = tiny_network(Path("tiny"), ["O", "B-NP", "I-NP"])
        write_model("tag-marginal", *sentence_model("tag"))
        write_model("parse-marginal", *sentence_model("parse"))
        write_model("chunk-rules", *ruled_model())
        write_model("tag-encoder", *sentence_model("tag", encoder=network))
        write_model("chunk-classifier", *sentence_model("chunk", base=network))
        write_model("chunk-request", *sentence_model("chunk", base="request"))
        write_model("tag-dagger", *sentence_model("tag", learner="dagger"))
        write_model("tag-bls", *sentence_model("tag", False, learner="bls"))
        write_model("chunk-ce", *sentence_model("chunk", False, learner="ce"))
        write_model("rerank-el", *reranker("el"))
        write_state("stopped", Path(folder), killed=False)
        write_state("killed", Path(folder), killed=True)
        write_backup(Path(folder, "backed-up"))
