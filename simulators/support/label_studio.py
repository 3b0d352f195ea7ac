"""A real Label Studio on loopback, its API, and a recording of what it sends to a loop."""

import json
import os
import subprocess
import sys
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from typing import Any

import urllib3

from deploy.kafka.broker import free_port

KEY = "the-loop-s-key"
_USER, _PASSWORD, _TOKEN = "reviewer@localhost.invalid", "a-long-password", "token-of-this-run"
_START_S = 900
_SETTINGS = {
    **dict.fromkeys(("COLLECT_ANALYTICS", "LATEST_VERSION_CHECK"), "false"),
    **dict.fromkeys(("SENTRY_DSN", "FRONTEND_SENTRY_DSN"), ""),
    # Its own settings for a back end on the same machine.
    **dict.fromkeys(("ML_BLOCK_LOCAL_IP", "SSRF_PROTECTION_ENABLED"), "false"),
    "LABEL_STUDIO_ENABLE_LEGACY_API_TOKEN": "true",
}


class LabelStudio:
    def __init__(self, url: str) -> None:
        self.url = url
        self.sent: dict[str, list[dict[str, Any]]] = {}  # The requests that each loop got.

    def call(self, method: str, path: str, body: Any = None, **fields: Any) -> Any:
        """Raises RuntimeError with Label Studio's refusal."""
        headers, url = {"Authorization": f"Token {_TOKEN}"}, f"{self.url}/api/{path}"
        given = body or fields or None
        response = urllib3.request(method, url, json=given, headers=headers, timeout=300)
        if response.status >= 300:
            raise RuntimeError(response.data.decode())
        return response.json()

    def new_project(self, config: str) -> int:
        return self.call("POST", "projects/", title="Notes", label_config=config)["id"]

    def connect(self, project: int, url: str) -> str | None:
        """Add the loop as the project's model. Gives the reason if that is refused."""
        basic = {"auth_method": "BASIC_AUTH", "basic_auth_user": "any", "basic_auth_pass": KEY}
        try:
            self.call("POST", "ml/", project=project, url=url, title="loop", **basic)
        except RuntimeError as error:
            return json.loads(str(error))["validation_errors"]["non_field_errors"][0]
        (webhook,) = self.call("GET", f"webhooks/?project={project}")
        self.call("PATCH", f"webhooks/{webhook['id']}/", headers={"X-API-Key": KEY})
        return None

    def add_tasks(self, project: int, data: list[dict[str, str]]) -> list[int]:
        return self.call("POST", f"projects/{project}/import?return_task_ids=true", data)[
            "task_ids"
        ]

    def predictions(self, project: int, tasks: list[int]) -> list[dict[str, Any]]:
        """Have it ask the loop, and give the newest that it then holds for each task."""
        action = f"dm/actions?id=retrieve_tasks_predictions&project={project}"
        self.call("POST", action, selectedItems={"all": False, "included": tasks})
        held = sorted(self.call("GET", f"predictions/?project={project}"), key=lambda it: it["id"])
        newest = {each["task"]: each for each in held}
        return [newest[task] for task in tasks]

    def photograph(self, project: int, task: int, path: Path) -> None:
        from playwright.sync_api import sync_playwright

        with sync_playwright() as playwright:
            browser = playwright.chromium.launch(executable_path="/usr/bin/chromium")
            page = browser.new_page()
            page.set_default_timeout(120_000)
            page.goto(f"{self.url}/user/login/", wait_until="domcontentloaded")
            page.fill("#email", _USER)
            page.fill("#password", _PASSWORD)
            page.keyboard.press("Enter")
            page.wait_for_url(lambda url: "login" not in url, wait_until="commit")
            page.goto(f"{self.url}/projects/{project}/data?task={task}", wait_until="commit")
            page.get_by_role("button", name="submit").first.wait_for()
            page.wait_for_timeout(3_000)
            page.screenshot(path=path)

    @contextmanager
    def loop(self, model: Path, name: str) -> Iterator[tuple[str, str]]:
        """`serve` a model. Gives the address that Label Studio is to use, and the loop's own."""
        port, state = free_port(), model.with_suffix(".state")
        flags = ["--model", str(model), "--state", str(state), "--port", str(port)]
        command = [sys.executable, "-m", "streaming_bls", "serve", *flags, "--api-key", KEY]
        url = f"http://127.0.0.1:{port}"
        with (
            _started(command, f"{url}/readyz"),
            _recorder(url, self.sent.setdefault(name, [])) as at,
        ):
            yield f"{at}/label-studio", url


@contextmanager
def running(program: str, folder: Path) -> Iterator[LabelStudio]:
    port = free_port()
    command = [program, "start", "--no-browser", "--port", str(port), "--data-dir", str(folder)]
    command += ["--internal-host", "127.0.0.1", "--log-level", "ERROR"]
    command += ["--username", _USER, "--password", _PASSWORD, "--user-token", _TOKEN]
    variables = os.environ | _SETTINGS | {"HOME": str(folder), "PYTHONPATH": ""}
    probe = f"http://127.0.0.1:{port}/health"
    with (folder / "log").open("w") as log, _started(command, probe, env=variables, stderr=log):
        yield LabelStudio(f"http://127.0.0.1:{port}")


@contextmanager
def _started(command: list[str], probe: str, **options: Any) -> Iterator[None]:
    with subprocess.Popen(command, stdout=subprocess.DEVNULL, **options) as process:
        try:
            deadline = time.monotonic() + _START_S
            while not _answers(probe):
                if process.poll() is not None or time.monotonic() > deadline:
                    raise RuntimeError(f"{command[0]} did not start")
                time.sleep(0.5)
            yield
        finally:
            process.terminate()


def _answers(url: str) -> bool:
    with suppress(urllib3.exceptions.HTTPError):
        return urllib3.request("GET", url, retries=False, timeout=30).status == 200
    return False


@contextmanager
def _recorder(target: str, sent: list[dict[str, Any]]) -> Iterator[str]:
    """A proxy that notes each request, with the status of its answer."""

    class Forwarder(BaseHTTPRequestHandler):
        def forward(self) -> None:
            body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
            headers = {at: it for at, it in self.headers.items() if at != "Host"}
            options: dict[str, Any] = {"body": body, "headers": headers, "redirect": False}
            answer = urllib3.request(self.command, target + self.path, timeout=60, **options)
            request = {"method": self.command, "path": self.path, "headers": headers}
            sent.append(request | {"body": body.decode(), "status": answer.status})
            self.send_response_only(answer.status)
            for name, value in answer.headers.items():
                self.send_header(name, value)
            self.end_headers()
            self.wfile.write(answer.data)

        do_GET = do_POST = forward

    with ThreadingHTTPServer(("127.0.0.1", 0), Forwarder) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        try:
            yield f"http://127.0.0.1:{server.server_port}"
        finally:
            server.shutdown()
