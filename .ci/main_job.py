"""Train, serve, learn from feedback and stop, with the package that this Python has installed."""

import json
import re
import subprocess
import sys
from pathlib import Path
from urllib.request import urlopen

import streaming_bls

COMMAND = Path(sys.executable).with_name("streaming-bls")


def run(*arguments: str) -> str:
    return subprocess.run(
        [COMMAND, *arguments], check=True, stdout=subprocess.PIPE, text=True
    ).stdout


assert Path(streaming_bls.__file__).is_relative_to(sys.prefix), streaming_bls.__file__
assert "ewt/train" in run("data")
run("train", "--task", "tag", "generated/news", "--out", "news.model")
with subprocess.Popen(
    [COMMAND, "serve", "--model", "news.model", "--state", "state", "--port", "0"],
    stdout=subprocess.PIPE,
    stderr=subprocess.STDOUT,
    text=True,
) as server:
    try:
        for line in server.stdout:
            print(line, end="")
            if address := re.search(r"http://127\.0\.0\.1:\d+", line):
                break
        url = address[0]
        assert b"<html" in urlopen(url).read()
        report = json.loads(run("simulate", "--url", url, "--stream", "generated/chat", "--json"))
    finally:
        server.terminate()
        print(server.stdout.read(), end="")
print(report)
assert server.returncode == 0
assert report["score"] > report["reference_score"]
assert report["learned"] + report["rejected"] == report["sentences"]
