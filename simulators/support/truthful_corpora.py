"""The corpora that truthful users are drawn on: those that defaults were chosen on, and others."""

import random
from collections.abc import Sequence
from typing import Any, NamedTuple

from simulators.truthful.draws import Corpus, Record
from streaming_bls.corpora import read_examples
from streaming_bls.events.example import Example
from streaming_bls.spec import Spec

_TRAINING, _STREAM, _HELD_OUT = 2_500, 3_000, 1_200  # Sentences, at most.


class Source(NamedTuple):
    task: Any
    files: Sequence[str]
    training: Sequence[str] = ()  # Of another domain.
    encoder: str | None = "small"
    options: dict[str, Any] = {}  # noqa: RUF012


_BTC = [f"btc/{section}" for section in "abefgh"]
_NAMES = {"keep_types": ("PER", "LOC", "ORG")}
TUNED = {
    "pos": Source("tag", ["ewt/train"], options={"label_column": "xpos"}),
    "pos-shift": Source("tag", ["ewt/train"], ["ritter/pos"], options={"label_column": "xpos"}),
    "np": Source("chunk", ["conll2000/train"], options={"keep_types": ("NP",)}),
    "ner": Source("chunk", ["wnut17/train", "wnut17/dev"]),
    "btc": Source("chunk", _BTC, options=_NAMES),
    "ner-shift": Source("chunk", _BTC, ["wikigold"], options=_NAMES),
    "snips": Source("chunk", ["snips/train"]),
    "parse": Source("parse", ["ewt/train"]),
    "banking77": Source("classify", ["banking77/train"]),
    "intents": Source("classify", ["snips-intents/train"]),
}
UNSEEN = {
    "bc5cdr": Source("chunk", ["bc5cdr/train", "bc5cdr/dev"]),
    "crossner": Source("chunk", [f"crossner/politics/{it}" for it in ("train", "dev", "test")]),
    "klue": Source("chunk", ["klue"], encoder=None),
    "german-pos": Source("tag", ["pud/de"], encoder=None),
    "chinese-pos": Source("tag", ["pud/zh"], encoder=None),
    "german-parse": Source("parse", ["pud/de"], encoder=None),
}


def read(source: Source) -> Corpus:
    """Shuffled, and cut into parts that share no sentence."""
    records = _records(source, source.files)
    held_out = min(_HELD_OUT, len(records) * 3 // 10)
    taken = 0 if source.training else min(_TRAINING, len(records) * 3 // 10)
    training = _records(source, source.training) if source.training else records[:taken]
    stream = records[taken:-held_out][:_STREAM]
    return Corpus(source.task, training, stream, records[-held_out:], source.encoder)


def as_record(example: Example, task: str) -> Record:
    answers = {"heads": example.heads} if task == "parse" else {"labels": example.labels}
    if task == "classify":
        return {"text": example.input.tokens[0], **answers}
    columns = {"columns": example.input.columns} if example.input.columns else {}
    return {"tokens": example.input.tokens, **columns, **answers}


def _records(source: Source, files: Sequence[str]) -> list[Record]:
    spec = Spec(task=source.task, **source.options)
    examples = [example for file in files for example in read_examples(file, spec)]
    records = [*{tuple(it.input.tokens): as_record(it, source.task) for it in examples}.values()]
    random.Random(0).shuffle(records)
    return records
