"""Finding in a Label Studio project's XML the control that a model can fill."""

import re
from collections.abc import Collection
from typing import Any, NamedTuple
from xml.etree import ElementTree
from xml.etree.ElementTree import Element

from streaming_bls.errors import EventError
from streaming_bls.tasks.base import Task

_CONTROLS = {"spans": ("Labels", "Label"), "classes": ("Choices", "Choice")}
_MOST_NAMED = 5


class TextControl(NamedTuple):
    """A `Labels` or `Choices` tag, and the field of a task's data that its `Text` shows."""

    kind: str  # What its results call themselves: `labels` or `choices`.
    name: str
    to_name: str
    field: str
    names: dict[str, str]  # What it calls each of the model's labels, which may have been renamed.

    def name_of(self, label: str | None) -> str | None:
        return self.names.get(label or "", label)

    def text_of(self, data: dict[str, Any]) -> str:
        value: Any = data.get(self.field)
        if value is None:
            value = data
            for key in self.field.split("."):
                value = value.get(key) if isinstance(value, dict) else None
        if isinstance(value, bool) or not isinstance(value, str | int | float):
            raise _misfit(f"the Text tag '{self.to_name}' shows ${self.field}, which is no text")
        return str(value)


def find_control(config: str, task: Task) -> TextControl:
    """The first control that fits. If none does, an `EventError` says why the first does not."""
    if (tags := _CONTROLS.get(task.annotation)) is None:
        raise _misfit(f"Label Studio is served for spans and classes, not for {task.spec.task}")
    try:
        root = ElementTree.fromstring(config)
    except ElementTree.ParseError as error:
        raise _misfit(f"the labelling config is not XML: {error}") from None
    faults = []
    for element in _named(root, tags[0]):
        try:
            return _control(root, element, tags, task)
        except EventError as error:
            faults.append(error)
    others = [f"{it.tag} '{it.get('name')}'" for it in root.iter() if it.get("toName")]
    lacking = f"this model needs a {tags[0]} tag, and the config has {_listed(others) or 'none'}"
    raise faults[0] if faults else _misfit(lacking)


def _control(root: Element, element: Element, tags: tuple[str, str], task: Task) -> TextControl:
    tag, name, to_name = tags[0], element.get("name", ""), element.get("toName", "")
    shown = next((each for each in root.iter() if each.get("name") == to_name), None)
    if shown is None or shown.tag.lower() != "text":
        what = f"the {shown.tag} tag '{to_name}'" if shown is not None else "nothing"
        raise _misfit(f"the {tag} tag '{name}' is for {what}, and must be for a Text tag")
    field = re.fullmatch(r"\$([\w.-]+)", shown.get("value", ""))
    if field is None or shown.get("valueType", "text") != "text":
        raise _misfit(f"the Text tag '{to_name}' must show one field of the task itself, as $text")
    if element.get("choice") == "multiple" or element.get("perRegion") == "true":
        raise _misfit(f"the {tag} tag '{name}' must take one choice, and not one for each region")
    return TextControl(tag.lower(), name, to_name, field[1], _names(element, tags, task))


def _names(element: Element, tags: tuple[str, str], task: Task) -> dict[str, str]:
    """A project that lacked one of the model's types would teach it that there are none."""
    given = [it.get("alias") or it.get("value", "") for it in _named(element, tags[1])]
    theirs, ours = {task.renaming.of(name): name for name in given}, task.names
    said = f"the {tags[0]} tag '{element.get('name')}'"
    if lacking := [name for name in ours if name not in theirs]:
        raise _misfit(f"{said} lacks the model's {_listed(lacking)}")
    if (unknown := sorted(theirs.keys() - ours)) and not task.spec.settings.new_labels:
        raise _misfit(f"{said} has {_listed(unknown)}, which the model lacks. See labels add")
    return {name: name if name in given else theirs[name] for name in ours}


def _named(parent: Element, tag: str) -> list[Element]:
    return [each for each in parent.iter() if each.tag.lower() == tag.lower()]


def _listed(names: Collection[str]) -> str:
    more = len(names) - _MOST_NAMED
    return ", ".join([*names][:_MOST_NAMED]) + (f" and {more} more" if more > 0 else "")


def _misfit(message: str) -> EventError:
    return EventError("invalid_request", message)
