"""The built-in page, in Chromium, against a live tagger."""

import time
from types import SimpleNamespace

from playwright.sync_api import expect

from streaming_bls.corpora.generated import generate
from streaming_bls.loop.log import sqlite
from streaming_bls.settings.log import LogSettings
from tests.support.page import KEY, ask, check_accessible, insist, send, serving
from tests.support.serving import small_reference, teach, wait_until_served


def test_crossing_out_a_tag_by_keyboard_changes_the_answer(visit, tagger):
    page = visit(tagger)
    ask(page, "They book flights.")
    expect(page.locator(".form")).to_have_text(["They", "book", "flights", "."])
    before = page.locator(".label").nth(1).inner_text()
    for key in ("Tab", "ArrowRight", "Space"):
        page.keyboard.press(key)
    expect(page.locator("#send")).to_have_text("Send 1 mark")
    insist(page)
    expect(page.locator(".label").nth(1)).not_to_have_text(before)
    expect(page.locator(".word").nth(1)).to_contain_text(f"was {before}")
    check_accessible(page)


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
    check_accessible(page)


def test_an_alarm_of_the_guard_is_announced(visit, tagger):
    def with_alarm(route):
        overview = route.fetch().json()
        overview["guard"] |= {"alarms": ["worse"], "holding": True}
        route.fulfill(json=overview)

    page = visit(tagger)
    expect(page.locator("#policy")).to_contain_text("trusting")
    expect(page.locator("#alarm")).to_be_hidden()
    page.route("**/v1/overview", with_alarm)
    expect(page.get_by_role("alert")).to_contain_text("worse than the trusted one")
    expect(page.get_by_role("alert")).to_contain_text("The trusted policy is served")
    expect(page.locator("#state")).to_have_text("Holding")
    page.unroute_all(behavior="wait")


def test_the_gain_shows_from_300_judged_answers_on(visit, tmp_path):
    with serving(small_reference("chunk"), tmp_path) as loop:
        page = visit(loop)
        expect(page.locator("#gain-note")).to_contain_text("300 answers")
        for seed in range(4):
            teach(loop.client, generate("chat", "chunk", 80, seed))
        expect(page.locator("#gain tr")).to_contain_text(["Precision"])
        expect(page.locator("#gain-note")).to_contain_text("cannot show recall")
        check_accessible(page)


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


def test_the_headline_follows_the_feedback_that_comes_now(visit, tmp_path):
    with serving(small_reference(), tmp_path) as loop:
        page = visit(loop)
        teach(loop.client, generate("chat", "tag", 30))
        expect(page.locator("#curve-note")).to_contain_text("marked wrong")
        shown = loop.client.predict(["so good"] * 30)
        loop.client.feedback([{"id": each.id, "loss": 0.25} for each in shown])
        expect(page.locator("#readout dd").first).to_have_text("0.250")
        page.get_by_text("Errors", exact=True).click()
        expect(page.locator("#readout dd").first).to_have_text("–")


def test_feedback_that_is_not_learned_is_not_called_learned(visit, tmp_path, monkeypatch):
    log = LogSettings(grace=0.2, batch_interval=0.01)
    with serving(small_reference(), tmp_path, log=log, admin_key=KEY) as loop:
        page = visit(loop)
        message = page.locator("#message")
        ask(page, "They book flights.")
        later = vars(time) | {"time": lambda: time.time() + log.window + 1}
        monkeypatch.setattr(sqlite, "time", SimpleNamespace(**later))
        send(page)
        expect(message).to_contain_text("Not learned: the feedback came after")

        loop.client.call("POST", "/v1/admin/pause")
        send(page)
        expect(message).to_contain_text("Learning is paused")
        expect(page.locator("#state")).to_have_text("Learning paused, feedback waiting")
        send(page)
        loop.client.call("POST", "/v1/admin/resume")
        expect(message).to_contain_text("has learned")  # The first of the two.
        assert wait_until_served(loop.client, 3)["feedback"]["learned"] == 1


def test_feedback_whose_acknowledgement_was_lost_is_called_learned(visit, tagger):
    page = visit(tagger)
    ask(page, "They sold it.")
    page.route("**/v1/feedback", lambda route: (route.fetch(), route.abort()), times=1)
    page.locator("#send").click()
    expect(page.locator("#message")).to_contain_text("has learned")


def test_an_answer_of_the_control_group_is_not_shown_as_an_effect(visit, tagger):
    def as_control(route):
        answer = route.fetch().json()
        if answer["logged"]:
            answer |= {"control": True, "labels": ["ADJ"] * len(answer["labels"])}
        route.fulfill(json=answer)

    page = visit(tagger)
    page.route("**/v1/predict", as_control)
    ask(page, "the bank")
    expect(page.locator("#message")).to_contain_text("control group")
    send(page)
    expect(page.locator("#message")).to_contain_text("Its best answer is the same")
    expect(page.locator(".label")).to_have_text(["DET", "NOUN"])
    assert not page.locator(".was").count()
    page.unroute_all(behavior="wait")


def test_a_dead_actor_a_restart_and_a_server_that_hangs_are_shown(visit, tmp_path):
    def restarted(route):
        overview = route.fetch().json()
        overview["actors"][0]["restarts"] = 1
        route.fulfill(json=overview)

    with serving(small_reference(), tmp_path) as loop:
        page = visit(loop)
        expect(page.locator("#actors [data-tone=good]")).to_have_count(3)
        loop.stop("ingestor")
        expect(page.locator("#actors [data-tone=bad]")).to_have_text("ingestordown")
        page.route("**/v1/overview", restarted)
        expect(page.locator("#actors [data-tone=warning]")).to_contain_text("just restarted")
        page.unroute_all(behavior="wait")
        unanswered = []
        page.route("**/v1/overview", lambda route: unanswered.append(route))
        expect(page.locator("#state")).to_have_text("No answer", timeout=15_000)
        expect(page.locator("#actors [data-tone=good]")).to_have_count(0)
        expect(page.locator("#throughput dd")).to_have_text(["–", "–"])
        page.unroute_all(behavior="ignoreErrors")
