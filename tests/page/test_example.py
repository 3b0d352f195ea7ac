"""The application of examples/entities, in Chromium, with its edits on real Kafka."""

import subprocess
import sys
from contextlib import suppress
from pathlib import Path
from types import SimpleNamespace

import psutil
from playwright.sync_api import expect

from deploy.kafka.broker import free_port
from streaming_bls import Model
from tests.support.kafka import kafka, settings  # noqa: F401
from tests.support.page import serving
from tests.support.serving import wait_for, wait_until_served

FOLDER = Path(__file__).parents[2] / "examples" / "entities"


def highlight(page, text):
    page.get_by_label("Text").fill(text)
    page.get_by_role("button", name="Highlight").click()
    expect(page.locator("#marked")).to_have_text(text)


def test_an_edit_improves_the_next_text(visit, tmp_path, settings):  # noqa: F811
    model, port = Model.train(FOLDER / "notes.jsonl", task="chunk"), free_port()
    with serving(model._learner, tmp_path, log=settings) as loop:
        flags = ["--url", loop.url, "--kafka", settings.kafka, "--name", settings.name]
        command = [sys.executable, FOLDER / "app.py", *flags, "--port", str(port)]
        with psutil.Popen(command, stdout=subprocess.DEVNULL) as app:
            try:
                wait_for(lambda: any(it.laddr.port == port for it in app.net_connections()), 60)
                page = visit(SimpleNamespace(url=f"http://127.0.0.1:{port}"))
                highlight(page, "tromsø is cold on Monday.")
                expect(page.locator("mark")).to_have_text(["Monday"])
                page.locator("#marked").dblclick(position={"x": 15, "y": 15})
                page.get_by_role("button", name="Save").click()
                expect(page.get_by_role("status")).to_contain_text("Saved")
                wait_until_served(loop.client, 1)
                highlight(page, "Is it snowing in tromsø?")
                expect(page.locator("mark[title=PLACE]")).to_have_text(["tromsø"])

                saves = []
                page.on("request", lambda it: it.url.endswith("edits") and saves.append(it))
                page.locator("mark").press("Enter")
                page.get_by_label("Text").press("Control+End")
                for key in ["Shift+ArrowLeft"] * 3 + ["Tab"] * 3 + ["Enter"]:
                    page.keyboard.press(key)
                expect(page.locator("mark")).to_have_text(["tromsø?"])
                page.get_by_role("button", name="Save").dblclick()
                expect(page.get_by_role("status")).to_contain_text("Saved")
                assert len(saves) == 1

                loop.stop("prediction_server")
                page.get_by_role("button", name="Highlight").click()
                expect(page.get_by_role("status")).to_contain_text("no loop answers")
                app.kill()
                app.wait()
                page.get_by_role("button", name="Highlight").click()
                expect(page.get_by_role("status")).to_contain_text("the server does not answer")
            finally:
                with suppress(psutil.NoSuchProcess):
                    app.terminate()
