"""Checking that a graph gives what the model that it was made from gives."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from streaming_bls.encoders.encoder import IDS, open_session
from streaming_bls.errors import SettingsError

_SURE_GAP = 4.0  # In logits: 98% against 2%.

Ids = NDArray[np.int64]  # One row of pieces.
Outputs = list[list[NDArray[np.float32]]]  # For each input, each output of the graph.


def outputs_of(graph: bytes | str, names: Sequence[str], inputs: Sequence[Ids]) -> Outputs:
    try:
        session = open_session(graph)
        return [session.run(names, {IDS: ids}) for ids in inputs]
    except Exception as error:  # The errors of ONNX Runtime share no narrower type.
        raise SettingsError(f"the model's ONNX graph does not run: {error}") from error


def require_same(
    what: str, inputs: Sequence[Ids], found: Outputs, wanted: Outputs, tolerance: float
) -> None:
    for ids, *outputs in zip(inputs, found, wanted, strict=True):
        error = np.max([_error(*pair) for pair in zip(*outputs, strict=True)])
        if not error <= tolerance:
            result = f"is {error:.0%} off" if np.isfinite(error) else "gives no finite numbers"
            raise SettingsError(
                f"{what} {result} on {ids.size} pieces, so it cannot stand in for the original; "
                "choose another model"
            )


def _error(found: NDArray[np.float32], wanted: NDArray[np.float32]) -> float:
    """Against how pieces differ from one another, as what they all share tells a learner nothing.

    A text's logits are one row, which counts against the gap of a sure answer.
    """
    if found.shape != wanted.shape:
        return np.inf
    varying = wanted - wanted.mean(axis=1, keepdims=True)
    spread = max(float(varying.std()), _SURE_GAP if wanted.ndim < 3 else 1e-6)
    return float(np.sqrt(np.mean((found - wanted) ** 2))) / spread
