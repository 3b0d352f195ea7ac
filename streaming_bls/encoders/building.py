"""Making the encoder that a model file holds, from a pretrained checkpoint and some text."""

from collections.abc import Sequence
from itertools import accumulate
from pathlib import Path
from typing import Any

import numpy as np
import onnx

from streaming_bls.encoders.checkpoints import Checkpoint
from streaming_bls.encoders.comparing import outputs_of, require_same
from streaming_bls.encoders.encoder import (
    GRAPH,
    IDS,
    LOGITS,
    TOKENIZER,
    Encoder,
    digest_of,
    load_encoder,
    open_session,
)
from streaming_bls.encoders.export import onnx_files
from streaming_bls.encoders.graph import add_word_vectors, cut, layer_output
from streaming_bls.encoders.pieces import Splitter
from streaming_bls.encoders.quantising import quantise_products, quantise_tables
from streaming_bls.encoders.table import in_8_bits, table_file, word_means
from streaming_bls.encoders.whitening import fit_whitening
from streaming_bls.errors import SettingsError
from streaming_bls.spec import EncoderSpec

# Attention costs the square of a window, and for plain vectors a shorter one is as good.
_ENCODER_WINDOW = 256
_MOST_WORDS, _LEAST_WORDS = 16_000, 4_000  # Of the text that the whitening is fitted to.
_CALIBRATION_WINDOWS, _PIECES_AT_ONCE = 24, 256
_TOLERANCE = 0.3  # In 8 bits, the presets, ModernBERT and bert-base-NER are 6 to 10% off.
_MADE_UP_LENGTH, _MADE_UP_VOCABULARY = 16, 10_000
_LARGEST_GRAPH_BYTES = 2**31 - 2**24  # A protocol buffer holds no more.


def build_encoder(
    checkpoint: Checkpoint, layers: int, text: Sequence[Sequence[str]], *, classifies: bool
) -> Encoder:
    """Vectors come from the layer `layers`. One that `classifies` keeps the layers above it too."""
    try:
        return _build(checkpoint, layers, text, classifies)
    except SettingsError:
        if not (checkpoint.onnx_file and checkpoint.has_weights):
            raise
    return _build(checkpoint.without_graph(), layers, text, classifies)  # Our own export may do.


def _build(
    checkpoint: Checkpoint, layers: int, text: Sequence[Sequence[str]], classifies: bool
) -> Encoder:
    graph_file, tokenizer_file = onnx_files(checkpoint)
    source, window = checkpoint.source, checkpoint.config.window
    window = window if classifies else min(window, _ENCODER_WINDOW)
    model, tokenizer, splitter = _read(source, graph_file, tokenizer_file, window)
    hidden = layer_output(model.graph, layers)
    cut(model.graph, names := [hidden, LOGITS] if classifies else [hidden])

    sample = _sample(text, splitter)
    windows = [each for words in sample for each in splitter.windows(words)]
    words = [word for sentence in sample for word in sentence]
    probes = [next(splitter.windows(words[:count])).ids for count in (_MADE_UP_LENGTH, window)]
    original = model.SerializeToString() if _fits(model) else str(graph_file)
    wanted = outputs_of(original, names, probes)
    quantise_tables(model.graph)
    if not _fits(model):
        raise SettingsError(f"{source} is over 2 GB with those layers; take fewer")
    quantise_products(model, [each.ids for each in windows[:_CALIBRATION_WINDOWS]])
    found = outputs_of(model.SerializeToString(), names, probes)
    require_same(f"{source} in 8 bits", probes, found, wanted, _TOLERANCE)

    session = open_session(model.SerializeToString())
    pooled = [each.pooling() @ session.run([hidden], {IDS: each.ids})[0][0] for each in windows]
    whitening = fit_whitening(np.concatenate(pooled))
    add_word_vectors(model.graph, hidden, whitening)

    graph, dimensions = model.SerializeToString(), len(whitening.mean)
    return _encoder(
        checkpoint, graph, tokenizer, layers=layers, dimensions=dimensions, window=window
    )


def build_table(checkpoint: Checkpoint, layers: int, text: Sequence[Sequence[str]]) -> Encoder:
    """Each piece's vector is the one that it has at the layer `layers`, in a text by itself."""
    window = checkpoint.config.window
    model, tokenizer, splitter = _read(checkpoint.source, *onnx_files(checkpoint), window)
    cut(model.graph, [hidden := layer_output(model.graph, layers)])
    model.graph.input[0].type.tensor_type.shape.dim[0].dim_param = "texts"
    alone = splitter.alone()
    batches = np.array_split(alone, len(alone) // _PIECES_AT_ONCE + 1)
    outputs = outputs_of(model.SerializeToString(), [hidden], batches)
    vectors = np.concatenate([each[0][:, splitter.first_place] for each in outputs])
    words = [word for sentence in _sample(text, splitter) for word in sentence]
    whitening = fit_whitening(word_means(*in_8_bits(vectors), splitter.pieces(words)))
    whitened = (vectors - whitening.mean) @ whitening.matrix
    shape = {"layers": layers, "dimensions": len(whitening.mean), "window": window}
    encoder = _encoder(checkpoint, table_file(whitened), tokenizer, **shape, is_table=True)
    probe = [word for word in words[:_LEAST_WORDS] if splitter.pieces([word])[0]]
    wanted = np.array([[whitened[[*ids]].mean(axis=0) for ids in splitter.pieces(probe)]])
    found, ids = encoder.encode_joined([probe])[None], np.concatenate(splitter.pieces(probe))
    require_same(f"{checkpoint.source} as a table", [ids], [[found]], [[wanted]], _TOLERANCE)
    return encoder


def _encoder(checkpoint: Checkpoint, graph: bytes, tokenizer: str, **shape: Any) -> Encoder:
    files = {
        GRAPH: np.frombuffer(bytearray(graph), np.uint8),
        TOKENIZER: np.frombuffer(bytearray(tokenizer.encode()), np.uint8),
    }
    spec = EncoderSpec(
        source=checkpoint.public_name,
        revision=checkpoint.revision,
        licence=checkpoint.licence,
        digest=digest_of(files),
        **shape,
    )
    return load_encoder(spec, files)


def _fits(model: onnx.ModelProto) -> bool:
    return sum(len(each.raw_data) for each in model.graph.initializer) <= _LARGEST_GRAPH_BYTES


def _read(
    source: str, graph_file: Path, tokenizer_file: Path, window: int
) -> tuple[onnx.ModelProto, str, Splitter]:
    try:
        tokenizer = tokenizer_file.read_text("utf-8")
        return onnx.load(graph_file), tokenizer, Splitter(tokenizer, window)
    except Exception as error:  # tokenizers raises nothing more particular.
        raise SettingsError(
            f"the graph or the tokenizer of {source} is damaged: {error}"
        ) from error


def _sample(text: Sequence[Sequence[str]], splitter: Splitter) -> list[Sequence[str]]:
    """Sentences from all over the text. Too little of it is made up for from the vocabulary."""
    random = np.random.default_rng(0)
    shuffled = [text[at] for at in random.permutation(len(text))]
    before = accumulate(map(len, shuffled), initial=0)
    sample = [each for each, words in zip(shuffled, before, strict=False) if words < _MOST_WORDS]
    if (missing := _LEAST_WORDS - sum(map(len, sample))) > 0:
        common = splitter.common_words()[:_MADE_UP_VOCABULARY]
        # Zipf's law: the logarithm of a word's rank is uniform.
        shape = (missing // _MADE_UP_LENGTH + 1, _MADE_UP_LENGTH)
        ranks = (len(common) ** random.random(shape)).astype(int) - 1
        sample += [[*(common[rank] for rank in row), "."] for row in ranks]
    return sample
