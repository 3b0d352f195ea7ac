"""Measure the manual's tables again: `python -m docs.write_figures [WORDS...]`.

A page holds a table between two comments, the first of which names the script that prints it. With
WORDS, only the scripts whose command has one of them are run. All of them take several hours.
"""

import os
import platform
import re
import shlex
import subprocess
import sys
from pathlib import Path

DOCS = Path(__file__).parent
BLOCK = re.compile(r"<!-- (python -m simulators [^\n]*?) -->\n.*?<!-- end -->", re.DOTALL)
_TABLE = re.compile(r"^(?:(.+)\n\n)?((?:\|.*\n)+)", re.MULTILINE)


def block(command: str, printed: str, where: str) -> str:
    """The tables that a script printed, each under its title if there are several."""
    tables = _TABLE.findall(printed)
    if not tables:
        raise SystemExit(f"`{command}` printed no table")
    shown = [f"{title}:\n\n{rows}" if len(tables) > 1 else rows for title, rows in tables]
    return "\n".join([f"<!-- {command} -->", "", *shown, f"`{command}`, {where}.", "<!-- end -->"])


def machine() -> str:
    info = Path("/proc/cpuinfo")
    name = re.search(r"model name\s*: (.*)", info.read_text()) if info.exists() else None
    return f"{os.cpu_count()} cores of {name[1] if name else platform.machine()}"


def measure(command: str) -> str:
    print(command, file=sys.stderr, flush=True)
    arguments = [sys.executable, *shlex.split(command)[1:]]
    done = subprocess.run(arguments, cwd=DOCS.parent, stdout=subprocess.PIPE, text=True)
    if done.returncode and "FAILED" not in done.stdout:  # A check that fails is a figure too.
        raise SystemExit(f"`{command}` ended with status {done.returncode}")
    return block(command, done.stdout, f"on {machine()}")


def replace(page: Path, command: str, new: str) -> None:
    text = page.read_text("utf-8")
    page.write_text(BLOCK.sub(lambda old: new if old[1] == command else old[0], text), "utf-8")


if __name__ == "__main__":
    for page in sorted(DOCS.rglob("*.md")):
        for command in BLOCK.findall(page.read_text("utf-8")):
            if any(word in command for word in sys.argv[1:] or [""]):
                replace(page, command, measure(command))
