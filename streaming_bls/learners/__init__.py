"""The learners, by name, and the ways to build one."""

from collections.abc import Iterable, Mapping
from functools import partial
from pkgutil import resolve_name
from typing import Any

from msgspec.structs import asdict, replace
from numpy.typing import NDArray

from streaming_bls.errors import SettingsError
from streaming_bls.learners.base import Learner
from streaming_bls.learners.checker import Checker
from streaming_bls.learners.tagger import tagger_spec, tagger_tensors
from streaming_bls.protocols import Checking, Predicting
from streaming_bls.settings.learning import LearningSettings
from streaming_bls.spec import Spec
from streaming_bls.tasks import task_named
from streaming_bls.weights.state import State, constants_in

# Imported on first use, like the tasks.
LEARNERS = {
    "marginal": "marginal.learner:Marginal",
    "bls": "search.bls:Bls",
    "lols": "search.lols:Lols",
    "pg": "search.pg:PolicyGradient",
    "dagger": "search.dagger:Dagger",
    "el": "loglinear.el:ExpectedLoss",
    "pr": "loglinear.pr:PairwiseRanking",
    "ce": "loglinear.ce:CrossEntropy",
}
# The weights were made for these, so a trained model keeps them.
_STRUCTURAL_SETTINGS = ("bits", "order", "new_labels")


def learner_class(spec: Spec) -> type[Learner]:
    return _named(_learner_name(spec))


def complete_spec(spec: Spec) -> Spec:
    """Fill in the defaults of the task and learner, or refuse a combination that cannot work."""
    name, chosen = _learner_name(spec), learner_class(spec)
    if not chosen.can_do(task := task_named(spec.task)):
        able = _listed(other for other in LEARNERS if _named(other).can_do(task))
        raise SettingsError(f"the learner {name} cannot do the task {spec.task}; these can: {able}")
    given = _given(spec.settings)
    if "explorer" in given and given["explorer"] not in chosen.explorers:
        able = _listed(other for other in LEARNERS if given["explorer"] in _named(other).explorers)
        raise SettingsError(
            f"the learner {name} cannot use the explorer {given['explorer']}; it takes "
            f"{_listed(chosen.explorers) or 'none, since it samples whole outputs'}, "
            f"and {given['explorer']} works with {able}"
        )
    defaults = _defaults(spec)
    if unused := sorted(given.keys() - defaults.keys()):
        raise SettingsError(
            f"the learner {name} on the task {spec.task} has no setting {_listed(unused)}; "
            f"it has {_listed(sorted(defaults))}"
        )
    return replace(spec, settings=LearningSettings(**defaults | given))


def build_learner(spec: Spec, tensors: Mapping[str, NDArray[Any]] | None = None) -> Learner:
    """A learner with zero weights, or with those of an export or a whole policy."""
    spec = complete_spec(spec)
    learner = learner_class(spec)(spec, State(constants_in(tensors or {})))
    learner.state.apply(tensors or {})
    if len({*spec.tags}) < len(spec.tags):
        raise SettingsError("the parser's tagger has a tag twice")
    if spec.tags:
        own = tagger_tensors(learner.state.constants)
        learner.build_tagger = partial(build_learner, tagger_spec(spec), own)
    return learner


def build_checker(spec: Spec) -> Checking:
    return Checker(learner_class(spec), spec)


def with_settings(learner: Predicting, changes: LearningSettings) -> Learner:
    """A copy of a trained learner under other settings, or as another learner of its family."""
    changed = build_learner(spec_with_settings(learner.spec, changes), learner.state.export())
    changed.begin_stream()
    return changed


def spec_with_settings(old: Spec, changes: LearningSettings) -> Spec:
    given, family = _given(changes), learner_class(old).family
    for name in _STRUCTURAL_SETTINGS:
        if name in given and given[name] != getattr(old.settings, name):
            raise SettingsError(f"{name} is fixed when a model is trained; set it there")
    # What was a default follows the new settings: another explorer has another epsilon.
    defaults = _defaults(old)
    kept = {
        name: value
        for name, value in _given(old.settings).items()
        if value != defaults.get(name) or name in ("learner", *_STRUCTURAL_SETTINGS)
    }
    if given.get("learner", old.settings.learner) != old.settings.learner:
        if _named(given["learner"]).family != family:
            able = _listed(name for name in LEARNERS if _named(name).family == family)
            raise SettingsError(
                f"a model trained for {old.settings.learner} can go on with {able}; "
                f"for {given['learner']}, train one with --learner {given['learner']}"
            )
        shared = (*_STRUCTURAL_SETTINGS, "multiple_roots", "seed")
        kept = {name: value for name, value in kept.items() if name in shared}
    return complete_spec(replace(old, settings=LearningSettings(**kept | given)))


def _defaults(spec: Spec) -> dict[str, Any]:
    chosen = learner_class(spec)
    common: dict[str, Any] = {"learner": _learner_name(spec), "seed": 0}
    if chosen.explorers:
        common["explorer"] = chosen.explorers[0]
    return common | chosen.defaults(spec)


def _learner_name(spec: Spec) -> str:
    return spec.settings.learner or task_named(spec.task).default_learner


def _named(name: str) -> type[Learner]:
    return resolve_name(f"{__name__}.{LEARNERS[name]}")


def _given(settings: LearningSettings) -> dict[str, Any]:
    return {name: value for name, value in asdict(settings).items() if value is not None}


def _listed(names: Iterable[str]) -> str:
    return ", ".join(names)
