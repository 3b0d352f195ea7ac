"""The real `small` encoder, where the hub can be reached."""

from functools import cache

import pytest

from streaming_bls.corpora.generated import generate
from streaming_bls.errors import SettingsError
from streaming_bls.learners import build_learner
from streaming_bls.settings.learning import LearningSettings
from streaming_bls.settings.training import TrainingSettings
from streaming_bls.training import labels_in, new_spec, train


@cache
def _trained():
    training = TrainingSettings(task="tag", encoder="small")
    spec = new_spec(training, LearningSettings(bits=14))
    try:
        return train(
            spec, training, generate("news", "tag", 60), labels_in(generate("chat", "tag", 300))
        )
    except SettingsError as error:
        if "cannot fetch" not in str(error):
            raise
        pytest.skip(str(error))


def small_tagger():
    return build_learner(_trained().spec, _trained().state.export())
