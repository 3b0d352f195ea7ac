"""Give phrases and patterns a label for good in a running loop, whatever its users say."""

from pathlib import Path
from typing import Annotated

import msgspec

from streaming_bls.cli.loop_connection import change, client_of, labels_of
from streaming_bls.cli.output import AsJson, print_json
from streaming_bls.errors import SettingsError
from streaming_bls.events.replies import RuleChanges, RuleSpec
from streaming_bls.settings.fields import about
from streaming_bls.settings.reading import Encoding
from streaming_bls.settings.target import Target

AsPattern = Annotated[bool, about("Take it for a regular expression, in RE2's syntax.")]
IgnoreCase = Annotated[bool, about("Match in upper and lower case alike.")]


def add(
    phrase: str,
    label: str,
    target: Target,
    *,
    pattern: AsPattern = False,
    ignore_case: IgnoreCase = False,
) -> None:
    """Always give PHRASE this LABEL. With the label O, it is never a span."""
    _change(target, _adding({phrase: label}, pattern, ignore_case), f"{phrase!r} is now {label}")


def remove(phrase: str, target: Target) -> None:
    """Leave PHRASE, or the pattern that is written so, to the model again."""
    if _rules(target).keys().isdisjoint([phrase, " ".join(phrase.split())]):
        raise SettingsError(f"there is no rule for {phrase!r}; letter case counts")
    _change(target, RuleChanges(remove=[phrase]), f"Removed the rule for {phrase!r}")


def list_rules(target: Target, *, json: AsJson = False) -> None:
    """Print each phrase or pattern, its label and any options, with tabs between."""
    rules = _rules(target)
    if json:
        print_json({text: rule.label for text, rule in rules.items()})
        return
    for text, rule in rules.items():
        options = ["--pattern"] * rule.pattern + ["--ignore-case"] * rule.ignore_case
        print(text, rule.label, *options, sep="\t")


def import_rules(
    file: Path,
    target: Target,
    *,
    pattern: AsPattern = False,
    ignore_case: IgnoreCase = False,
    encoding: Encoding = None,
) -> None:
    """Add the rules of a CSV file, or of spaCy's EntityRuler patterns in JSON Lines."""
    from streaming_bls.corpora.rule_files import read_rules

    labels = labels_of(target)
    types = [label[2:] for label in labels if label[:2] == "B-"]
    rules = read_rules(file, {*labels, *types}, encoding)
    _change(target, _adding(rules, pattern, ignore_case), f"Imported {len(rules):,} rules")


def _adding(rules: dict[str, str], pattern: bool, ignore_case: bool) -> RuleChanges:
    if pattern:
        return RuleChanges(patterns=rules, ignore_case=ignore_case)
    return RuleChanges(add=rules, ignore_case=ignore_case)


def _rules(target: Target) -> dict[str, RuleSpec]:
    with client_of(target) as client:
        listed = client.call("GET", "/v1/admin/rules/details")
    return msgspec.json.decode(listed, type=dict[str, RuleSpec])


def _change(target: Target, changes: RuleChanges, done: str) -> None:
    change(target, "rules", msgspec.json.encode(changes), done)


command = {"add": add, "remove": remove, "list": list_rules, "import": import_rules}
