"""The examples in the learners' docstrings, and the links between the pages of the manual."""

import doctest
import re
from importlib import import_module
from pathlib import Path

import pytest

from docs import write_figures
from simulators.__main__ import scripts
from simulators.support.benchmarking import print_table
from streaming_bls.learners import LEARNERS

ROOT = Path(__file__).parents[1]
PAGES = sorted([*ROOT.glob("*.md"), *ROOT.glob("[es]*/README.md"), *ROOT.glob("docs/**/*.md")])


@pytest.mark.parametrize("name", LEARNERS)
def test_each_learner_has_an_example_that_runs(name):
    module, _ = LEARNERS[name].split(":")
    failed, attempted = doctest.testmod(import_module(f"streaming_bls.learners.{module}"))
    assert attempted and not failed


def anchors(page):
    headings = re.findall(r"^#+ (.*)", page.read_text(), re.M)
    return {re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings}


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_every_link_leads_to_a_file_and_a_heading(page):
    for file, anchor in re.findall(r"]\((?!https?:)([^)#\s]*)#?([^)\s]*)\)", page.read_text()):
        target = page.parent / file if file else page
        assert target.exists()
        assert not anchor or anchor in anchors(target)


def test_every_measured_table_names_a_script_and_no_command_stands_twice():
    commands = [it for page in PAGES for it in write_figures.BLOCK.findall(page.read_text())]
    assert len(commands) == len(set(commands)) > 0
    assert {command.split()[3] for command in commands} <= set(scripts())


def test_a_script_s_tables_replace_its_own_block_and_no_other(tmp_path, capsys):
    page, (one, other) = tmp_path / "page.md", (f"python -m simulators {it}" for it in "ab")
    page.write_text(
        f"<!-- {one} -->\nold\n<!-- end -->\nprose\n<!-- {other} -->\nkept\n<!-- end -->"
    )
    print_table("Scores", [{"F1": 51}])
    write_figures.replace(page, one, write_figures.block(one, capsys.readouterr().out, "here"))
    assert "old" not in (text := page.read_text())
    assert f"| 51 |\n\n`{one}`, here.\n<!-- end -->\nprose\n<!-- {other} -->\nkept" in text
