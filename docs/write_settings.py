"""Rewrite the tables of settings.md from the commands: `python -m docs.write_settings`."""

from collections.abc import Iterable, Iterator
from pathlib import Path

import click

from streaming_bls.cli import app
from streaming_bls.cli.options import SettingsCommand
from streaming_bls.settings.learning import LearningSettings
from streaming_bls.settings.sources import Setting

PAGE = Path(__file__).parent / "reference" / "settings.md"
MARKER = "<!-- `python -m docs.write_settings` writes the rest of this page. -->\n"
LEARNING = LearningSettings.__struct_fields__


def page() -> str:
    """The page as it should be: a loop's settings in full, and an index of all the others."""
    described: dict[str, str] = {}
    takers: dict[str, dict[str, Setting]] = {}
    for name, command in _commands(app):
        for setting in command.settings:
            takers.setdefault(setting.flag, {})[name] = setting
            if name == "serve" and setting.name not in LEARNING:
                described[setting.flag] = _row(setting)
    index: dict[str, list[str]] = {}
    for flag, settings in takers.items():
        if flag not in described:
            choices = sorted({choice for each in settings.values() for choice in each.choices})
            entry = f"`{flag}` ({_quoted(choices)})" if choices else f"`{flag}`"
            index.setdefault(_quoted(settings), []).append(entry)
    return "".join(
        [
            PAGE.read_text("utf-8").partition(MARKER)[0],
            MARKER,
            "\n## `serve`\n\n| Setting | Default | Meaning |\n|---|---|---|\n",
            *described.values(),
            "\n## The other settings\n\n",
            "`streaming-bls COMMAND --help` describes these, and any above that it takes too.\n\n",
            "| Commands | Settings, with their choices |\n|---|---|\n",
            *(f"| {names} | {', '.join(entries)} |\n" for names, entries in sorted(index.items())),
        ]
    )


def _quoted(names: Iterable[str]) -> str:
    return ", ".join(f"`{name}`" for name in names)


def _commands(group: click.Group) -> Iterator[tuple[str, SettingsCommand]]:
    context = click.Context(group)
    for name in group.list_commands(context):
        command = group.get_command(context, name)
        if isinstance(command, click.Group):
            yield from ((name, each) for _, each in _commands(command))
        elif isinstance(command, SettingsCommand):
            yield name, command


def _row(setting: Setting) -> str:
    default = setting.default
    if setting.required:
        default = "required"
    elif default is None or default == ():
        default = ""
    elif isinstance(default, bool):
        default = str(default).lower()
    elif isinstance(default, float):
        default = f"{default:g}"
    meaning = setting.description
    if setting.choices:
        meaning += f" One of {_quoted(setting.choices)}."
    return f"| `{setting.flag}` | {default} | {meaning.replace('|', '&#124;')} |\n"


if __name__ == "__main__":
    PAGE.write_text(page(), "utf-8")
