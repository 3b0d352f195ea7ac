"""The command line. A file here that defines `command` is the command of that name.

`command` is a function (see `options`), or a dict of them for a command with subcommands. Every
file is imported for `--help`, so each imports the heavy modules inside its functions.
"""

import io
import os
import pkgutil
import sys
from collections.abc import Sequence
from importlib import import_module

import click

from streaming_bls.cli.options import SettingsCommand, Subcommands
from streaming_bls.errors import StreamingBlsError

_MISTAKE = 2
# As a shell reports the signals SIGINT and SIGPIPE.
_INTERRUPTED = 130
_BROKEN_PIPE = 141


class _Commands(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return [name for name in _module_names() if self.get_command(ctx, name)]

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name not in _module_names():
            return None
        module = import_module(f"{__name__}.{cmd_name}")
        found = getattr(module, "command", None)
        if isinstance(found, dict):
            return Subcommands(cmd_name, found, module.__doc__ or "")
        return found and SettingsCommand(cmd_name, found)


@click.group(
    cls=_Commands,
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100},
)
@click.version_option(package_name="streaming-bls")
def app() -> None:
    """Serve a tagger, entity recogniser, parser, classifier or translator, and improve it live from
    its users' feedback.

    Begin with `train`, `serve` and `status`, or watch `demo`.
    """


def main(arguments: Sequence[str] | None = None) -> int:
    """Run a command and give its exit status."""
    # Nothing here multiplies matrices, and idle BLAS threads spin on the cores that we need.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(encoding="utf-8", errors="backslashreplace")
    try:
        status = app.main(arguments, "streaming-bls", standalone_mode=False)
        sys.stdout.flush()
    except click.ClickException as error:
        error.show()
        return error.exit_code
    except StreamingBlsError as error:
        click.echo(f"Error: {error}", err=True)
        return _MISTAKE
    except click.Abort:
        return _INTERRUPTED
    except BrokenPipeError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return _BROKEN_PIPE
    return status or 0


def _module_names() -> list[str]:
    return [module.name for module in pkgutil.iter_modules(__path__)]
