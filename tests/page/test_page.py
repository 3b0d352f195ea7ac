"""The built-in page, in Chromium, against live loops."""

import re

import pytest
from playwright.sync_api import expect

from streaming_bls.corpora.generated import generate
from streaming_bls.learners.reference import train_reference
from streaming_bls.learners.warm_up import warm_learning
from streaming_bls.settings.learning import LearningSettings
from streaming_bls.spec import Spec
from streaming_bls.storage.model_file import write_model
from tests.support.browser import chromium
from tests.support.serving import LocalLoop, small_reference, teach, wait_until_served

PATIENCE_MS = 60_000
expect.set_options(timeout=PATIENCE_MS)
KEY = "sesame-0123456789abcdef"


def serving(learner, folder, **settings):
    warm_learning(learner)  # As `serve` does: the page does not wait for a compiler.
    write_model(folder / "model", learner)
    return LocalLoop(folder / "model", folder / "state", **settings)


@pytest.fixture(scope="module")
def browser():
    with chromium() as running:
        yield running


@pytest.fixture
def visit(browser):
    """Opens a loop's page. It must raise no script error and fetch from no other place."""
    faults = []
    with browser.new_context(color_scheme="light") as context:
        context.set_default_timeout(PATIENCE_MS)

        def open_page(loop):
            page = context.new_page()
            page.on("pageerror", faults.append)
            page.on("dialog", faults.append)
            page.on("console", lambda m: "Content Security" in m.text and faults.append(m.text))
            page.on("request", lambda r: r.url.startswith(loop.url) or faults.append(r.url))
            page.goto(loop.url)
            return page

        yield open_page
    assert not faults


@pytest.fixture(scope="module")
def tagger(tmp_path_factory):
    with serving(small_reference(), tmp_path_factory.mktemp("tagger")) as loop:
        yield loop


def ask(page, sentence):
    expect(page.locator("#message")).to_contain_text("Click")
    page.get_by_label("Sentence").fill(sentence)
    with page.expect_response("**/v1/predict"):
        page.keyboard.press("Enter")
    expect(page.locator("#trial")).to_have_attribute("aria-busy", "false")


def insist(page):
    """Send the marks until none is left standing."""
    for _ in range(30):
        with page.expect_response("**/v1/feedback"):
            page.locator("#send").press("Enter")
        expect(page.locator("#trial")).to_have_attribute("aria-busy", "false")
        expect(page.locator("#message")).to_contain_text("Policy")
        if not page.locator(".token[aria-pressed=true]").count():
            return
    pytest.fail("the answer never changed")


def test_crossing_out_a_tag_by_keyboard_changes_the_answer(visit, tagger):
    page = visit(tagger)
    ask(page, "They book flights.")
    expect(page.locator(".form")).to_have_text(["They", "book", "flights", "."])
    before = page.locator(".label").nth(1).inner_text()
    for key in ("Tab", "Tab", "ArrowRight", "Space"):
        page.keyboard.press(key)
    expect(page.locator("#send")).to_have_text("Send 1 mark")
    insist(page)
    expect(page.locator(".label").nth(1)).not_to_have_text(before)
    expect(page.locator(".word").nth(1)).to_contain_text(f"was {before}")


def test_markup_stays_text(visit, tagger):
    page = visit(tagger)
    markup = "<img src=x onerror=alert(1)> </div><script>alert(2)</script> www.a.example/&amp"
    ask(page, markup)
    assert "".join(page.locator(".form").all_inner_texts()) == markup.replace(" ", "")
    page.locator(".token").first.click()
    assert not page.locator("main img, main script").count()


def test_a_refusal_is_explained(visit, tagger):
    page = visit(tagger)
    ask(page, " ")
    expect(page.locator("#message")).to_contain_text("no tokens")


def test_the_curve_outcomes_and_snapshots_are_live(visit, tagger):
    page, examples = visit(tagger), generate("chat", "tag", 600)
    received = tagger.client.status()["feedback"]["received"]
    for start in range(0, 600, 50):
        teach(tagger.client, examples[start : start + 50])
        status = wait_until_served(tagger.client, received + start + 50)
    tagger.client.feedback({"id": "never-shown", "loss": 1})
    expect(page.locator("#outcome-learned")).to_have_text(str(status["feedback"]["learned"]))
    expect(page.locator("#outcome-unknown")).to_have_text("1")
    expect(page.locator("#snapshots")).to_contain_text(tagger.parameter_server.snapshot())
    live, reference = page.locator("#readout dd").all_inner_texts()[:2]
    assert float(live.partition("%")[0]) < float(reference.partition("%")[0])
    page.locator("#curve").press("ArrowLeft")
    expect(page.locator("#curve .cursor")).to_have_count(1)
    page.get_by_text("Loss", exact=True).click()
    expect(page.locator("#curve-note")).to_contain_text("Mean loss")


def test_an_alarm_of_the_guard_is_announced(visit, tagger):
    def with_alarm(route):
        overview = route.fetch().json()
        overview["guard"]["alarms"] = ["worse"]
        route.fulfill(json=overview)

    page = visit(tagger)
    expect(page.locator("#policy")).to_contain_text("trusting")
    expect(page.locator("#alarm")).to_be_hidden()
    page.route("**/v1/overview", with_alarm)
    expect(page.get_by_role("alert")).to_contain_text("worse than the trusted one")
    page.unroute_all(behavior="wait")


def test_themes_and_a_phone(visit, tagger):
    page = visit(tagger)
    light, dark = "rgb(244, 245, 243)", "rgb(14, 18, 20)"
    expect(page.locator("body")).to_have_css("background-color", light)
    page.emulate_media(color_scheme="dark")
    page.reload()
    expect(page.locator("body")).to_have_css("background-color", dark)
    page.get_by_role("button", name="Light theme").click()
    page.set_viewport_size({"width": 360, "height": 700})
    page.reload()
    expect(page.locator("body")).to_have_css("background-color", light)
    ask(page, "a" * 200 + " word" * 30)
    assert page.evaluate("document.documentElement.scrollWidth") <= 360


def test_correcting_a_span_behind_an_api_key(visit, tmp_path):
    with serving(small_reference("chunk"), tmp_path, api_key=KEY) as loop:
        page = visit(loop)
        for key, note in (("a guess €", "kept in this tab"), (KEY, "refused")):
            expect(page.locator("#unlock-note")).to_contain_text(note)
            page.get_by_label("API key", exact=True).fill(key)
            page.keyboard.press("Enter")
        ask(page, "The bank raised the price.")
        expect(page.locator(".span-type")).to_have_text(["NP", "VP", "NP"])
        page.locator(".token").last.click()
        page.get_by_label("The right label of .").select_option("B-PP")
        insist(page)
        expect(page.locator(".span-type")).to_have_text(["NP", "VP", "NP", "PP"])
    expect(page.locator("#state")).to_have_text("No answer")


def test_correcting_a_tree(visit, tmp_path):
    with serving(small_reference("parse"), tmp_path) as loop:
        page = visit(loop)
        expect(page.locator("#message")).to_contain_text("Click")
        page.get_by_label("Part-of-speech tags").fill("PRON VERB DET NOUN ADP PROPN")
        ask(page, "He signed the report of London")
        expect(page.locator(".arc")).to_have_count(6)
        page.get_by_role("button", name="London, attached to report").click()
        page.get_by_label("The right head of London").select_option("signed")
        expect(page.locator(".arc.wrong, .arc.corrected")).to_have_count(2)
        insist(page)
        expect(page.get_by_role("button", name="London, attached to signed")).to_be_visible()


@pytest.mark.parametrize(("learner", "button"), [("el", "Poor"), ("pr", "Prefer B")])
def test_rating_and_comparing_candidates(visit, tmp_path, learner, button):
    spec = Spec(task="rerank", settings=LearningSettings(learner=learner))
    with serving(train_reference(spec, []), tmp_path) as loop:
        page = visit(loop)
        page.get_by_placeholder(re.compile("A candidate")).fill("<b>a ||| x=1\nb ||| x=2")
        page.get_by_role("button", name="Predict").click()
        expect(page.locator(".ranking").first).to_contain_text("<b>a")
        page.get_by_role("button", name=button).click()
        expect(page.locator("#outcome-learned")).to_have_text("1")
