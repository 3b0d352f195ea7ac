"""A parser's own tagger, which fills the input column of a request that has none.

It is a whole model of the task `tag`, frozen among the parser's constants. Its tags are logged with
the decision, so the parser learns from the input that it answered.
"""

from collections.abc import Sequence
from functools import cached_property
from typing import TYPE_CHECKING

from msgspec.structs import replace

from streaming_bls.events.decision import Input
from streaming_bls.events.example import Example
from streaming_bls.settings.learning import LearningSettings
from streaming_bls.spec import Spec
from streaming_bls.weights.state import Tensors, constant_tensors

if TYPE_CHECKING:
    from streaming_bls.learners.base import Learner

_PREFIX = "tagger."
_MOST_TAGS = 256  # A column with more values holds lemmas or the like.


class Tagger:
    def __init__(self, spec: Spec, constants: Tensors) -> None:
        self._spec, self._constants = spec, constants

    def fill_columns(self, inputs: Sequence[Input]) -> None:
        if self._spec.tags and (untagged := [given for given in inputs if not given.columns]):
            for given, output in zip(untagged, self._learner.exploit(untagged), strict=True):
                given.columns = [output.labels or []]

    @cached_property
    def _learner(self) -> "Learner":
        own = {
            name.removeprefix(_PREFIX): array
            for name, array in self._constants.items()
            if name.startswith(_PREFIX)
        }
        return _build(self._spec, constant_tensors(self._constants) | own)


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
    tagger = _build(spec, resources)
    tagger.fit([Example(Input(each.input.tokens), each.input.columns[0]) for each in examples])
    policy = tagger.state.whole_policy()
    own = {_PREFIX + name: array for name, array in policy.items() if name not in resources}
    return spec, resources | constant_tensors(own)


def _build(parser: Spec, tensors: Tensors) -> "Learner":
    from streaming_bls.learners import build_learner  # That module imports this one.

    settings = LearningSettings(learner="dagger", bits=18 if len(parser.tags) <= 32 else 17)
    return build_learner(
        Spec(task="tag", settings=settings, labels=parser.tags, encoder=parser.encoder), tensors
    )
