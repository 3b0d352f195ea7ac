"""The examples in the learners' docstrings, and the links between the pages of the manual."""

import doctest
import re
from importlib import import_module
from pathlib import Path

import pytest

from streaming_bls.learners import LEARNERS

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]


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
