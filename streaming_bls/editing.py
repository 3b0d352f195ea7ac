"""Giving a trained model more labels, or other rules. Each call returns a new learner."""

import re
from collections.abc import Iterable
from typing import TypeVar

import numpy as np
from msgspec.structs import replace
from numpy.typing import NDArray

from streaming_bls.errors import SettingsError
from streaming_bls.events.replies import RuleEdits, RuleSpec
from streaming_bls.features.phrases import MAX_PHRASE_TOKENS
from streaming_bls.learners import build_learner, learner_class
from streaming_bls.learners.base import Learner
from streaming_bls.limits import MAX_LABEL_LENGTH, MAX_PATTERNS, MAX_RULES, MAX_WIDENED_BYTES
from streaming_bls.overrides.matching import Rule, compile_pattern
from streaming_bls.overrides.rules import RULES, Rules, encode_rules, read_rules
from streaming_bls.protocols import Predicting
from streaming_bls.spec import Spec
from streaming_bls.tasks import build_task, task_named, tasks_that
from streaming_bls.text.tokeniser import Tokeniser
from streaming_bls.weights.state import State, constant_tensors

_MAX_PHRASE_LENGTH = 1_024
_LIKE_A_PATTERN = re.compile(
    r"\\[dwsb](?![a-z])|\\p\{|\[\^?[^][]*(a-z|A-Z|0-9)[^][]*\]|[]).]\{\d+(,\d*)?\}|\.\*|\(\?[:iP]"
)

Edited = TypeVar("Edited", bound=Predicting)  # It comes back itself if nothing changes.


def with_labels(learner: Edited, names: Iterable[str]) -> Edited | Learner:
    """Add tags, types of span or relations, and keep them through rollbacks."""
    spec = spec_with_labels(learner.spec, names)
    if spec == learner.spec:
        return learner
    wider = build_learner(spec, learner.export_for(spec))
    for policy in wider.policies if spec.labels != learner.spec.labels else ():
        policy.begin_labels(len(learner.spec.labels))
    return wider


def spec_with_labels(spec: Spec, names: Iterable[str]) -> Spec:
    _check_names(spec, wanted := {*names})
    new = [label for label in build_task(spec).label_set(wanted) if label not in spec.labels]
    kept = tuple(sorted({*spec.kept_labels, *wanted}))
    return replace(spec, labels=(*spec.labels, *new), kept_labels=kept)


def with_names(learner: Edited, renamed: Iterable[tuple[str, str]]) -> Edited | Learner:
    """Give labels new names. No weight changes, so the answers are the same."""
    spec = spec_with_names(learner.spec, renamed)
    return learner if spec == learner.spec else build_learner(spec, learner.state.export())


def spec_with_names(spec: Spec, renamed: Iterable[tuple[str, str]]) -> Spec:
    if not (names := dict(renamed)):
        return spec
    earlier = {old: names.get(new, new) for old, new in spec.renamed if old not in names.values()}
    names, task = earlier | names, build_task(spec)
    labels, of_classifier = spec.labels, spec.classifier_labels
    for old, new in names.items():
        changes = task.relabelling(old, new)
        if {*labels}.isdisjoint(changes.values()):
            labels = tuple(changes.get(each, each) for each in labels)
            of_classifier = tuple(changes.get(each, each) for each in of_classifier)
    return replace(
        spec,
        labels=labels,
        classifier_labels=of_classifier,
        kept_labels=tuple(sorted({names.get(each, each) for each in spec.kept_labels})),
        keep_types=spec.keep_types and tuple(dict.fromkeys([*spec.keep_types, *names.values()])),
        renamed=tuple(sorted(names.items())),
    )


def check_rename(learner: Predicting, old: str, new: str) -> None:
    task, names = learner.task, dict(learner.spec.renamed)
    # A rename can be taken back, since the two names have meant one thing.
    _check_names(learner.spec, [] if names.get(new) == old else [new])
    if old not in map(task.name_of, task.labels):
        raise SettingsError(f"the model has no label {old!r}; `labels list` shows those it has")
    if old == new or task.name_of(new) != new:
        raise SettingsError(f"{new!r} is no other name for {old!r}")
    if len(task.label_set({old})) != len(task.label_set({new})):
        raise SettingsError("O is what lies between spans, and takes no part in a rename")


def check_edit(learner: Predicting, labels: Iterable[str], rules: RuleEdits) -> list[str]:
    """Refuse an edit that cannot be made. Gives the labels that it brings or relies on."""
    if wanted := [*labels]:
        _check_room(learner, spec_with_labels(learner.spec, wanted))
    added = {text: _spec_of(rule) for text, rule in rules.items() if rule is not None}
    for text, rule in added.items():
        if not rule.pattern and (sign := _LIKE_A_PATTERN.search(text)):
            raise SettingsError(
                f"{text[:80]!r} looks like a regular expression ({sign[0]}), and as a phrase it "
                "would match only those very characters; add it with --pattern, or as `patterns`"
            )
    if rules:
        _changed_rules(learner, rules)
        _check_names(learner.spec, [rule.label for rule in added.values()])
    return sorted({*wanted, *(rule.label for rule in added.values())})


def with_rules(learner: Edited, changes: RuleEdits) -> Edited | Learner:
    return _holding(learner, encode_rules(_changed_rules(learner, changes))) if changes else learner


def with_edits_of(
    source: Predicting, learner: Edited, *, keeps_rules: bool = False
) -> Edited | Learner:
    """`learner` with the names, labels and rules that an operator gave `source`.

    They replace its own rules, unless it `keeps_rules`.
    """
    kept = source.spec.kept_labels
    named = with_names(learner, source.spec.renamed)
    edited = with_labels(named, kept) if kept else named
    if not edited.searches or (stored := source.state.constants.get(RULES)) is None:
        return edited
    if keeps_rules:  # It is another model, and may split phrases in another way.
        return with_rules(edited, {**listed_rules(source)})
    return _holding(edited, stored)


def listed_rules(learner: Predicting) -> dict[str, RuleSpec]:
    """Each phrase and pattern, with its tag or its type of span."""
    name_of, renaming = learner.task.name_of, learner.task.renaming
    return {
        text: RuleSpec(name_of(renaming.of(rule.label)), rule.is_pattern, rule.ignores_case)
        for text, rule in read_rules(learner.state).items()
    }


def _check_names(spec: Spec, names: Iterable[str]) -> None:
    if "labels" not in task_named(spec.task).training_settings:
        raise SettingsError(f"a model for the task {spec.task} has no labels")
    renamed = dict(spec.renamed)
    for name in names:
        if not 0 < len(name) <= MAX_LABEL_LENGTH or name != name.strip() or not name.isprintable():
            raise SettingsError(
                f"a label has 1 to {MAX_LABEL_LENGTH} printable characters, with no space at "
                f"either end; {name[:MAX_LABEL_LENGTH]!r} has not"
            )
        if new := renamed.get(task_named(spec.task).name_of(name)):
            raise SettingsError(
                f"{name!r} was renamed, and stored examples and feedback that use it now mean "
                f"{new!r}; use that, or choose another name"
            )


def _check_room(learner: Predicting, wider: Spec) -> None:
    """A blank learner costs no memory, and refuses what else cannot be."""
    now = learner.state.table_bytes
    then = learner_class(wider)(wider, State(learner.state.constants)).state.table_bytes
    if then > max(now, MAX_WIDENED_BYTES):
        added = len(wider.labels) - len(learner.spec.labels)
        fitting = max(0, MAX_WIDENED_BYTES - now) * added // (then - now)
        raise SettingsError(
            f"with {added:,} more labels the model's tables would take {then / 2**30:.1f} GiB, and "
            f"the limit is {MAX_WIDENED_BYTES / 2**30:g} GiB. About {fitting:,} fit, and a type of "
            "span takes two; for more, train a model that has them all (`train --labels`)"
        )


def _changed_rules(learner: Predicting, changes: RuleEdits) -> Rules:
    if not (learner.searches and learner.task.labels_words):
        able = tasks_that(lambda task: task.labels_words)
        raise SettingsError(f"rules need a search learner such as marginal, and are for {able}")
    rules = read_rules(learner.state)
    tokeniser = Tokeniser(learner.spec.tokeniser_version, learner.state.constants)
    for given, change in changes.items():
        phrase = " ".join(given.split())
        if change is None:
            rules.pop(given if given in rules else phrase, None)
            continue
        rule = _spec_of(change)
        label = _first_label(learner.spec, rule.label)
        if rule.pattern:
            compile_pattern(given, rule.ignore_case)
            rules[given] = Rule(label, [], rule.ignore_case)
        else:
            rules[phrase] = Rule(label, _tokens(tokeniser, phrase), rule.ignore_case)
    if (patterns := sum(rule.is_pattern for rule in rules.values())) > MAX_PATTERNS:
        raise SettingsError(f"that would make {patterns:,} patterns; the limit is {MAX_PATTERNS}")
    if len(rules) > MAX_RULES:
        raise SettingsError(f"that would make {len(rules):,} rules; the limit is {MAX_RULES:,}")
    return rules


def _spec_of(change: RuleSpec | str) -> RuleSpec:
    return RuleSpec(change) if isinstance(change, str) else change


def _holding(learner: Edited, rules: NDArray[np.uint8]) -> Edited | Learner:
    if np.array_equal(rules, learner.state.constants.get(RULES, ())):
        return learner
    return build_learner(learner.spec, learner.state.export() | constant_tensors({RULES: rules}))


def _first_label(spec: Spec, label: str) -> str:
    first = task_named(spec.task).first_label(label)
    if first not in spec.labels:
        _check_names(spec, [label])  # `labels add` is no cure for an old name.
        raise SettingsError(
            f"the model has no label {label!r}; `streaming-bls labels add` gives it one"
        )
    return first


def _tokens(tokeniser: Tokeniser, phrase: str) -> list[str]:
    tokens = tokeniser.split(phrase).tokens if len(phrase) <= _MAX_PHRASE_LENGTH else []
    if not 0 < max(len(tokens), len(phrase.split())) <= MAX_PHRASE_TOKENS or not tokens:
        raise SettingsError(
            f"a phrase has 1 to {MAX_PHRASE_TOKENS} tokens and at most {_MAX_PHRASE_LENGTH:,} "
            f"characters; {phrase[:80]!r} has not"
        )
    return tokens
