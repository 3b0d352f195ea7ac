import re
import subprocess
import sys
from pathlib import Path

from simulators.__main__ import scripts

ROOT = Path(__file__).parents[2]


def simulators(*arguments):
    command = [sys.executable, "-m", "simulators", *arguments]
    return subprocess.run(command, cwd=ROOT, capture_output=True, text=True)


def test_every_script_is_listed_with_what_it_measures():
    listed = simulators().stdout
    for name in scripts():
        assert re.search(rf"^  {name} +\S", listed, re.MULTILINE), name


def test_no_script_hides_another_of_its_name():
    found = [path for path in ROOT.glob("simulators/*/[!_]*.py") if path.stem in scripts()]
    assert {path for path in found if path.parent.name not in ("chaos", "support")} <= set(
        scripts().values()
    )


def test_a_script_gets_its_arguments():
    assert "--minutes" in simulators("soak", "--help").stdout


def test_an_unknown_name_is_refused_with_the_list():
    refused = simulators("soup")
    assert refused.returncode == 1
    assert "no script named 'soup'" in refused.stderr
    assert "soak" in refused.stderr


def test_the_docs_run_only_scripts_that_exist():
    pages = [ROOT / "README.md", *ROOT.glob("docs/**/*.md")]
    text = "".join(page.read_text() for page in pages)
    named = set(re.findall(r"python -m simulators[ .]([a-z_]+)", text))
    assert named
    assert named <= set(scripts())
