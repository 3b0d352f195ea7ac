"""Making the encoder that a model file holds, from a pretrained checkpoint and some text."""

from collections.abc import Sequence
from itertools import accumulate
from pathlib import Path

import numpy as np
import onnx

from streaming_bls.encoders.checkpoints import Checkpoint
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
from streaming_bls.encoders.quantising import quantise
from streaming_bls.encoders.whitening import fit_whitening
from streaming_bls.errors import SettingsError
from streaming_bls.spec import EncoderSpec

_LONGEST_WINDOW = 512
# Attention costs the square of a window, and for plain vectors a shorter one is as good.
_ENCODER_WINDOW = 256
_RESERVED_POSITIONS = 2  # RoBERTa counts its positions from 2.
_MOST_WORDS, _LEAST_WORDS = 16_000, 4_000  # Of the text that the whitening is fitted to.
_CALIBRATION_WINDOWS = 24
_MADE_UP_LENGTH, _MADE_UP_VOCABULARY = 16, 10_000
_LARGEST_GRAPH_BYTES = 2**31 - 2**24  # A protocol buffer holds no more.


def build_encoder(
    checkpoint: Checkpoint, layers: int, text: Sequence[Sequence[str]], *, classifies: bool
) -> Encoder:
    """Vectors come from the layer `layers`. One that `classifies` keeps the layers above it too."""
    graph_file, tokenizer_file = onnx_files(checkpoint)
    config = checkpoint.config
    window = config.max_position_embeddings
    window -= _RESERVED_POSITIONS * (window % 8 == _RESERVED_POSITIONS)
    window = min(window, _LONGEST_WINDOW if classifies else _ENCODER_WINDOW)
    model, tokenizer, splitter = _read(checkpoint.source, graph_file, tokenizer_file, window)
    hidden = layer_output(model.graph, layers)
    cut(model.graph, [hidden, LOGITS] if classifies else [hidden])
    if sum(each.ByteSize() for each in model.graph.initializer) > _LARGEST_GRAPH_BYTES:
        raise SettingsError(f"{checkpoint.source} is over 2 GB with those layers; take fewer")

    windows = [each for words in _sample(text, splitter) for each in splitter.windows(words)]
    quantise(model, [each.ids for each in windows[:_CALIBRATION_WINDOWS]])
    session = open_session(model.SerializeToString())
    pooled = [each.pooling() @ session.run([hidden], {IDS: each.ids})[0][0] for each in windows]
    whitening = fit_whitening(np.concatenate(pooled))
    add_word_vectors(model.graph, hidden, whitening)

    files = {
        GRAPH: np.frombuffer(bytearray(model.SerializeToString()), np.uint8),
        TOKENIZER: np.frombuffer(bytearray(tokenizer.encode()), np.uint8),
    }
    spec = EncoderSpec(
        source=checkpoint.source if checkpoint.revision else Path(checkpoint.source).name,
        revision=checkpoint.revision,
        licence=checkpoint.licence,
        layers=layers,
        dimensions=len(whitening.mean),
        window=window,
        digest=digest_of(files),
    )
    return load_encoder(spec, files)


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
