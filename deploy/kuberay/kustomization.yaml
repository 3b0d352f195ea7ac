# One loop on a KubeRay cluster, with a Kafka that you already run. See docs/operations.md.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
namespace: streaming-bls
resources:
  - cluster.yaml
  - service.yaml
  - storage.yaml
  - scraping.yaml  # These two need the Prometheus Operator.
  - alerts.yaml
configMapGenerator:
  - name: streaming-bls
    files: [loop.toml, wait_for_workers.py]
secretGenerator:
  - name: streaming-bls
    envs: [secrets.env]
# Kustomize does not rewrite names inside custom resources.
generatorOptions:
  disableNameSuffixHash: true
