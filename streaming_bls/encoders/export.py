"""Exporting a model that comes as safetensors to ONNX. That needs torch."""

import hashlib
import tempfile
import warnings
from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np

from streaming_bls.encoders.checkpoints import TOKENIZER_FILE, Checkpoint
from streaming_bls.encoders.comparing import Ids, Outputs, outputs_of, require_same
from streaming_bls.encoders.encoder import IDS, LOGITS
from streaming_bls.encoders.graph import hidden_name
from streaming_bls.errors import SettingsError
from streaming_bls.files import user_cache

_GRAPH_FILE = "model.onnx"
_OPSET = 17
_CACHE_VERSION = 2  # Raise it when exports that are already cached must be made again.
_TOLERANCE = 0.01
_SHORT = 7
_HEADS = ("ForTokenClassification", "ForSequenceClassification")


def onnx_files(checkpoint: Checkpoint) -> tuple[Path, Path]:
    """A checkpoint's graph and tokenizer: its own, or an export, which is made once and cached."""
    folder = checkpoint.download()
    if checkpoint.onnx_file:
        return folder / checkpoint.onnx_file, folder / TOKENIZER_FILE
    files = sorted(path for path in folder.resolve().iterdir() if path.is_file())
    times = [(str(path), path.stat().st_mtime_ns) for path in files]
    stamp = repr([_CACHE_VERSION, _head_of(checkpoint), times])
    cached = user_cache() / "exports" / hashlib.sha256(stamp.encode()).hexdigest()[:16]
    if not cached.exists():
        cached.parent.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(dir=cached.parent) as scratch:
            (made := Path(scratch, "export")).mkdir()
            export(checkpoint, folder, made)
            with suppress(OSError):  # Another process has finished the same export first.
                made.rename(cached)
    return cached / _GRAPH_FILE, cached / TOKENIZER_FILE


def export(checkpoint: Checkpoint, folder: Path, out: Path) -> None:
    """Write the graph and the tokenizer of the weights in `folder`, and check the graph."""
    names, inputs, wanted = _export(checkpoint, folder, out)
    found = outputs_of(str(out / _GRAPH_FILE), names, inputs)
    require_same(f"the export of {checkpoint.source}", inputs, found, wanted, _TOLERANCE)


def import_torch(purpose: str) -> tuple[Any, Any]:
    """torch and transformers."""
    try:
        import torch
        import transformers
    except ImportError as error:
        raise SettingsError(
            f"{purpose} needs the extra `export`: pip install 'streaming-bls[export]'"
        ) from error
    transformers.logging.set_verbosity_error()
    transformers.logging.disable_progress_bar()
    return torch, transformers


def _head_of(checkpoint: Checkpoint) -> str:
    return next(filter(checkpoint.config.is_made_for, _HEADS), "")


def _export(
    checkpoint: Checkpoint, folder: Path, out: Path
) -> tuple[list[str], list[Ids], Outputs]:
    """Write a graph that gives every layer's output, and a classifier's logits.

    Returns the names of those, some inputs, and what the original gives for them.
    """
    torch, transformers = import_torch(
        f"{checkpoint.source} comes as safetensors, and exporting it"
    )
    classifies = bool(head := _head_of(checkpoint))
    loader: Any = getattr(transformers, f"AutoModel{head}")

    class EveryLayer(torch.nn.Module):  # type: ignore[name-defined]
        def __init__(self) -> None:
            super().__init__()
            self.model = loader.from_pretrained(
                folder,
                use_safetensors=True,
                trust_remote_code=False,
                attn_implementation="eager",
                dtype=torch.float32,
            )

        def forward(self, ids: Any) -> tuple[Any, ...]:
            result = self.model(input_ids=ids, output_hidden_states=True)
            return (*result.hidden_states[1:], *([result.logits] if classifies else []))

    config = checkpoint.config
    names = [hidden_name(layer + 1) for layer in range(config.layers)] + [LOGITS] * classifies
    try:
        tokenizer = transformers.AutoTokenizer.from_pretrained(folder, trust_remote_code=False)
        # Without its files, transformers makes a tokenizer that knows only the special pieces.
        if 2 * len(tokenizer) < config.vocab_size:
            raise ValueError(
                f"its tokenizer has {len(tokenizer)} pieces, and the model {config.vocab_size}; "
                "are the tokenizer's files missing?"
            )
        tokenizer.backend_tokenizer.save(str(out / TOKENIZER_FILE))
        known = range(min(len(tokenizer), config.vocab_size))
        pieces = np.setdiff1d(known, tokenizer.all_special_ids)
        longest = np.random.default_rng(0).choice(pieces, (1, config.window))
        inputs = [longest[:, :_SHORT], longest[:, : config.window // 2], longest]
        model = EveryLayer().eval()
        with torch.no_grad(), warnings.catch_warnings(action="ignore"):
            wanted = [[each.numpy() for each in model(torch.from_numpy(ids))] for ids in inputs]
            torch.onnx.export(
                model,
                # A short input would leave out of the trace a mask for local attention.
                (torch.from_numpy(longest),),
                str(out / _GRAPH_FILE),
                input_names=[IDS],
                output_names=names,
                dynamic_axes={IDS: {1: "pieces"}},
                opset_version=_OPSET,
                dynamo=False,
            )
    except Exception as error:  # transformers, safetensors and torch share no type of error.
        raise SettingsError(f"cannot export {checkpoint.source} to ONNX: {error}") from error
    return names, inputs, wanted
