"""The Dockerfile, Compose file and KubeRay manifests: their schemas, commands and settings."""

import re
import shlex
import subprocess
import sys
import tomllib
from pathlib import Path

import click
import kubernetes_validate
import pytest
import yaml
from ray.scripts import scripts as ray_commands

from streaming_bls.cli import serve, train
from streaming_bls.cli.options import SettingsCommand
from streaming_bls.cluster.actor_pool import LONGEST_STOP_S

ROOT = Path(__file__).parents[2]
DEPLOY, KUBERAY = ROOT / "deploy", ROOT / "deploy" / "kuberay"
KUBERNETES = "1.33"
PROJECT = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
IMAGE = f"streaming-bls:{PROJECT['version']}"
SERVICES = yaml.safe_load((DEPLOY / "compose.yaml").read_text())["services"]
CLUSTER = yaml.safe_load((KUBERAY / "cluster.yaml").read_text())["spec"]
HEAD, (WORKERS,) = CLUSTER["headGroupSpec"], CLUSTER["workerGroupSpecs"]
DOCKERFILE = [
    line.split(maxsplit=1)
    for line in (DEPLOY / "Dockerfile").read_text().replace("\\\n", " ").splitlines()
    if line and not line.startswith("#")
]
LAST = dict(DOCKERFILE)
IMAGE_VARIABLES = dict(pair.split("=", 1) for pair in LAST["ENV"].split())
SECRETS = dict(
    re.findall(r"^(\w+)=\$\((openssl).*\)$", (ROOT / "docs/operations.md").read_text(), re.M)
)


@pytest.fixture
def accepted(monkeypatch):
    """What a command would be given, through the product's own parsing and checks."""

    def parse(arguments, variables):
        module = {"serve": serve, "train": train}[arguments[0]]
        command, given = SettingsCommand(arguments[0], module.command), {}
        command.function = lambda **values: given.update(values)
        known = {each.variable for each in SettingsCommand("serve", serve.command).settings}
        for name, value in (IMAGE_VARIABLES | variables).items():
            if name.startswith("STREAMING_BLS_"):
                assert name in known
                monkeypatch.setenv(name, name if name.endswith("_KEY") else str(value))
        command.main(arguments[1:], standalone_mode=False)
        return given

    return parse


def test_the_image_is_not_root_and_copies_what_it_needs():
    assert re.fullmatch(r"[1-9]\d*:[1-9]\d*", LAST["USER"])
    assert yaml.safe_load(LAST["ENTRYPOINT"]) == list(PROJECT["scripts"])
    copies = [rest.split() for word, rest in DOCKERFILE if word == "COPY" and "--from" not in rest]
    copied = {name for names in copies for name in names[:-1]}
    let_in = re.findall(r"^!(.*)", (DEPLOY / "Dockerfile.dockerignore").read_text(), re.M)
    assert copied == set(let_in) >= {"pyproject.toml", PROJECT["readme"], "streaming_bls"}
    assert all((ROOT / name).exists() for name in copied)


def test_compose_fits_its_schema_and_mounts_what_exists():
    check = [sys.executable, "-m", "check_jsonschema", "--builtin-schema", "vendor.compose-spec"]
    subprocess.run([*check, DEPLOY / "compose.yaml"], check=True)
    for service in SERVICES.values():
        assert all(port.startswith("127.0.0.1:") for port in service.get("ports", ()))
        for volume in service["volumes"]:
            assert not volume.startswith(".") or (DEPLOY / volume.split(":")[0]).is_dir()


def test_the_product_accepts_composes_commands(accepted):
    loop = SERVICES["loop"]
    given = accepted(loop["command"], loop["environment"])
    assert loop["image"] == IMAGE
    assert given["log"].kafka in SERVICES["kafka"]["environment"]["KAFKA_ADVERTISED_LISTENERS"]
    scraped = (ROOT / "dashboards/prometheus/prometheus.yaml").read_text()
    assert f'"loop:{given["serving"].port}"' in scraped
    training = shlex.split(SERVICES["reference"]["command"][0].partition("streaming-bls ")[2])
    assert Path(accepted(training, {})["out"]) == given["model"]


def test_compose_builds_once_and_its_kafka_flushes():
    assert sum("build" in service for service in SERVICES.values()) == 1
    assert SERVICES["kafka"]["environment"]["KAFKA_LOG_FLUSH_INTERVAL_MESSAGES"] == 1


def test_every_grace_period_outlasts_the_drain():
    periods = [it["template"]["spec"]["terminationGracePeriodSeconds"] for it in (HEAD, WORKERS)]
    periods.append(int(SERVICES["loop"]["stop_grace_period"].removesuffix("s")))
    assert min(periods) > LONGEST_STOP_S + 30


def test_the_prometheus_operator_selects_the_scraping_and_the_alerts():
    for name in ("scraping.yaml", "alerts.yaml"):
        metadata = yaml.safe_load((KUBERAY / name).read_text())["metadata"]
        assert metadata["labels"] == {"release": "kube-prometheus-stack"}


def test_a_misspelt_flag_would_be_noticed(accepted):
    with pytest.raises(click.UsageError):
        accepted(["serve", "--replicaz", "2"], SERVICES["loop"]["environment"])


def test_kubernetes_resources_and_pods_fit_their_schemas():
    names = yaml.safe_load((KUBERAY / "kustomization.yaml").read_text())["resources"]
    resources = [yaml.safe_load((KUBERAY / name).read_text()) for name in names]
    pods = [
        {"apiVersion": "v1", "kind": "Pod", "metadata": {"name": "pod"}, **group["template"]}
        for group in (HEAD, WORKERS)
    ]
    built_in = [each for each in resources + pods if each["apiVersion"] == "v1"]
    assert len(built_in) == 4
    for resource in built_in:
        kubernetes_validate.validate(resource, KUBERNETES, strict=True)
    for pod in pods:
        volumes = {volume["name"] for volume in pod["spec"]["volumes"]}
        for container in pod["spec"]["containers"]:
            assert container["image"] == IMAGE
            assert {mount["name"] for mount in container["volumeMounts"]} <= volumes


def test_ray_and_the_product_accept_the_clusters_commands(accepted):
    flags = {flag for option in ray_commands.start.params for flag in option.opts}
    assert {f"--{name}" for name in HEAD["rayStartParams"] | WORKERS["rayStartParams"]} <= flags
    script = HEAD["template"]["spec"]["containers"][1]["args"][0]
    arguments = shlex.split(script.partition("exec streaming-bls ")[2])
    given = accepted([a.replace("/etc/streaming-bls", str(KUBERAY)) for a in arguments], SECRETS)
    worker = WORKERS["template"]["spec"]["containers"][0]
    assert given["serving"].api_key and given["serving"].admin_key and "RAY_AUTH_TOKEN" in SECRETS
    assert given["serving"].port == worker["ports"][0]["containerPort"]
    assert given["serving"].replicas == WORKERS["replicas"]
    selector = yaml.safe_load((KUBERAY / "service.yaml").read_text())["spec"]["selector"]
    assert selector == WORKERS["template"]["metadata"]["labels"]
