"""The OpenAPI document, as the tools that make clients from it see it."""

import json
import shutil
import subprocess

import openapi_spec_validator

from tests.support.javascript import FOLDER, installed


def test_the_document_is_valid_and_no_operation_id_occurs_twice(loop):
    document = loop.request("GET", "/openapi.json").json()
    openapi_spec_validator.validate(document)
    ids = [each["operationId"] for path in document["paths"].values() for each in path.values()]
    assert len(ids) == len(set(ids)) > 20


def test_a_typescript_client_compiles_under_strict_and_runs(loop, tmp_path):
    generate, compile_ = installed(".bin/openapi-typescript"), installed(".bin/tsc")
    (tmp_path / "node_modules").symlink_to(FOLDER / "node_modules")
    for name in ("client.ts", "package.json"):
        shutil.copy(FOLDER / name, tmp_path)
    (tmp_path / "openapi.json").write_bytes(loop.client.call("GET", "/openapi.json"))
    subprocess.run([generate, "openapi.json", "-o", "schema.ts"], cwd=tmp_path, check=True)
    strict = ["--strict", "--skipLibCheck", "--module", "nodenext", "--target", "es2022"]
    subprocess.run([compile_, *strict, "client.ts"], cwd=tmp_path, check=True)
    printed = subprocess.check_output(["node", "client.js", loop.url], cwd=tmp_path)
    assert json.loads(printed) == {
        "one": ["He", "runs"],
        "many": [["a"], "invalid_request"],
        "either": ["b"],
        "outcome": "learned",
        "explained": "runs",
        "rejected": 0,
        "refused": "invalid_feedback",
    }


def test_a_route_for_one_shape_refuses_the_other(loop):
    for path, body in (("/v1/predict-one", [{"text": "a"}]), ("/v1/feedback-many", {"id": "a"})):
        response = loop.request("POST", path, json=body)
        assert response.status == 422 and "this route takes" in response.json()["error"]["message"]
