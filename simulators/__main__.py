"""`python -m simulators` lists the scripts, and `python -m simulators NAME` runs one."""

import ast
import runpy
import sys
from itertools import groupby
from pathlib import Path

_ROOT = Path(__file__).parent
_GROUPS = ("papers", "studies", "benchmarks")


def scripts() -> dict[str, Path]:
    found = [path for group in _GROUPS for path in sorted(_ROOT.glob(f"{group}/[!_]*.py"))]
    return {path.stem: path for path in found} | {"chaos": _ROOT / "chaos" / "__main__.py"}


def listing() -> str:
    width = max(map(len, scripts()))
    lines = ["Usage: python -m simulators NAME [ARGUMENTS]"]
    for group, members in groupby(scripts().items(), lambda script: script[1].parent.name):
        lines += ["", f"{group}/"]
        lines += [f"  {name:{width}}  {_summary(path)}" for name, path in members]
    return "\n".join(lines)


def _summary(script: Path) -> str:
    """Read without importing, since some scripts need extras that may not be installed."""
    docstring = ast.get_docstring(ast.parse(script.read_bytes())) or ""
    return docstring.partition("\n")[0]


def main() -> None:
    if sys.argv[1:] in ([], ["-h"], ["--help"]):
        print(listing())
        return
    name = sys.argv.pop(1)
    script = scripts().get(name)
    if script is None:
        sys.exit(f"There is no script named {name!r}.\n\n{listing()}")
    module = f"simulators.{script.parent.name}.{script.stem}"
    runpy.run_module(module, run_name="__main__", alter_sys=True)


if __name__ == "__main__":
    main()
