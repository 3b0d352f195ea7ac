"""Publishing a large delta once, in Ray's object store, for all the prediction servers."""

import threading
from collections import OrderedDict
from typing import Any

import ray

from streaming_bls.loop.protocol import Update
from streaming_bls.weights.state import Tensors

_INLINE_BYTES = 100 * 1024  # Ray sends less than this with the reply, which is cheaper.
_KEPT = 4


class SharedDeltas:
    """Any thread may use it."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        # By a delta's identity. Holding the delta keeps another from taking that.
        self._stored: OrderedDict[int, tuple[Tensors, ray.ObjectRef]] = OrderedDict()

    def send(self, update: Update) -> Update:
        """The update with references in place of its large deltas."""
        if update.base is None:
            return update
        return update._replace(tensors=[self._reference(delta) for delta in update.tensors])

    def _reference(self, delta: Tensors) -> Any:
        if sum(array.nbytes for array in delta.values()) < _INLINE_BYTES:
            return delta
        with self._lock:
            if id(delta) not in self._stored:
                self._stored[id(delta)] = delta, ray.put(delta)
                if len(self._stored) > _KEPT:
                    self._stored.popitem(last=False)
            return self._stored[id(delta)][1]
