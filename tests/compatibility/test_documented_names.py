"""What a manual shows exists. Only an upgrade step in the changelog lets a name go."""

import json
import re
import subprocess
from pathlib import Path

import click
import pytest

import streaming_bls
from streaming_bls.cli import app
from streaming_bls.loop.prediction_server.http import STATUS_OF_CODE
from tests.support.release import RELEASE
from tests.support.serving import LocalLoop, reference_file

ROOT = Path(__file__).parents[2]
CLASSES = {"model": streaming_bls.Model, "client": streaming_bls.Client}
INDEX = "The other settings"
FIELD_TABLES = {"Requests": "Request", "Predictions": "Prediction"}


def rows(page, heading):
    """The cells of the first table under a heading."""
    table = re.search(rf"^## {re.escape(heading)}\n.*?^\|-.*?\n(.*?)(\n\n|\Z)", page, re.M | re.S)
    return [line.strip("|").split(" | ") for line in table[1].splitlines()]


def quoted(cell):
    return re.findall(r"`([\w-]+)[`{]", cell)


def shown(read):
    """Each name in the reference pages, after what it belongs to."""
    settings, api, python = read("settings"), read("api"), read("python")
    for heading in re.findall(r"^## (`.*)", settings, re.M):
        for flag, _, meaning in rows(settings, heading):
            yield from ((command, *quoted(flag)) for command in quoted(heading))
            yield from ((*quoted(flag), it) for it in quoted(meaning.partition(" One of ")[2]))
    for commands, entries in rows(settings, INDEX) if INDEX in settings else ():
        for flag, choices in re.findall(r"`(--[\w-]+)`( \(.*?\))?", entries):
            yield from ((command, flag) for command in quoted(commands))
            yield from ((flag, it) for it in quoted(choices))
    for names in re.findall(r"from streaming_bls import (.*)", python):
        yield from (("name", name) for name in names.split(", "))
    yield from re.findall(r"\b(model|client)\.(\w+)\(", python.lower())
    for route in re.findall(r"`((?:GET|POST) /v1/[\w/-]+)", api):
        yield "route", route.replace("/ID", "/{id}")
    for heading, kind in FIELD_TABLES.items():
        yield from ((kind, name) for row in rows(api, heading) for name in quoted(row[0]))
    for event, _ in rows(api, "Feedback"):
        yield from (("Feedback", name) for name in json.loads(event.strip(" `")))
    yield from (("count", *quoted(row[0])) for row in rows(api, "Status"))
    for statuses, codes, *_ in rows(api, "Errors"):
        if statuses.strip() != "422":  # The status of every code that has no other.
            yield from zip(statuses.strip().split(", "), quoted(codes), strict=True)
    for _, names in rows(read("monitoring"), "Metrics"):
        yield from (("metric", name) for name in quoted(re.sub(r"\(.*?\)", "", names)))


def flags(group, command=None):
    context = click.Context(group)
    for name in group.list_commands(context):
        found = group.get_command(context, name)
        if isinstance(found, click.Group):
            yield from flags(found, name)
        for setting in getattr(found, "settings", ()):
            yield command or name, setting.flag
            yield from ((setting.flag, str(choice)) for choice in setting.choices or ())


@pytest.fixture(scope="module")
def offered(tmp_path_factory):
    folder = tmp_path_factory.mktemp("loop")
    with LocalLoop(reference_file(folder), folder / "state") as loop:
        api, counts = loop.request("GET", "/openapi.json").json(), loop.client.status()["feedback"]
        metrics = loop.request("GET", "/metrics").data.decode()
    schemas = api["components"]["schemas"]
    return {
        *flags(app),
        *(("name", name) for name in streaming_bls.__all__),
        *((owner, name) for owner, kind in CLASSES.items() for name in dir(kind)),
        *(("route", f"{how.upper()} {to}") for to, ways in api["paths"].items() for how in ways),
        *((kind, name) for kind in schemas for name in schemas[kind].get("properties", ())),
        *(("count", name) for name in counts),
        *((str(status), code) for code, status in STATUS_OF_CODE.items()),
        *(("metric", name) for name in re.findall(r"# TYPE streaming_bls_(\w+)", metrics)),
    }


def test_all_that_the_manual_shows_exists(offered):
    documented = set(shown(lambda page: next(ROOT.glob(f"docs/**/{page}.md")).read_text("utf-8")))
    assert {("serve", "--port"), ("model", "learn"), ("metric", "actor_up")} <= documented
    assert documented - offered == set()


def test_what_has_gone_since_the_release_has_an_upgrade_step(offered):
    def read(page):
        command = ["git", "show", f"{RELEASE}:docs/{page}.md"]
        return subprocess.check_output(command, cwd=ROOT, encoding="utf-8")

    steps = (ROOT / "CHANGELOG.md").read_text("utf-8").partition("### To upgrade")[2]
    named = " ".join(re.findall(r"`(.*?)`", steps))
    assert [gone for gone in set(shown(read)) - offered if gone[1] not in named] == []
