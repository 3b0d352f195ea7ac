"""Resolving a setting: from a flag, else a variable, else a file, else its default."""

import difflib
import re
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any, TypeVar

import msgspec
from msgspec import inspect

from streaming_bls.errors import FileError, SettingsError
from streaming_bls.settings.file import FileValue, read_settings_file

Settings = TypeVar("Settings", bound=msgspec.Struct)

VARIABLE_PREFIX = "STREAMING_BLS_"
# Marks the name of a file that is read. A settings file may name one that lies beside it.
INPUT_FILE = msgspec.Meta(extra={"input_file": True})
# Kubernetes sets STREAMING_BLS_PORT=tcp://10.0.0.1:8000 beside a Service named streaming-bls.
_SERVICE_LINK = re.compile(r"(tcp|udp|sctp)://")
# What "C:\temp\new" becomes between double quotes.
_ESCAPED = re.compile(r"[\x00-\x1f]")
_TRUTH = {"true": True, "yes": True, "on": True, "false": False, "no": False, "off": False}


@dataclass(frozen=True)
class Setting:
    """One named value, as a field of a Struct declares it."""

    name: str
    annotation: Any
    default: Any = msgspec.NODEFAULT

    @property
    def flag(self) -> str:
        return "--" + self.name.replace("_", "-")

    @property
    def variable(self) -> str:
        return VARIABLE_PREFIX + self.name.upper()

    @property
    def required(self) -> bool:
        return self.default is msgspec.NODEFAULT

    @property
    def description(self) -> str:
        schemas = [notes.extra_json_schema or {} for notes in self._parts(inspect.Metadata)]
        return next((each["description"] for each in schemas if "description" in each), "")

    @property
    def choices(self) -> list[str]:
        return [str(value) for part in self._parts(inspect.LiteralType) for value in part.values]

    @property
    def is_list(self) -> bool:
        return bool(self._parts(inspect.CollectionType))

    @property
    def is_switch(self) -> bool:
        return bool(self._parts(inspect.BoolType))

    @property
    def is_number(self) -> bool:
        return bool(self._parts(inspect.IntType) or self._parts(inspect.FloatType))

    @property
    def is_input_file(self) -> bool:
        return any("input_file" in (notes.extra or {}) for notes in self._parts(inspect.Metadata))

    @property
    def is_file(self) -> bool:
        return self.is_input_file or any(
            part.cls is Path for part in self._parts(inspect.CustomType)
        )

    def convert(self, value: Any) -> Any:
        """The value of the declared type, or a ValueError that says what was expected."""
        if self.is_list:
            value = [part for item in _as_list(value) for part in self._split(item)]
        elif self.is_switch and isinstance(value, str):
            value = _TRUTH.get(value.lower(), value)
        elif self.choices and isinstance(value, str):
            spellings = {choice.lower(): choice for choice in self.choices}
            value = spellings.get(value.strip().lower(), value)
        elif self.is_number and isinstance(value, str):
            value = _as_number(value)
        try:
            return msgspec.convert(value, self.annotation, strict=False, dec_hook=_as_path)
        except ValueError as error:
            if self.choices:
                raise ValueError(f"must be one of {', '.join(self.choices)}") from error
            cause = re.sub(r"`| \| null|, got `str`| - at .*", "", str(error))
            raise ValueError(f"is not valid: {cause[:1].lower()}{cause[1:]}") from error

    def _split(self, item: Any) -> list[Any]:
        # A comma in a file's name joins a source to its references.
        if not isinstance(item, str) or self.is_input_file:
            return [item]
        return [part.strip() for part in item.split(",") if part.strip()]

    def _parts(self, kind: type) -> list[Any]:
        parts, unread = [], [inspect.type_info(self.annotation)]
        while unread:
            parts.append(part := unread.pop())
            unread += getattr(part, "types", ())
            unread += [getattr(part, name) for name in ("type", "item_type") if hasattr(part, name)]
        return [part for part in parts if isinstance(part, kind)]


def settings_of(struct: type[msgspec.Struct]) -> list[Setting]:
    return [
        Setting(
            field.name,
            field.type,
            field.default
            if field.default_factory is msgspec.NODEFAULT
            else field.default_factory(),
        )
        for field in msgspec.structs.fields(struct)
    ]


def resolve(
    settings: Sequence[Setting],
    flags: Mapping[str, Any],
    variables: Mapping[str, str],
    files: Iterable[Path] = (),
) -> dict[str, Any]:
    """The checked value of each setting that some source gives. A later file overrides."""
    known = {setting.name: setting for setting in settings}
    values = {
        name: _from_file(name, entry, known)
        for path in files
        for name, entry in read_settings_file(path).items()
    }
    for name, setting in known.items():
        variable = variables.get(setting.variable, "").strip()
        if name in flags:
            values[name] = checked(setting, flags[name], setting.flag)
        elif variable and not (name.endswith("port") and _SERVICE_LINK.match(variable)):
            values[name] = checked(setting, variable, setting.variable)
        elif setting.required and name not in values:
            choices = f" ({', '.join(setting.choices)})" if setting.choices else ""
            raise SettingsError(f"{setting.flag} is required{choices}")
    return values


def build(struct: type[Settings], values: Mapping[str, Any]) -> Settings:
    """A Struct of those `values` that are its fields."""
    try:
        return struct(**{name: values[name] for name in struct.__struct_fields__ if name in values})
    except ValueError as error:
        raise SettingsError(str(error)) from error


def checked(setting: Setting, value: Any, source: str) -> Any:
    """Convert a value. The error names its source, but not the value, which may be a secret."""
    try:
        return setting.convert(value)
    except ValueError as error:
        raise SettingsError(f"{source} {error}") from error


def _from_file(name: str, entry: FileValue, known: Mapping[str, Setting]) -> Any:
    value, path, line = entry
    if name not in known:
        close = difflib.get_close_matches(name, known, 1)
        hint = f"did you mean `{close[0]}`?" if close else "--help lists this command's settings"
        if isinstance(value, dict):
            hint = "settings stand at the top of the file, in no [table]"
        raise FileError(path, f"unknown setting `{name}`; {hint}", line)
    setting = known[name]
    if setting.is_file and any(_ESCAPED.search(str(item)) for item in _as_list(value)):
        raise FileError(path, "put a path with backslashes in 'single quotes'", line)
    if setting.is_input_file:
        found = [_beside(path, item) for item in _as_list(value)]
        value = found if isinstance(value, list) else found[0]
    try:
        return setting.convert(value)
    except ValueError as error:
        raise FileError(path, f"`{name}` {error}", line) from error


def _beside(settings_file: Path, name: Any) -> Any:
    if isinstance(name, str):
        for parts in ([name], name.split(",")):
            paths = [settings_file.parent / part for part in parts]
            with suppress(OSError):
                if all(path.is_file() for path in paths):
                    return ",".join(map(str, paths))
    return name


def _as_list(value: Any) -> list[Any]:
    return list(value) if isinstance(value, list | tuple) else [value]


def _as_number(text: str) -> Any:
    """Python's spellings, such as `.5` and `1_000`, which msgspec does not read."""
    for kind in (int, float):
        try:
            return kind(text)
        except ValueError:
            continue
    return text


def _as_path(kind: type, value: Any) -> Path:
    if not isinstance(value, str):
        raise TypeError("Expected a path")
    try:
        return Path(value).expanduser()
    except RuntimeError:
        return Path(value)
