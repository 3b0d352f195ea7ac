"""The subscription that keeps a prediction server's policy up to date."""

import asyncio
import copy
import time

from streaming_bls.loop.metrics import ServerMetrics
from streaming_bls.loop.prediction_server.predictor import Predictor
from streaming_bls.loop.protocol import Peers, Update
from streaming_bls.warm_up import warm_predicting


class PolicySubscription:
    """Deltas are applied on the event loop, between predictions, so neither needs a lock."""

    def __init__(self, predictor: Predictor, peers: Peers, metrics: ServerMetrics) -> None:
        self._predictor, self._peers, self._metrics = predictor, peers, metrics
        self._changed = asyncio.Event()

    async def run(self) -> None:
        while True:
            if (update := await self._peers.update_for(self._predictor.replica.held)) is not None:
                await self._apply(update)
                now_s = time.time()
                for time_ms in update.feedback_times_ms:
                    self._metrics.feedback_to_serving.observe(max(0, now_s - time_ms / 1000))
                self._changed.set()
                self._changed = asyncio.Event()
            del update  # It pins its tensors in the object store.

    async def changed(self) -> None:
        await self._changed.wait()

    async def _apply(self, update: Update) -> None:
        if update.base is not None:
            self._predictor.replica.apply(update._replace(trusted=None))
            update = update._replace(base=update.version, tensors=[])
        if update.tensors or update.trusted is not None:
            await asyncio.to_thread(self._replace, update)

    def _replace(self, update: Update) -> None:
        """A whole policy takes long to build, so the old one serves until it is ready."""
        replica = copy.copy(self._predictor.replica)
        replica.apply(update)
        if update.base is None and replica.learner is not None:
            warm_predicting(replica.learner)
        if replica.trusted is not None:
            warm_predicting(replica.trusted)
        self._predictor.replica = replica
