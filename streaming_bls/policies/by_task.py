"""The log-linear policy of each task."""

from pkgutil import resolve_name
from typing import Any

from streaming_bls.policies.loglinear import LogLinearPolicy
from streaming_bls.tasks import task_named

_POLICIES = {"chain": "ChainPolicy", "nbest": "NbestPolicy", "forest": "ForestPolicy"}


def policy_class(task: str) -> type[LogLinearPolicy[Any]]:
    structure = task_named(task).structure
    assert structure is not None
    return resolve_name(f"streaming_bls.policies.{structure}:{_POLICIES[structure]}")
