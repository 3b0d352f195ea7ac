"""Reading what earlier releases stored in ways that today's code no longer does.

Only a change of meaning needs a migration. A tensor that a file lacks starts as in a blank model,
and a field or a table that a record or a log lacks is read as its default.
"""

from msgspec.structs import replace

from streaming_bls.learners.understudy import PREFIX
from streaming_bls.spec import Spec
from streaming_bls.storage.container import view_tensors
from streaming_bls.weights.state import Tensors, is_constant

_SUSPICION, _NAME, _DISTRUSTED_FROM = 5, 6, 7.0
_UPDATES_OF_FORMAT_1 = {"bls": {"normalised": False}, "pg": {"baseline": False}}


def migrated_spec(spec: Spec, version: int) -> Spec:
    """Format 1 lacked two settings, and its weights were learned as if they were off."""
    if version > 1:
        return spec
    changes = _UPDATES_OF_FORMAT_1.get(spec.settings.learner or "", {})
    return replace(spec, settings=replace(spec.settings, **changes))


def migrated_tensors(spec: Spec, tensors: Tensors, version: int) -> Tensors:
    """Until format 3 one policy answered with a base and without. The understudy begins as it."""
    if version > 2 or spec.base != "request":
        return tensors
    return tensors | {PREFIX + name: it for name, it in tensors.items() if not is_constant(name)}


def distrusted_in_weights(data: bytes) -> list[str]:
    """Format 2 kept reviewers among a snapshot's tensors: a row of sums, then of code points."""
    return [
        "".join(chr(int(code)) for code in row[_NAME:] if code)
        for row in view_tensors(data).get("reviewers.values", ())
        if row[_SUSPICION] >= _DISTRUSTED_FROM
    ]
