"""Apply the manifests to a real Kubernetes API server on loopback, which runs no pod.

    unshare --map-root-user --net sh -c 'ip link set lo up; python deploy/kuberay/apply_locally.py'

It needs etcd, kube-apiserver, kubectl and openssl. The operators' resource types are declared
without their schemas, so the two pod templates are also submitted as pods, under the `restricted`
security standard.
"""

import json
import shutil
import subprocess
import time
from contextlib import ExitStack
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import yaml

_ETCD, _NAMESPACE = "http://127.0.0.1:2379", "streaming-bls"
_CUSTOM_FILES = ("cluster.yaml", "scraping.yaml", "alerts.yaml")


def kubectl(folder: Path, *arguments: str, given: Any = None, check: bool = True) -> int:
    server = ["--server=https://127.0.0.1:6443", "--token=local", f"--namespace={_NAMESPACE}"]
    server += [f"--certificate-authority={folder}/apiserver.crt", f"--cache-dir={folder}/cache"]
    command = ["kubectl", *server, "--warnings-as-errors", *arguments]
    errors = None if check else subprocess.DEVNULL
    sent = json.dumps(given).encode()
    return subprocess.run(command, input=sent, stderr=errors, check=check, cwd=folder).returncode


def start_servers(folder: Path, stack: ExitStack) -> None:
    subprocess.run(["openssl", "genrsa", "-out", folder / "key"], check=True)
    (folder / "tokens").write_text("local,admin,1,system:masters\n")
    api_server = [
        *("kube-apiserver", f"--etcd-servers={_ETCD}", "--cert-dir=.", "--token-auth-file=tokens"),
        *("--bind-address=127.0.0.1", "--advertise-address=127.0.0.1"),
        *("--endpoint-reconciler-type=none", "--service-cluster-ip-range=10.96.0.0/24"),
        *("--service-account-key-file=key", "--service-account-signing-key-file=key"),
        "--service-account-issuer=local",
    ]
    for command in (["etcd"], api_server):
        server = stack.enter_context(
            subprocess.Popen(command, cwd=folder, stderr=subprocess.DEVNULL)
        )
        stack.callback(server.kill)
    while kubectl(folder, "get", "--raw=/readyz", check=False):
        if server.poll() is not None:
            raise SystemExit("kube-apiserver did not start")
        time.sleep(1)


def declaration(resource: dict[str, Any]) -> dict[str, Any]:
    (group, version), plural = resource["apiVersion"].split("/"), f"{resource['kind'].lower()}s"
    schema = {"openAPIV3Schema": {"type": "object", "x-kubernetes-preserve-unknown-fields": True}}
    return {
        "apiVersion": "apiextensions.k8s.io/v1",
        "kind": "CustomResourceDefinition",
        "metadata": {"name": f"{plural}.{group}"},
        "spec": {
            "group": group,
            "scope": "Namespaced",
            "names": {"kind": resource["kind"], "plural": plural},
            "versions": [{"name": version, "served": True, "storage": True, "schema": schema}],
        },
    }


def main() -> None:
    with TemporaryDirectory() as scratch, ExitStack() as stack:
        folder = shutil.copytree(Path(__file__).parent, Path(scratch, "kuberay"))
        (folder / "secrets.env").write_text("STREAMING_BLS_API_KEY=a\nRAY_AUTH_TOKEN=b\n")
        start_servers(folder, stack)
        custom = [yaml.safe_load((folder / name).read_text()) for name in _CUSTOM_FILES]
        for resource in custom:
            kubectl(folder, "apply", "-f", "-", given=declaration(resource))
        kubectl(folder, "wait", "--for=condition=Established", "crd", "--all")
        kubectl(folder, "create", "namespace", _NAMESPACE)
        restricted = "pod-security.kubernetes.io/enforce=restricted"
        kubectl(folder, "label", "namespace", _NAMESPACE, restricted)
        kubectl(folder, "create", "serviceaccount", "default")
        kubectl(folder, "apply", "--validate=strict", "-k", ".")
        cluster = custom[0]["spec"]
        for at, group in enumerate([cluster["headGroupSpec"], *cluster["workerGroupSpecs"]]):
            pod = {"apiVersion": "v1", "kind": "Pod", "spec": group["template"]["spec"]}
            pod["metadata"] = {"name": f"group-{at}"}
            kubectl(folder, "create", "--validate=strict", "-f", "-", given=pod)


if __name__ == "__main__":
    main()
