"""Making the reference policy from labelled examples."""

from collections.abc import Iterable, Sequence

from msgspec.structs import replace

from streaming_bls.errors import SettingsError
from streaming_bls.events.example import Example
from streaming_bls.learners import build_learner
from streaming_bls.learners.base import Learner
from streaming_bls.spec import Spec
from streaming_bls.tasks import build_task
from streaming_bls.weights.state import Tensors


def train_reference(
    spec: Spec,
    examples: Sequence[Example],
    labels: Iterable[str] = (),
    resources: Tensors | None = None,
) -> Learner:
    """Train on `examples`, which may be none. The label set is theirs plus `labels`.

    `resources` are a state's exported constants, such as a grammar. The number of input columns
    is the examples', or that of `spec` if there are none.
    """
    columns = {len(example.input.columns) for example in examples} or {spec.columns}
    if len(columns) > 1:
        raise SettingsError(
            f"the training sentences differ in their number of input columns: {sorted(columns)}"
        )
    found = {label for example in examples for label in example.labels or ()}
    label_set = build_task(spec).label_set(found | set(labels))
    learner = build_learner(replace(spec, labels=label_set, columns=columns.pop()), resources)
    if examples:
        learner.fit(examples)
    learner.begin_stream()
    return learner
