"""Label Studio's ML back end. `python -m simulators label_studio --record` made the recording."""

import json
import lzma
import random
from itertools import combinations_with_replacement
from pathlib import Path

import pytest
import urllib3

from simulators.studies.label_studio import blank_model, config_for, examples_for, score, text_of
from simulators.support.label_studio import KEY
from streaming_bls import Model
from streaming_bls.errors import EventError
from streaming_bls.loop.prediction_server.adapters.labelling_config import find_control
from tests.support.serving import LocalLoop, wait_until_served

SENT = json.loads(lzma.decompress(Path(__file__).with_name("label_studio.json.xz").read_bytes()))
TEXT = '<Text name="t" value="$text"/>'
LABELS = '<Labels name="ner" toName="t"><Label value="PER"/><Label value="ORG"/></Labels>'


@pytest.mark.parametrize("task", ["chunk", "classify"])
def test_what_the_real_label_studio_sent_teaches_each_annotation_once(task, tmp_path):
    blank_model(task).save(tmp_path / "model")
    gold, scores, annotations = {text_of(it): it for it in examples_for(task)}, [], 0
    with LocalLoop(tmp_path / "model", tmp_path / "state", api_key=KEY) as loop:
        for sent in SENT[task]:
            if sent["path"].endswith("predict"):
                wait_until_served(loop.client, annotations)
            options = {"headers": sent["headers"], "body": sent["body"].encode(), "redirect": False}
            response = loop.request(sent["method"], sent["path"], **options)
            assert response.status == sent["status"], response.data
            annotations += b'"accepted":true' in response.data
            if sent["path"].endswith("predict"):
                tasks, results = json.loads(sent["body"])["tasks"], response.json()["results"]
                assert all(0 < each["score"] <= 1 for each in results)
                if len(tasks) > 1:
                    scores.append(score(task, results, [gold[it["data"]["body"]] for it in tasks]))
        counts = wait_until_served(loop.client, annotations)["feedback"]
    assert (counts["received"], counts["learned"], counts["duplicate"]) == (41, 40, 1)
    assert scores[-1] > scores[0] + 25


def test_an_update_is_learned_a_bad_text_spoils_no_other_and_a_key_is_needed(tmp_path):
    Model.train(task="chunk", labels=["PER", "ORG"], bits=10).save(tmp_path / "model")
    config, text = config_for("chunk", ["PER", "ORG"]), "Baker Tilly called"
    renaming = {"old": "ORG", "new": "FIRM"}  # The project goes on with the old name.
    with LocalLoop(tmp_path / "model", tmp_path / "state", api_key=KEY, admin_key="ad") as loop:

        def post(route, body, key=KEY):
            headers = urllib3.make_headers(basic_auth=f"anyone:{key}")
            return loop.request("POST", f"/label-studio/{route}", json=body, headers=headers)

        for received, label in enumerate(["PER", "ORG"], 1):
            result = [{"from_name": "answer", "value": {"start": 0, "end": 11, "labels": [label]}}]
            result += [{"from_name": "note", "value": {"text": ["hm"]}}, {"type": "relation"}]
            event = {"action": "ANNOTATION_UPDATED", "annotation": {"id": 1, "result": result}}
            event |= {
                "task": {"data": {"body": text}},
                "project": {"id": 1, "label_config": config},
            }
            assert post("webhook", event, "wrong").status == 401
            assert post("webhook", event).json()["accepted"]
            assert wait_until_served(loop.client, received)["feedback"]["learned"] == received
        tasks = [{"data": {"body": body}} for body in (" ", None, text)]
        loop.request("POST", "/v1/admin/labels/rename", json=renaming, headers={"X-API-Key": "ad"})
        assert (
            loop.request("GET", "/v1/admin/labels", headers={"X-API-Key": "ad"}).json()[1]
            == "B-FIRM"
        )
        *none, found = post("predict", {"tasks": tasks, "label_config": config}).json()["results"]
        assert none == [[], []] and [it["value"]["labels"] for it in found["result"]] == [["ORG"]]
        assert post("predict", {"tasks": tasks[1:2], "label_config": config}).status == 422
        assert post("webhook", {"action": "SOMETHING_NEW", "task": 7}).status == 200
        assert loop.request("GET", "/v1/status", headers={"Authorization": "Basic %"}).status == 401


def test_no_region_that_the_editor_allows_costs_the_annotation(tmp_path):
    Model.train(task="chunk", labels=["PER", "ORG"], bits=10).save(tmp_path / "model")
    text, draw = " Ann  \u200b met Baker Tilly\n", random.Random(0)
    project = {"id": 1, "label_config": config_for("chunk", ["PER", "ORG"])}
    places = [*combinations_with_replacement(range(len(text) + 1), 2)]
    annotations = [draw.sample(places, draw.randrange(1, 5)) for _ in range(40)]
    annotations += [[(4, 8), (12, 17), (0, 5), (12, 23), (9, 9)]] * 3
    with LocalLoop(tmp_path / "model", tmp_path / "state") as loop:
        for number, regions in enumerate(annotations):
            values = [{"start": start, "end": end, "labels": ["PER"]} for start, end in regions]
            result = [{"from_name": "answer", "value": value} for value in values]
            event = {"action": "ANNOTATION_CREATED", "annotation": {"id": number, "result": result}}
            event |= {"task": {"data": {"body": text}}, "project": project}
            assert loop.request("POST", "/label-studio/webhook", json=event).json()["accepted"]
            # Each one cuts the text's tokens anew, so the outcome would depend on their timing.
            counts = wait_until_served(loop.client, number + 1)["feedback"]
        spans = loop.client.predict(text, learn=False).spans
    assert counts["learned"] == len(annotations)
    assert [text[it.start : it.end] for it in spans] == ["Ann", "Baker Tilly"]


def control_in(tags, task="chunk"):
    model = Model.train(task=task, labels=["PER", "ORG"], bits=4)
    return find_control(f"<View>{tags}</View>", model._learner.task)


def test_the_control_that_fits_is_found_among_others():
    other = '<Labels name="mood" toName="t"><Label value="SAD"/></Labels>'
    aliased = LABELS.replace('value="PER"', 'value="Person" alias="PER"')
    control = control_in(f"<View>{other}{aliased}</View>{TEXT.replace('$text', '$mail.body')}")
    assert (control.name, control.text_of({"mail": {"body": "Hi"}})) == ("ner", "Hi")
    with pytest.raises(EventError, match=r"Text tag 't' shows \$mail.body"):
        control.text_of({"mail": "Hi"})


@pytest.mark.parametrize(
    ("tags", "task", "message"),
    [
        (TEXT + LABELS.replace("ORG", "LOC"), "chunk", "Labels tag 'ner' lacks the model's ORG"),
        (TEXT + LABELS.replace("</", '<Label value="X"/></'), "chunk", "tag 'ner' has X"),
        (TEXT.replace("Text", "HyperText") + LABELS, "chunk", "'ner' is for the HyperText tag 't'"),
        (LABELS, "chunk", "'ner' is for nothing"),
        (TEXT.replace("/>", ' valueType="url"/>') + LABELS, "chunk", "Text tag 't' must show"),
        (TEXT + LABELS, "classify", "needs a Choices tag, and the config has Labels 'ner'"),
        (TEXT + '<Choices name="c" toName="t" choice="multiple"/>', "classify", "'c' must take"),
        (TEXT + LABELS, "tag", "not for tag"),
        ("<Text", "chunk", "not XML"),
    ],
)
def test_a_config_that_does_not_fit_is_refused_by_its_tag(tags, task, message):
    with pytest.raises(EventError, match=message):
        control_in(tags, task)
