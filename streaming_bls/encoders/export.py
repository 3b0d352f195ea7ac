"""Exporting a model that comes as safetensors to ONNX. Only this module needs torch."""

import hashlib
import tempfile
import warnings
from contextlib import suppress
from pathlib import Path
from typing import Any

from streaming_bls.encoders.checkpoints import TOKENIZER_FILE, Checkpoint
from streaming_bls.encoders.encoder import IDS, LOGITS
from streaming_bls.encoders.graph import hidden_name
from streaming_bls.errors import SettingsError
from streaming_bls.files import user_cache

_GRAPH_FILE = "model.onnx"
_OPSET = 17
_HEADS = ("ForTokenClassification", "ForSequenceClassification")


def onnx_files(checkpoint: Checkpoint) -> tuple[Path, Path]:
    """A checkpoint's graph and tokenizer: its own, or an export, which is made once and cached."""
    folder = checkpoint.download()
    if checkpoint.onnx_file:
        return folder / checkpoint.onnx_file, folder / TOKENIZER_FILE
    files = sorted(path for path in folder.resolve().iterdir() if path.is_file())
    stamp = repr([_head_of(checkpoint), *((str(it), it.stat().st_mtime_ns) for it in files)])
    cached = user_cache() / "exports" / hashlib.sha256(stamp.encode()).hexdigest()[:16]
    if not cached.exists():
        cached.parent.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(dir=cached.parent) as scratch:
            (made := Path(scratch, "export")).mkdir()
            _export(checkpoint, folder, made)
            with suppress(OSError):  # Another process has finished the same export first.
                made.rename(cached)
    return cached / _GRAPH_FILE, cached / TOKENIZER_FILE


def _head_of(checkpoint: Checkpoint) -> str:
    return next(filter(checkpoint.config.is_made_for, _HEADS), "")


def _export(checkpoint: Checkpoint, folder: Path, out: Path) -> None:
    """Write a graph that gives every layer's output, and a classifier's logits."""
    try:
        import torch
        import transformers
    except ImportError as error:
        raise SettingsError(
            f"{checkpoint.source} comes as safetensors, and exporting it needs the extra `export`: "
            "pip install 'streaming-bls[export]'"
        ) from error
    classifies = bool(head := _head_of(checkpoint))
    loader: Any = getattr(transformers, f"AutoModel{head}")

    class EveryLayer(torch.nn.Module):
        def __init__(self) -> None:
            super().__init__()
            self.model = loader.from_pretrained(
                folder,
                use_safetensors=True,
                trust_remote_code=False,
                attn_implementation="eager",
                dtype=torch.float32,
            )

        def forward(self, ids: torch.Tensor) -> tuple[torch.Tensor, ...]:
            result = self.model(input_ids=ids, output_hidden_states=True)
            return (*result.hidden_states[1:], *([result.logits] if classifies else []))

    transformers.logging.set_verbosity_error()
    outputs = [hidden_name(layer + 1) for layer in range(checkpoint.config.layers)]
    try:
        tokenizer = transformers.AutoTokenizer.from_pretrained(folder, trust_remote_code=False)
        tokenizer.backend_tokenizer.save(str(out / TOKENIZER_FILE))
        with warnings.catch_warnings(action="ignore"):
            torch.onnx.export(
                EveryLayer().eval(),
                (tokenizer("An example to trace.", return_tensors="pt").input_ids,),
                out / _GRAPH_FILE,
                input_names=[IDS],
                output_names=outputs + [LOGITS] * classifies,
                dynamic_axes={IDS: {1: "pieces"}},
                opset_version=_OPSET,
                dynamo=False,
            )
    except Exception as error:  # transformers, safetensors and torch share no type of error.
        raise SettingsError(f"cannot export {checkpoint.source} to ONNX: {error}") from error
