"""The review queue, by keyboard alone."""

import pytest
from playwright.sync_api import expect

from tests.support.page import KEY, check_accessible, serving
from tests.support.serving import small_reference, wait_for, wait_until_served

TEXTS = ["The bank raised the price.", "omg lol u wanna brb 😀 thx", "My invoice, sent twice!"]


@pytest.mark.parametrize(
    ("task", "keys", "field"),
    [
        ("chunk", ["Shift+End", "v", "Space"], "add"),
        ("tag", ["ArrowRight", "Space", "Tab", "ArrowDown"], "corrections"),
        ("classify", ["ArrowDown"], "label"),
    ],
)
def test_the_most_doubtful_answers_are_edited_sent_and_skipped(visit, tmp_path, task, keys, field):
    with serving(small_reference(task), tmp_path, admin_key=KEY) as loop:
        answers = sorted(loop.client.predict(TEXTS), key=lambda answer: -answer.doubt)
        wait_for(lambda: loop._parts["ingestor"].status().open_decisions == len(TEXTS), 30)
        page = visit(loop)
        expect(page.locator("#state")).to_have_text("Live")
        page.locator("#review summary").press("Enter")
        for typed in (KEY, "ann"):
            page.keyboard.press("Tab")
            page.keyboard.type(typed)
        page.keyboard.press("Enter")
        events = []
        for answer, presses in zip(answers, [keys, None, []], strict=True):
            expect(page.locator("#review-about")).to_contain_text(f"Doubt {answer.doubt:.2f}")
            expect(page.locator("#review")).to_have_attribute("aria-busy", "false")
            if presses is None:
                if task == "chunk":
                    check_accessible(page)
                with page.expect_response("**/review?limit=1"):
                    page.keyboard.press("Escape")
                continue
            with page.expect_request("**/v1/feedback") as sending:
                for key in [*presses, "Control+Enter"]:
                    page.keyboard.press(key)
            events.append(sending.value.post_data_json)
        expect(page.locator("#review-message")).to_contain_text("No answer is waiting")
        expect(page.locator("#review-tally")).to_have_text("2 sent, 2 learned")
        assert [(it["id"], it["reviewer"]) for it in events] == [
            (it.id, "ann") for it in answers[::2]
        ]
        assert task != "chunk" or events[0]["add"][0]["label"] == "VP"
        assert events[0][field] and not events[1].get(field)
        assert wait_until_served(loop.client, 2)["feedback"]["learned"] == 2
