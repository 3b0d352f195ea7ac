"""The page's editors: of spans, of trees, and of ratings and pairs."""

import json
import re

import pytest
from playwright.sync_api import expect

from streaming_bls import Model
from tests.support.page import KEY, ask, check_accessible, drag, insist, send, serving
from tests.support.serving import small_reference

TEXT = "😀 The bank raised the price.\n\nThe bank rose!"


def word(page, text):
    return page.locator(".piece").filter(has_text=re.compile(f"^{re.escape(text)}$")).first


def places(edits):
    return [(edit["token_start"], edit["token_end"], edit["label"]) for edit in edits]


def test_editing_spans_by_mouse_and_keyboard_behind_an_api_key(visit, tmp_path):
    model = Model.train(task="chunk", labels=["ORG", "THING"])
    with serving(model._learner, tmp_path, api_key=KEY) as loop:
        page = visit(loop)
        for key, note in (("a guess €", "kept in this tab"), (KEY, "refused")):
            expect(page.locator("#unlock-note")).to_contain_text(note)
            page.get_by_label("API key", exact=True).fill(key)
            page.keyboard.press("Enter")
        ask(page, TEXT)
        assert page.locator(".text").inner_text() == TEXT
        drag(page, word(page, "The"), word(page, "bank"))
        page.keyboard.press("2")
        word(page, "price").dblclick()
        expect(page.locator("mark")).to_have_text(["The bankORG", "priceTHING"])
        check_accessible(page)
        event = send(page)
        assert places(event["add"]) == [(1, 3, "ORG"), (5, 6, "THING")]
        assert event["complete"]
        expect(page.locator("mark.changed").first).to_have_text("The bankORG")

        page.locator("mark", has_text="price").click()
        for key in ("ArrowLeft", "Shift+ArrowLeft", "1"):
            page.keyboard.press(key)
        page.get_by_label("I read the whole text").uncheck()
        event = send(page)
        assert (places(event["remove"]), places(event["add"])) == (
            [(5, 6, "THING")],
            [(3, 5, "ORG")],
        )
        assert event["reviewed"] == "spans"
    expect(page.locator("#state")).to_have_text("No answer")


def test_a_word_is_explained_and_the_admin_key_opens_the_rules(visit, tmp_path):
    with serving(small_reference("chunk"), tmp_path, admin_key=KEY) as loop:
        page = visit(loop)
        page.get_by_text("Labels and rules").click()
        page.get_by_label("Admin key", exact=True).fill("a guess")
        page.keyboard.press("Enter")
        expect(page.locator("#admin-message")).to_contain_text("That key is wrong")
        page.get_by_label("Admin key", exact=True).fill(KEY)
        page.keyboard.press("Enter")
        page.get_by_label("New label").fill("x" * 300)
        page.keyboard.press("Enter")
        expect(page.locator("#admin-message")).to_contain_text("1 to 256")
        expect(page.get_by_label("New label")).to_have_value("x" * 300)
        expect(page.get_by_label("The label that it always gets")).to_have_value("")
        page.get_by_label("New label").fill("<i>ORG")
        page.keyboard.press("Enter")
        expect(page.locator("#labels li").last).to_have_text("<i>ORG")
        page.get_by_label("The label that it always gets").select_option("<i>ORG")
        page.get_by_label("Phrase").fill("bank")
        page.keyboard.press("Enter")
        expect(page.locator("#rules li")).to_contain_text("bank")

        ask(page, "The bank rose.")
        page.get_by_role("button", name="Why?").click()
        word(page, "bank").click()
        expect(page.locator("#explanation caption")).to_contain_text("“bank” got B-<i>ORG")
        expect(page.locator("#explanation tbody th").first).to_have_text("A rule")
        expect(page.locator("#send")).to_have_text("Send as all right")
        check_accessible(page)
        page.set_viewport_size({"width": 700, "height": 500})
        ask(page, "The bank rose. " + "It fell. " * 200)
        expect(page.locator("#why")).to_have_attribute("aria-pressed", "false")
        word(page, "bank").click()
        send(page)
        expect(page.locator("#message")).to_contain_text("A rule decides “bank”")
        page.get_by_role("button", name="Why?").click()
        word(page, "bank").click()
        expect(page.locator("#explanation tfoot")).to_be_in_viewport()
        page.get_by_label("Remove the rule for bank").click()
        expect(page.locator("#rules-note")).to_have_text("There are no rules.")


def test_a_base_a_threshold_and_a_pattern(visit, tmp_path):
    model = Model.train(task="chunk", labels=["ORG", "REF"], base="request", bits=10)
    with serving(model._learner, tmp_path, admin_key=KEY) as loop:
        page = visit(loop)
        page.get_by_text("Labels and rules").click()
        page.get_by_label("Admin key", exact=True).fill(KEY)
        page.keyboard.press("Enter")
        page.get_by_label("The label that it always gets").select_option("REF")
        page.get_by_label("A regular expression").check()
        page.get_by_label("Ignore case").check()
        page.get_by_label("Phrase").fill(r"ref\d+")
        page.keyboard.press("Enter")
        expect(page.locator("#rules li")).to_contain_text("pattern, any case")
        spans = [{"start": 0, "end": end, "label": "ORG"} for end in (4, 8)]
        page.get_by_label("Base", exact=True).fill(json.dumps({"spans": spans}))
        ask(page, "Acme Ltd sent REF12")
        expect(page.locator("mark")).to_have_text(["Acme LtdORG", "REF12REF"])
        expect(page.locator("#left-out")).to_contain_text("“Acme” as ORG (it overlaps another)")
        page.get_by_label("Threshold").fill("0.001")
        ask(page, "Acme Ltd sent REF12")
        expect(page.locator("mark .piece")).to_have_count(4)


def test_correcting_a_tree_of_a_parser_that_needs_tags(visit, tmp_path):
    with serving(small_reference("parse"), tmp_path) as loop:
        page = visit(loop)
        expect(page.locator("#message")).to_contain_text("Click")
        page.get_by_label("Part-of-speech tags").fill("PRON VERB DET NOUN ADP PROPN")
        ask(page, "He signed the report of London")
        expect(page.locator(".arc")).to_have_count(6)
        page.get_by_role("button", name=re.compile("London.*, attached to report")).click()
        page.get_by_label("The right head of London").select_option("signed")
        expect(page.locator(".arc.wrong, .arc.corrected")).to_have_count(2)
        check_accessible(page)
        insist(page)
        expect(
            page.get_by_role("button", name=re.compile("London.*, attached to signed"))
        ).to_be_visible()


def test_a_crossing_head_is_not_sent_and_a_relation_is(visit, tmp_path):
    with serving(small_reference("parse"), tmp_path, admin_key=KEY) as loop:
        page = visit(loop)
        expect(page.locator("#message")).to_contain_text("Click")
        expect(page.locator("#admin-title")).to_have_text("Labels")
        page.get_by_label("Part-of-speech tags").fill("PRON VERB DET NOUN ADP PROPN")
        ask(page, "He signed the report of London")
        page.locator(".token").nth(2).click()
        page.get_by_label("The right head of the").select_option("He")
        expect(page.locator("p.conflict")).to_contain_text("beside that of “signed”, “report”")
        page.locator("#send").click()
        expect(page.locator("#message")).to_contain_text("no tree")
        check_accessible(page)
        page.locator(".token").nth(2).click()
        page.locator(".token").first.click()
        page.get_by_label("The right relation of He").select_option("obj")
        event = send(page)
        assert (event["wrong"], event["corrections"], event["relations"]) == (
            [],
            None,
            {"0": "obj"},
        )
        expect(page.locator("#message")).to_contain_text("has learned")
        assert loop.client.status()["feedback"]["received"] == 1


@pytest.mark.parametrize("words", ["the bank rose and", "הבנק עלה היום מאוד"])
def test_a_parser_takes_bare_text_and_its_tree_scrolls_on_a_phone(visit, tmp_path, words):
    model = Model.train("generated/news", task="parse", epochs=1, bits=14)
    with serving(model._learner, tmp_path) as loop:
        page = visit(loop)
        page.set_viewport_size({"width": 360, "height": 700})
        ask(page, " ".join([words] * 5))
        expect(page.locator(".arc")).to_have_count(20)
        assert page.evaluate("document.documentElement.scrollWidth") <= 360
        for end in (page.locator(".token").last, page.locator(".token").first):
            end.scroll_into_view_if_needed()
            expect(end).to_be_in_viewport(ratio=0.9)


def ask_of_candidates(page, candidates):
    page.get_by_label("Context").fill("Which?")
    ask(page, candidates)


def test_rating_candidates(visit, tmp_path):
    with serving(Model.train(task="rerank")._learner, tmp_path) as loop:
        page = visit(loop)
        ask_of_candidates(page, "<b>a ||| x=1\n\nb")
        expect(page.locator(".ranking")).to_contain_text("<b>a")
        page.get_by_role("button", name="Poor").click()
        expect(page.locator("#message")).to_contain_text("has learned")
        expect(page.locator("#readout dd").first).to_have_text("0.750")


def test_comparing_a_pair(visit, tmp_path):
    with serving(Model.train(task="rerank", learner="pr")._learner, tmp_path) as loop:
        page = visit(loop)
        expect(page.locator("#model")).to_have_text("Task rerank · learner pr")
        ask_of_candidates(page, "\n".join("abcdefgh"))
        for learned, button in enumerate(["They are equal", "Prefer B"], 1):
            expect(page.locator("#trial")).to_have_attribute("aria-busy", "false")
            assert len({*page.locator(".ranking :first-child").all_inner_texts()}) == 2
            page.get_by_role("button", name=button).click()
            expect(page.locator("#message")).to_contain_text(f"Policy {learned} has learned")
        expect(page.locator("#readout dd").first).to_have_text("75.0%")
        check_accessible(page)
        ask(page, "only one")
        expect(page.locator("#message")).to_contain_text("came out the same")
        expect(page.locator("#answer button")).to_have_count(0)


def test_a_class_is_corrected_called_wrong_and_explained(visit, tmp_path):
    with serving(small_reference("classify"), tmp_path) as loop:
        page, best = visit(loop), ".classes bdi >> nth=0"
        ask(page, "The bank sent the invoice")
        expect(page.locator(best)).to_have_text("billing")
        page.get_by_role("button", name="Why?").click()
        expect(page.locator("#explanation tbody th").first).to_have_text("word invoice")
        page.get_by_role("radio", name="faults").check()
        check_accessible(page)
        assert send(page)["label"] == "faults"
        expect(page.locator(best)).to_have_text("faults")
        expect(page.locator(".was")).to_have_text("was billing")
        page.get_by_role("radio", name="None of these").check()
        assert send(page)["loss"] == 1
