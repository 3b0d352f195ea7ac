"""Making the reference policy from labelled examples."""

from collections.abc import Iterable, Sequence

from msgspec.structs import replace

from streaming_bls.errors import SettingsError
from streaming_bls.events.decision import Input
from streaming_bls.events.example import Example
from streaming_bls.learners import build_learner
from streaming_bls.learners.base import Learner
from streaming_bls.learners.tagger import PREFIX, tagger_spec
from streaming_bls.learners.understudy import without_base
from streaming_bls.spec import Spec
from streaming_bls.tasks import build_task
from streaming_bls.weights.state import Tensors, constant_tensors

_MOST_TAGS = 256  # A column with more values holds lemmas or the like.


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
        if learner.understudy is not None:
            learner.understudy.fit([*map(without_base, examples)])
    learner.begin_stream()
    return learner


def with_tagger(
    spec: Spec, examples: Sequence[Example], resources: Tensors
) -> tuple[Spec, Tensors]:
    """Train a tagger for a parser whose examples have one column of tags."""
    if not examples or any(len(example.input.columns) != 1 for example in examples):
        return spec, resources
    tags = {tag for example in examples for tag in example.input.columns[0]}
    if not 1 < len(tags) <= _MOST_TAGS:
        return spec, resources
    spec = replace(spec, tags=tuple(sorted(tags)))
    tagger = build_learner(tagger_spec(spec), resources)
    tagger.fit([Example(Input(each.input.tokens), each.input.columns[0]) for each in examples])
    policy = tagger.state.whole_policy()
    own = {PREFIX + name: array for name, array in policy.items() if name not in resources}
    return spec, resources | constant_tensors(own)
