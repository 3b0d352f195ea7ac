"""The dashboards and alert rules, against a real Prometheus that scrapes a real loop."""

import json
import math
import re
import shutil
import subprocess
from itertools import count
from pathlib import Path

import pytest
import urllib3
import yaml

from dashboards.build import FOLDER, PROMETHEUS_RULE, dashboards, prometheus_rule
from deploy.kafka.broker import free_port
from streaming_bls.corpora.generated import generate
from streaming_bls.settings.log import LogSettings
from streaming_bls.warm_up import warm_learning
from tests.support.serving import LocalLoop, reference_file, small_reference, teach, wait_for

ROOT = Path(__file__).parents[2]
PROMETHEUS = ROOT / "dashboards" / "prometheus"
KEY = "a-key-for-prometheus"
RULES = [
    rule
    for group in yaml.safe_load((PROMETHEUS / "alerts.yaml").read_text())["groups"]
    for rule in group["rules"]
]

needs_prometheus = pytest.mark.skipif(
    not (shutil.which("prometheus") and shutil.which("promtool")), reason="no Prometheus on PATH"
)


def test_the_dashboards_are_as_built():
    assert {file.name: json.loads(file.read_text()) for file in FOLDER.iterdir()} == dashboards()
    assert PROMETHEUS_RULE.read_text() == prometheus_rule()


def test_a_stat_shows_the_present_or_nothing():
    stats = [it for each in dashboards().values() for it in each["panels"] if it["type"] == "stat"]
    assert stats and all(target["instant"] for stat in stats for target in stat["targets"])


def test_each_alert_has_a_test_and_a_line_in_the_runbook():
    alerts = {rule["alert"] for rule in RULES}
    tested = re.findall(r"alertname: (\w+)", (PROMETHEUS / "alerts_test.yaml").read_text())
    runbook = (ROOT / "docs/monitoring.md").read_text().partition("## Runbook")[2]
    explained = re.findall(r"^\| `(\w+)` \|", runbook, re.M)
    assert alerts == set(tested) == set(explained)


@needs_prometheus
def test_alerts_fire_when_they_should():
    subprocess.run(["promtool", "test", "rules", PROMETHEUS / "alerts_test.yaml"], check=True)


def start_prometheus(folder, target, port):
    """With the configuration that Compose uses, but for the target, the key and the pace."""
    config = yaml.safe_load((PROMETHEUS / "prometheus.yaml").read_text())
    config["global"]["scrape_interval"] = "1s"
    config["rule_files"] = [str(PROMETHEUS / name) for name in config["rule_files"]]
    (job,) = config["scrape_configs"]
    job["static_configs"][0]["targets"] = [target]
    job["authorization"]["credentials_file"] = str(folder / "key")
    (folder / "key").write_text(KEY)
    (folder / "prometheus.yaml").write_text(yaml.dump(config))
    flags = ["--config.file=prometheus.yaml", "--storage.tsdb.path=series", "--log.level=warn"]
    return subprocess.Popen(
        ["prometheus", *flags, f"--web.listen-address=127.0.0.1:{port}"], cwd=folder
    )


def has_data(port, query):
    fields = {"query": query.replace("$loop", "watched").replace("$__rate_interval", "1m")}
    try:
        reply = urllib3.request("GET", f"http://127.0.0.1:{port}/api/v1/query", fields=fields)
    except urllib3.exceptions.HTTPError:
        return False
    assert reply.status in (200, 503), reply.data
    results = reply.json()["data"]["result"] if reply.status == 200 else []
    return any(math.isfinite(float(result["value"][1])) for result in results)


@needs_prometheus
def test_every_panel_and_alert_reads_data_from_a_live_loop(tmp_path):
    panels = [panel for dashboard in dashboards().values() for panel in dashboard["panels"]]
    waiting = {target["expr"] for panel in panels for target in panel["targets"]}
    # An alert's selectors must match too, but for those that select failed requests.
    selectors = re.findall(
        r"(?:streaming_bls_\w+|\bup)(?:\{.*?\})?", " ".join(r["expr"] for r in RULES)
    )
    waiting |= {selector for selector in selectors if "429" not in selector}
    model = reference_file(tmp_path, "chunk", learner="bls")  # It explores, and estimates costs.
    warm_learning(small_reference("chunk", learner="bls"))
    log = LogSettings(name="watched", control_share=0.2, control_after=0)
    port, seeds = free_port(), count()

    def all_have_data():
        teach(loop.client, generate("chat", "chunk", 40, next(seeds)))
        waiting.difference_update([query for query in waiting if has_data(port, query)])
        return not waiting

    with (
        LocalLoop(
            model, tmp_path / "state", log, generate("chat", "chunk", 20), api_key=KEY
        ) as loop,
        start_prometheus(tmp_path, loop.url.removeprefix("http://"), port) as prometheus,
    ):
        try:
            wait_for(all_have_data)
            assert not has_data(port, 'streaming_bls_actor_up{loop="another"}')
            exposition = loop.client.call("GET", "/metrics")
        finally:
            print("No data for", *waiting, sep="\n")
            prometheus.terminate()
    subprocess.run(["promtool", "check", "metrics"], input=exposition, check=True)
