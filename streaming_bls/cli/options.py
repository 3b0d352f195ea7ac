"""Turning a function's signature into a command.

A parameter whose type is a settings Struct brings one option for each field, and a keyword-only
parameter is one option. Any other parameter is a positional argument.
"""

import inspect
import os
from collections.abc import Callable, Mapping, Sequence
from itertools import chain
from pathlib import Path
from typing import Annotated, get_type_hints

import click
import msgspec
from click.core import ParameterSource

from streaming_bls.settings.sources import (
    VARIABLE_PREFIX,
    Setting,
    build,
    checked,
    resolve,
    settings_of,
)
from streaming_bls.settings.topics import TOPICS, USUAL

# The type of a positional argument that is read like --config.
SettingsFile = Annotated[str | None, "settings file"]
_FEW = 12  # Options that can be read at a glance.


class SettingsCommand(click.Command):
    """Calls a function with its arguments and settings, each from wherever it was given."""

    def __init__(self, name: str, function: Callable[..., None]) -> None:
        self.function = function
        self.arguments: list[Setting] = []
        self.structs: dict[str, type[msgspec.Struct]] = {}
        self.keywords: list[Setting] = []
        annotations = get_type_hints(function, include_extras=True)
        for key, parameter in inspect.signature(function).parameters.items():
            given = parameter.default is not parameter.empty
            setting = Setting(
                key, annotations[key], parameter.default if given else msgspec.NODEFAULT
            )
            if isinstance(annotations[key], msgspec.StructMeta):
                self.structs[key] = annotations[key]
            elif parameter.kind is parameter.KEYWORD_ONLY:
                self.keywords.append(setting)
            else:
                self.arguments.append(setting)
        fields = [each for struct in self.structs.values() for each in settings_of(struct)]
        self.settings = list({each.name: each for each in fields + self.keywords}.values())
        config = click.Option(
            ["--config"],
            metavar="FILE",
            envvar=f"{VARIABLE_PREFIX}CONFIG",
            help="A TOML file of these settings. Flags and STREAMING_BLS_* variables override it.",
        )
        parameters = [*map(_argument, self.arguments), *map(_option, self.settings), config]
        super().__init__(name, params=parameters, help=inspect.getdoc(function))

    def format_options(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        """List the usual options first, and each other under its topic or its Struct's name."""
        options = [each for each in self.get_params(ctx) if isinstance(each, click.Option)]
        records = {each.name: each.get_help_record(ctx) for each in options}
        sections: dict[str, Sequence[str]] = {"usual options": USUAL}
        if len(records) <= _FEW:
            sections = {"options": [each.name for each in self.keywords]}
        for key, struct in self.structs.items():
            fields = struct.__struct_fields__
            own = {
                title: [it for it in fields if it.startswith(names)]
                for title, names in TOPICS.items()
            }
            sections[key] = [it for it in fields if it not in chain(*own.values())]
            for title, some in own.items():
                sections[title] = [*sections.pop(title, ()), *some]
        for title, names in (*sections.items(), ("other options", tuple(records))):
            if rows := [record for name in names if (record := records.pop(name, None))]:
                with formatter.section(title[0].upper() + title[1:].replace("_", " ")):
                    formatter.write_dl(rows)

    def invoke(self, ctx: click.Context) -> None:
        typed = {
            name: value
            for name, value in ctx.params.items()
            if ctx.get_parameter_source(name) is ParameterSource.COMMANDLINE
        }
        given = {
            each.name: checked(each, typed[each.name], each.name.upper())
            for each in self.arguments
            if each.name in typed
        }
        files = [given.get(each.name) for each in self.arguments if each.annotation == SettingsFile]
        paths = [Path(file) for file in (*files, ctx.params["config"]) if file]
        values = resolve(self.settings, typed, os.environ, paths)
        given |= {name: build(struct, values) for name, struct in self.structs.items()}
        given |= {each.name: values[each.name] for each in self.keywords if each.name in values}
        self.function(**given)


class Subcommands(click.Group):
    """Several commands under one name. The first runs if none is named."""

    def __init__(self, name: str, functions: Mapping[str, Callable[..., None]], about: str) -> None:
        super().__init__(name, [SettingsCommand(*each) for each in functions.items()], help=about)

    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        if not args or (args[0].startswith("-") and args[0] not in ctx.help_option_names):
            args = [next(iter(self.commands)), *args]
        return super().parse_args(ctx, args)


def _argument(setting: Setting) -> click.Argument:
    count = -1 if setting.is_list else 1
    return click.Argument([setting.name], required=setting.required, nargs=count)


def _option(setting: Setting) -> click.Option:
    notes = [setting.description]
    if setting.choices:
        notes.append(f"One of: {', '.join(setting.choices)}.")
    if setting.required:
        notes.append("[required]")
    elif setting.default:
        notes.append(f"[default: {setting.default}]")
    text = " ".join(notes)
    if setting.is_switch:
        return click.Option([f"{setting.flag}/--no-{setting.flag[2:]}"], default=None, help=text)
    metavar = "N" if setting.is_number else "FILE" if setting.is_file else "TEXT"
    return click.Option([setting.flag], multiple=setting.is_list, metavar=metavar, help=text)
