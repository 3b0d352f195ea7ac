"""Give phrases a label for good in a running loop, whatever its users say."""

from pathlib import Path

import msgspec

from streaming_bls.cli.loop_connection import change, client_of, labels_of
from streaming_bls.cli.output import AsJson, print_json
from streaming_bls.errors import SettingsError
from streaming_bls.events.replies import RuleChanges
from streaming_bls.settings.reading import Encoding
from streaming_bls.settings.target import Target


def add(phrase: str, label: str, target: Target) -> None:
    """Always give PHRASE this LABEL. With the label O, it is never a span."""
    _change(target, RuleChanges(add={phrase: label}), f"{phrase!r} is now {label}")


def remove(phrase: str, target: Target) -> None:
    """Leave PHRASE to the model again."""
    if " ".join(phrase.split()) not in _rules(target):
        raise SettingsError(f"there is no rule for {phrase!r}; letter case counts")
    _change(target, RuleChanges(remove=[phrase]), f"Removed the rule for {phrase!r}")


def list_rules(target: Target, *, json: AsJson = False) -> None:
    """Print each phrase and its label, with a tab between."""
    rules = _rules(target)
    if json:
        print_json(rules)
    else:
        print(*(f"{phrase}\t{label}\n" for phrase, label in rules.items()), sep="", end="")


def import_rules(file: Path, target: Target, *, encoding: Encoding = None) -> None:
    """Add the rules of a CSV file, or of spaCy's EntityRuler patterns in JSON Lines."""
    from streaming_bls.corpora.rule_files import read_rules

    labels = labels_of(target)
    types = [label[2:] for label in labels if label[:2] == "B-"]
    rules = read_rules(file, {*labels, *types}, encoding)
    _change(target, RuleChanges(add=rules), f"Imported {len(rules):,} rules")


def _rules(target: Target) -> dict[str, str]:
    with client_of(target) as client:
        return msgspec.json.decode(client.call("GET", "/v1/admin/rules"), type=dict[str, str])


def _change(target: Target, changes: RuleChanges, done: str) -> None:
    change(target, "rules", msgspec.json.encode(changes), done)


command = {"add": add, "remove": remove, "list": list_rules, "import": import_rules}
