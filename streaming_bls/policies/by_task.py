"""The log-linear policy of each task."""

from pkgutil import resolve_name
from typing import Any

from streaming_bls.policies.loglinear import LogLinearPolicy

_POLICIES = {
    "tag": "chain:ChainPolicy",
    "chunk": "chain:ChainPolicy",
    "rerank": "nbest:NbestPolicy",
    "translate": "forest:ForestPolicy",
}


def policy_class(task: str) -> type[LogLinearPolicy[Any]]:
    return resolve_name(f"streaming_bls.policies.{_POLICIES[task]}")
