"""Steps on the built-in page."""

import pytest
from playwright.sync_api import expect

from streaming_bls.storage.model_file import write_model
from streaming_bls.warm_up import warm_learning
from tests.support.javascript import installed
from tests.support.serving import LocalLoop

KEY = "sesame-0123456789abcdef"
_VIOLATIONS = """async () => (await axe.run()).violations.flatMap(
    ({ id, nodes }) => nodes.map(({ target, failureSummary }) => [id, target, failureSummary]))"""


def serving(learner, folder, **settings):
    warm_learning(learner)  # As `serve` does: the page does not wait for a compiler.
    write_model(folder / "model", learner)
    return LocalLoop(folder / "model", folder / "state", **settings)


def ask(page, sentence):
    expect(page.locator("#state")).not_to_have_text("Connecting")
    expect(page.locator("#trial")).not_to_have_attribute("aria-busy", "true")
    page.get_by_label("Sentence").fill(sentence)
    with page.expect_response("**/v1/predict"):
        page.get_by_role("button", name="Predict").press("Enter")
    expect(page.locator("#trial")).to_have_attribute("aria-busy", "false")


def send(page):
    with page.expect_response("**/v1/feedback") as sending:
        page.locator("#send").press("Enter")
    expect(page.locator("#trial")).to_have_attribute("aria-busy", "false")
    return sending.value.request.post_data_json


def insist(page):
    """Send the marks or edits until none is left standing."""
    for _ in range(30):
        send(page)
        expect(page.locator("#message")).to_contain_text("Policy")
        if "all right" in page.locator("#send").inner_text():
            return
    pytest.fail("the answer never changed")


def drag(page, first, last):
    """From the middle of one element to the middle of another, as a careless user would."""
    for element, press in ((first, page.mouse.down), (last, page.mouse.up)):
        box = element.bounding_box()
        page.mouse.move(box["x"] + box["width"] / 2, box["y"] + box["height"] / 2, steps=3)
        press()


def check_accessible(page):
    """axe finds nothing, in either theme."""
    page.evaluate(installed("axe-core/axe.min.js").read_text())
    for scheme in ("dark", "light"):
        page.emulate_media(color_scheme=scheme, reduced_motion="reduce")
        assert not (found := page.evaluate(_VIOLATIONS)), found
