"""A parser's own tagger, which fills the input column of a request that has none.

It is a whole model of the task `tag`, frozen among the parser's constants. Its tags are logged with
the decision, so the parser learns from the input that it answered.
"""

from streaming_bls.settings.learning import LearningSettings
from streaming_bls.spec import Spec
from streaming_bls.weights.state import Tensors, constant_tensors

PREFIX = "tagger."  # Of its tensors' names.


def tagger_spec(parser: Spec) -> Spec:
    settings = LearningSettings(learner="dagger", bits=18 if len(parser.tags) <= 32 else 17)
    return Spec(task="tag", settings=settings, labels=parser.tags, encoder=parser.encoder)


def tagger_tensors(constants: Tensors) -> Tensors:
    """Its policy, from a parser's constants."""
    own = {
        name.removeprefix(PREFIX): it for name, it in constants.items() if name.startswith(PREFIX)
    }
    return constant_tensors(constants) | own
