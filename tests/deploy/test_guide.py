"""The commands of docs/guide.md, as written but for the ports."""

import os
import re
import shutil
import signal
import subprocess
import sys
from contextlib import suppress
from pathlib import Path

import pytest

from deploy.kafka.broker import free_port
from tests.support.kafka import require_java

ROOT = Path(__file__).parents[2]


@pytest.mark.skipif(not shutil.which("curl"), reason="the guide needs curl")
def test_the_guide_gets_from_a_prediction_to_feedback_over_kafka(tmp_path):
    require_java()
    script = "".join(re.findall(r"```sh\n(.*?)```", (ROOT / "docs/guide.md").read_text(), re.S))
    ports = {"8000": free_port(), "8080": free_port(), "9092": free_port()}
    script = re.sub("|".join(ports), lambda found: str(ports[found[0]]), script)
    path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
    variables = os.environ | {"PATH": path, "no_proxy": "127.0.0.1"}
    script = script.replace("mktemp -d", f"mktemp -d -p {tmp_path}")
    with (tmp_path / "output").open("w") as output:
        shell = subprocess.Popen(
            ["bash", "-ec", script], cwd=ROOT, env=variables, stdout=output, process_group=0
        )
    try:
        assert shell.wait(540) == 0
    finally:
        with suppress(ProcessLookupError):
            os.killpg(shell.pid, signal.SIGTERM)
    printed = (tmp_path / "output").read_text()
    assert re.search(r'"labels":\["\w+","NOUN"', printed)
    assert '"accepted":true' in printed
    over_http, over_kafka = map(int, re.findall(r"(\d+) learned", printed))
    assert over_http <= 1 <= over_kafka
    before, after = re.findall(r'"spans": (\[.*?\])', printed)
    assert before == "[]" and '"label": "PLACE", "token_start": 4' in after
    assert '"outcome":"learned"' in printed and '"choice":"B-PLACE"' in printed
