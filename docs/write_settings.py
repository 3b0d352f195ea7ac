"""Rewrite the tables of settings.md from the commands: `python -m docs.write_settings`."""

from collections.abc import Iterator
from pathlib import Path

import click

from streaming_bls.cli import app
from streaming_bls.cli.options import SettingsCommand
from streaming_bls.settings.sources import Setting
from streaming_bls.settings.topics import USUAL

PAGE = Path(__file__).parent / "reference" / "settings.md"
MARKER = "<!-- `python -m docs.write_settings` writes the rest of this page. -->\n"


def page() -> str:
    """The page as it should be. Settings that the same commands take share a table."""
    rows: dict[str, list[str]] = {}
    for name, command in _commands(app):
        for setting in command.settings:
            takers = rows.setdefault(_row(setting), [])
            takers += [] if name in takers else [name]
    usual = [f"| `--{name.replace('_', '-')}` |" for name in USUAL]
    needed = [
        f"{row.rstrip()} {', '.join(f'`{name}`' for name in rows.pop(row))} |\n"
        for flag in usual
        for row in [*rows]
        if row.startswith(flag)
    ]
    tables: dict[str, list[str]] = {}
    for row, takers in rows.items():
        tables.setdefault(", ".join(f"`{name}`" for name in takers), []).append(row)
    header = "| Setting | Default | Meaning |\n|---|---|---|\n"
    sections = [
        f"\n## {title}\n\n{header}{''.join(each)}" for title, each in sorted(tables.items())
    ]
    first = "\n## The usual ones\n\n| Setting | Default | Meaning | Commands |\n|---|---|---|---|\n"
    return PAGE.read_text("utf-8").partition(MARKER)[0] + "".join(
        [MARKER, first, *needed, *sections]
    )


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
        meaning += f" One of {', '.join(f'`{choice}`' for choice in setting.choices)}."
    return f"| `{setting.flag}` | {default} | {meaning.replace('|', '&#124;')} |\n"


if __name__ == "__main__":
    PAGE.write_text(page(), "utf-8")
