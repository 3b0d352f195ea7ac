"""Our speed with an encoder, beside bare ONNX Runtime and transformers, each on one thread."""

import statistics
import time
from collections.abc import Callable, Sequence
from typing import Any

from simulators.studies.encoder_study import CLASSIFIER, over_classifier
from simulators.support.standard import read_scenario, reference_policy
from streaming_bls.encoders.encoder import IDS, POOLING
from streaming_bls.events.decision import Input
from streaming_bls.learners.base import Learner

_SMALL_IN_FULL = "sentence-transformers/all-MiniLM-L6-v2"
_BATCH = 64
Work = Callable[[Sequence[Input]], object]


def encoder_ratios(rounds: int) -> list[dict[str, Any]]:
    """Each round has new sentences, so that no cache helps."""
    import torch
    import transformers

    torch.set_num_threads(1)
    torch.set_grad_enabled(False)
    inputs = [example.input for example in read_scenario("ner").stream]
    small, base = reference_policy("ner", "small"), over_classifier(0)
    tokenizer = transformers.AutoTokenizer.from_pretrained(_SMALL_IN_FULL)
    whole = transformers.AutoModel.from_pretrained(_SMALL_IN_FULL).eval()
    pipeline = transformers.pipeline("token-classification", CLASSIFIER.base, device="cpu")

    def in_full(some: Sequence[Input]) -> None:
        for each in some:
            whole(**tokenizer(each.tokens, is_split_into_words=True, return_tensors="pt"))

    def in_pipeline(some: Sequence[Input]) -> None:
        for each in some:
            pipeline(" ".join(each.tokens))

    rivals: list[tuple[str, Learner, Work, int]] = [
        ("`small`, against bare ONNX Runtime", small, _bare(small, inputs), 256),
        ("`small`, against the whole model in transformers", small, in_full, 128),
        ("The classifier, against `transformers.pipeline`", base, in_pipeline, 24),
    ]
    table, unused = [], iter(inputs)
    for title, ours, theirs, size in rivals:
        samples = [[next(unused) for _ in range(size)] for _ in range(1 + rounds)]
        rates = [(_rate(_predictor(ours), some), _rate(theirs, some)) for some in samples][1:]
        own, other = map(statistics.median, zip(*rates, strict=True))
        table.append({"": title, "Ours": own, "Theirs": other, "Ratio": own / other})
    return table


def _predictor(learner: Learner) -> Work:
    return lambda some: [
        learner.exploit(some[at : at + _BATCH]) for at in range(0, len(some), _BATCH)
    ]


def _bare(learner: Learner, inputs: Sequence[Input]) -> Work:
    """The same graph, with its inputs made beforehand."""
    encoder = learner.encoder
    assert encoder is not None
    feeds = {
        id(each): [
            {IDS: it.ids, POOLING: it.pooling()} for it in encoder.splitter.windows(each.tokens)
        ]
        for each in inputs
    }
    del encoder.splitter  # Its cache of words' pieces is now full, and ours must start empty.
    return lambda some: [encoder.session.run(None, feed) for it in some for feed in feeds[id(it)]]


def _rate(work: Work, inputs: Sequence[Input]) -> float:
    start = time.process_time()
    work(inputs)
    return sum(len(each.tokens) for each in inputs) / (time.process_time() - start)
