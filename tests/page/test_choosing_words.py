"""Choosing words by mouse, finger and keyboard, wherever a hand may begin and end."""

import random

import pytest
from playwright.sync_api import expect

from streaming_bls import Model
from tests.support.page import ask, serving


@pytest.fixture(scope="module")
def blank(tmp_path_factory):
    model = Model.train(task="chunk", labels=["ORG"], bits=10)
    with serving(model._learner, tmp_path_factory.mktemp("spans")) as loop:
        yield loop


def points(page, at, runs_leftwards):
    """Where a drag that takes in a word may begin, and where it may end."""
    box, area = page.locator(".piece").nth(at).bounding_box(), page.locator(".text").bounding_box()
    left, right, y = box["x"], box["x"] + box["width"], box["y"] + box["height"] / 2
    sides = [[left - 2, left + 1], [right + 2, right - 1]][:: -1 if runs_leftwards else 1]
    margins = [area["x"] + 3, area["x"] + area["width"] + 5][:: -1 if runs_leftwards else 1]
    if at == page.locator(".piece").count() - 1:
        sides[1].append(margins[1])
    if at == 0 and not runs_leftwards:
        sides[0].append(margins[0])
    return [[(x, y + slip) for x in side for slip in (-8, 0, 8)] for side in sides]


@pytest.mark.parametrize(
    "text", ["Acme hired Ann from Northern\nRail in late spring", "הבנק עלה היום מאוד"]
)
def test_a_drag_adds_the_words_that_it_touches(visit, blank, text):
    page, chance, words = visit(blank), random.Random(0), text.split()
    ask(page, text)
    ends = [0, len(words) - 1]
    for first, last in [(at, at) for at in ends] + [
        sorted(chance.choices(range(len(words)), k=2)) for _ in range(3)
    ]:
        for _ in range(2):  # The second drag is over a span, which stays.
            start = chance.choice(points(page, first, not text.isascii())[0])
            end = chance.choice(points(page, last, not text.isascii())[1])
            if chance.random() < 0.3 and last < ends[1]:
                start, end = end, start
            page.mouse.move(*start)
            page.mouse.down()
            page.mouse.move(*end, steps=2)
            page.mouse.up()
            assert page.locator("mark .piece").all_inner_texts() == words[first : last + 1]
        page.locator("mark .piece").first.click()
        assert page.locator("#send").inner_text() == "Send as all right"


def test_a_tap_adds_a_word_and_removes_it(browser, blank):
    with browser.new_context(has_touch=True, is_mobile=True) as phone:
        page = phone.new_page()
        page.goto(blank.url)
        ask(page, "Acme hired Ann")
        page.locator(".piece").last.tap()
        expect(page.locator("mark")).to_have_text("AnnORG")
        page.wait_for_timeout(500)  # Or it is a double tap.
        page.locator(".piece").last.tap()
        expect(page.locator("mark")).to_have_count(0)


def test_the_cursor_stays_in_view_and_its_keys_are_named(visit, blank):
    page = visit(blank)
    page.set_viewport_size({"width": 500, "height": 500})
    ask(page, "Acme hired Ann. " * 100)
    expect(page.locator("#keys")).to_contain_text("Shift+Arrows select")
    page.locator(".piece").first.focus()
    is_uncovered = """() => {
        const { x, y, height } = document.activeElement.getBoundingClientRect();
        return document.elementFromPoint(x + 1, y + height / 2) === document.activeElement;
    }"""
    for key in ["ArrowDown"] * 12 + ["End", "ArrowUp", "Home"]:
        page.keyboard.press(key)
        assert page.evaluate(is_uncovered), key
