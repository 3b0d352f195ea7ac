"""Making room in a search learner's tensors for more labels."""

import numpy as np

from streaming_bls.weights.state import Tensors


def widened(tensors: Tensors, old: int, blank: Tensors) -> Tensors:
    """Rows as wide as those of `blank`. Each holds one or two blocks of `old` values, or none."""
    for name, wanted in blank.items():
        if name in tensors and wanted.shape[1:] != tensors[name].shape[1:]:
            rows, width = tensors[name].shape
            blocks = tensors[name].reshape(rows, width // old, old)
            padding = [(0, 0), (0, 0), (0, wanted.shape[1] // (width // old) - old)]
            tensors[name] = np.pad(blocks, padding).reshape(rows, wanted.shape[1])
    return tensors
