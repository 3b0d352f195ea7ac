"""The errors that a user can cause. Each message names the cause and needs no traceback."""

from pathlib import Path


class StreamingBlsError(Exception):
    """The base of every error that is the caller's to mend."""


class SettingsError(StreamingBlsError):
    """A setting, or a combination of them, cannot work."""


class FileError(StreamingBlsError):
    """A file cannot be read or written."""

    def __init__(self, path: str | Path, cause: str, line: int | None = None) -> None:
        super().__init__(path, cause, line)
        self.path, self.cause, self.line = path, cause, line

    def __str__(self) -> str:
        place = self.path if self.line is None else f"{self.path}:{self.line}"
        return f"{place}: {self.cause}"


class NewerFormatError(FileError):
    """A later release wrote the file. It is not damaged, so nothing may take its place."""


class EncoderFileError(FileError):
    """A snapshot's encoder is missing or damaged. The snapshot itself is whole."""


class EventError(StreamingBlsError):
    """A request or a feedback event is refused. `code` is stable; the message is for people."""

    def __init__(self, code: str, message: str) -> None:
        super().__init__(code, message)
        self.code, self.message = code, message

    def __str__(self) -> str:
        return self.message
