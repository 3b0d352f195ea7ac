"""Printing for the commands: results go to stdout, and all else to stderr."""

import os
import sys
from collections.abc import Mapping
from datetime import datetime
from pathlib import Path
from typing import Annotated, Any

import msgspec

from streaming_bls.errors import FileError
from streaming_bls.settings.fields import about

AsJson = Annotated[bool, about("Print JSON.")]
METRIC_NAMES = {"accuracy": "accuracy", "f1": "F1", "uas": "UAS", "las": "LAS", "bleu": "BLEU"}


def note(message: str) -> None:
    print(message, file=sys.stderr, flush=True)


def print_json(value: Any) -> None:
    print(msgspec.json.encode(value).decode())


def print_rows(rows: Mapping[str, str]) -> None:
    print(as_rows(rows))


def as_rows(rows: Mapping[str, str]) -> str:
    width = max(map(len, rows))
    return "\n".join(f"{name:<{width}}  {value}" for name, value in rows.items())


def local_time(time_s: float) -> str:
    return datetime.fromtimestamp(time_s).astimezone().isoformat(" ", "seconds")


def check_writable(path: Path) -> None:
    """Refuse a file that cannot be written before the work that it is to hold, not after."""
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        if path.is_dir():
            raise FileError(path, "cannot write: it is a directory")
        if not os.access(path if path.exists() else path.parent, os.W_OK):
            raise FileError(path, "cannot write: permission denied")
    except OSError as error:
        raise FileError(path, f"cannot write: {error.strerror}") from error
