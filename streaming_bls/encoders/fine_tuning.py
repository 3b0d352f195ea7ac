"""Fine-tuning an encoder's layers on labels, under a linear head that is then thrown away.

The result is exported and quantised like any pretrained model, so it serves at the same speed.
"""

import tempfile
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from msgspec.structs import replace
from numpy.typing import NDArray

from streaming_bls.encoders.building import build_encoder
from streaming_bls.encoders.checkpoints import Checkpoint, find_checkpoint
from streaming_bls.encoders.encoder import Encoder
from streaming_bls.encoders.export import export, import_torch
from streaming_bls.encoders.pieces import Splitter
from streaming_bls.errors import SettingsError
from streaming_bls.progress import Report

MOST_WORDS = 300_000  # The newest so many are learned from, which bounds the time and the memory.
_PASSES, _BATCH, _WINDOW = 3, 16, 256
_RATE, _HEAD_RATE, _WARM_UP = 3e-4, 3e-3, 0.1
_RATE_IS_FOR_LAYERS = 3 * 384  # Layers times their width. A larger network takes smaller steps.
_KEPT = 0.6  # Of the way from the original weights. The rest costs accuracy, most on unlike text.
_SORTED_BATCHES = 20  # So many are sorted by length together, to spare padding.


class Labelled(NamedTuple):
    """`allowed` has a row for each word, or one for the whole text: the labels that it may have."""

    words: Sequence[str]
    allowed: NDArray[np.bool_]


class _Row(NamedTuple):
    ids: NDArray[np.int64]
    firsts: NDArray[np.int64]
    ends: NDArray[np.int64]
    allowed: NDArray[np.bool_]


def fine_tuned(
    checkpoint: Checkpoint, layers: int, texts: Sequence[Labelled], report: Report
) -> Encoder:
    """The first `layers` of a checkpoint, tuned on the GPU if torch sees one."""
    torch, transformers = import_torch("--fine-tune")
    if not checkpoint.has_weights:
        raise SettingsError(f"{checkpoint.source} has no safetensors weights to fine-tune")
    folder = checkpoint.without_graph().download()
    config = transformers.AutoConfig.from_pretrained(folder, trust_remote_code=False)
    config.num_hidden_layers = layers
    if hasattr(config, "layer_types"):
        config.layer_types = config.layer_types[:layers]
    torch.manual_seed(0)
    network = transformers.AutoModel.from_pretrained(
        folder, config=config, use_safetensors=True, dtype=torch.float32
    )
    tokenizer = transformers.AutoTokenizer.from_pretrained(folder, trust_remote_code=False)
    window = min(checkpoint.config.window, _WINDOW)
    splitter = Splitter(tokenizer.backend_tokenizer.to_str(), window)
    rows = [row for text in texts for row in _rows(splitter, text) if not row.allowed.all()]
    if not rows:
        raise SettingsError("--fine-tune needs labelled examples, and there are none")
    _tune(torch, network, rows, report)
    report("Exporting the encoder", 0, 0)
    # Not through the cache of exports: these weights have learned from users' text.
    with tempfile.TemporaryDirectory() as scratch:
        network.cpu().save_pretrained(scratch)
        tokenizer.save_pretrained(scratch)
        export(find_checkpoint(scratch), Path(scratch), Path(scratch))
        words = [text.words for text in texts]
        encoder = build_encoder(find_checkpoint(scratch), layers, words, classifies=False)
    encoder.spec = replace(
        encoder.spec,
        source=checkpoint.public_name,
        revision=checkpoint.revision,
        licence=checkpoint.licence,
        fine_tuned=True,
    )
    return encoder


def _rows(splitter: Splitter, text: Labelled) -> Iterator[_Row]:
    done = 0
    for ids, firsts, sizes in splitter.windows(text.words):
        ends = firsts + sizes
        if len(text.allowed) == 1:
            yield _Row(ids[0], firsts[:1], ends[-1:], text.allowed)
        else:
            yield _Row(ids[0], firsts, ends, text.allowed[done : done + len(firsts)])
        done += len(firsts)


def _tune(torch: Any, network: Any, rows: list[_Row], report: Report) -> None:
    device = "cuda" if torch.cuda.is_available() else "cpu"
    width = network.config.hidden_size
    head = torch.nn.Linear(width, rows[0].allowed.shape[1]).to(device)
    network.to(device).train().get_input_embeddings().requires_grad_(False)
    tuned = [each for each in network.parameters() if each.requires_grad]
    originals = [each.detach().clone() for each in tuned]
    rate = _RATE * min(1, _RATE_IS_FOR_LAYERS / (network.config.num_hidden_layers * width))
    groups = [{"params": tuned, "lr": rate}, {"params": head.parameters(), "lr": _HEAD_RATE}]
    optimiser, batches = torch.optim.AdamW(groups, fused=True), [*_batches(rows)]
    schedule = torch.optim.lr_scheduler.LambdaLR(
        optimiser,
        lambda step: min((step + 1) / (_WARM_UP * len(batches)), 1 - step / len(batches)),
    )
    for step, batch in enumerate(batches):
        report("Fine-tuning the encoder", step, len(batches))
        ids, mask, pooling, allowed = (torch.from_numpy(it).to(device) for it in _padded(batch))
        pieces = network(input_ids=ids, attention_mask=mask).last_hidden_state
        scores = head(pooling @ pieces)
        # The likelihood of any allowed label, which a word that was not judged leaves alone.
        losses = scores.logsumexp(-1) - scores.masked_fill(~allowed, -torch.inf).logsumexp(-1)
        (losses.sum() / (~allowed.all(-1)).sum()).backward()
        torch.nn.utils.clip_grad_norm_(tuned, 1.0)
        optimiser.step()
        schedule.step()
        optimiser.zero_grad()
    with torch.no_grad():
        for weights, original in zip(tuned, originals, strict=True):
            weights.lerp_(original, 1 - _KEPT)


def _batches(rows: list[_Row]) -> Iterator[list[_Row]]:
    random, together = np.random.default_rng(0), _BATCH * _SORTED_BATCHES
    for _ in range(_PASSES):
        shuffled, batches = [rows[at] for at in random.permutation(len(rows))], []
        for start in range(0, len(rows), together):
            some = sorted(shuffled[start : start + together], key=lambda row: len(row.ids))
            batches += [some[at : at + _BATCH] for at in range(0, len(some), _BATCH)]
        yield from (batches[at] for at in random.permutation(len(batches)))


def _padded(batch: list[_Row]) -> tuple[NDArray[Any], ...]:
    """The pieces, which of them are real, the matrices that give words' means, and `allowed`."""
    length, words = max(len(row.ids) for row in batch), max(len(row.firsts) for row in batch)
    ids, mask = np.zeros((2, len(batch), length), np.int64)
    pooling = np.zeros((len(batch), words, length), np.float32)
    allowed = np.ones((len(batch), words, batch[0].allowed.shape[1]), np.bool_)
    places = np.arange(length)
    for at, row in enumerate(batch):
        ids[at, : len(row.ids)], mask[at, : len(row.ids)] = row.ids, 1
        own = (places >= row.firsts[:, None]) & (places < row.ends[:, None])
        pooling[at, : len(own)] = own / own.sum(axis=1, keepdims=True).clip(1)
        allowed[at, : len(own)] = row.allowed
    return ids, mask, pooling, allowed
