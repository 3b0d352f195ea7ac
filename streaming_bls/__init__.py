"""A streaming online learner for structured prediction from bandit feedback."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from streaming_bls.errors import EventError, FileError, SettingsError, StreamingBlsError
from streaming_bls.events.explanation import Explanation
from streaming_bls.events.feedback import Feedback
from streaming_bls.events.prediction import Prediction, Request

if TYPE_CHECKING:
    from streaming_bls.client import AsyncClient, Client, UnavailableError
    from streaming_bls.model import Model
    from streaming_bls.scores.evaluation import Evaluation

__all__ = [
    "AsyncClient",
    "Client",
    "Evaluation",
    "EventError",
    "Explanation",
    "Feedback",
    "FileError",
    "Model",
    "Prediction",
    "Request",
    "SettingsError",
    "StreamingBlsError",
    "UnavailableError",
]
# Imported on first use: an application that only has a client should not wait for numba.
_HEAVY = {
    "AsyncClient": "streaming_bls.client",
    "Evaluation": "streaming_bls.scores.evaluation",
    "Client": "streaming_bls.client",
    "UnavailableError": "streaming_bls.client",
    "Model": "streaming_bls.model",
}


def __getattr__(name: str) -> Any:
    if name not in _HEAVY:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(_HEAVY[name]), name)
