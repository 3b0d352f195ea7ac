"""Explorers: the rules that pick the action at the step where a search learner deviates."""

from streaming_bls.errors import SettingsError
from streaming_bls.explorers.boltzmann import Boltzmann
from streaming_bls.explorers.deviation import Explorer
from streaming_bls.explorers.epsilon import Uniform
from streaming_bls.explorers.greedy import Greedy
from streaming_bls.settings.learning import LearningSettings


def chosen_explorer(settings: LearningSettings) -> Explorer:
    explorers: dict[str | None, Explorer] = {
        "greedy": Greedy(),
        "epsilon": Uniform(),
        "boltzmann": Boltzmann(float(settings.temperature or 0)),
    }
    if settings.explorer not in explorers:
        raise SettingsError("the explorer oracle needs gold labels: only `simulate` has them")
    return explorers[settings.explorer]
