# Any prediction server reports for the whole loop. A ServiceMonitor would scrape each of them,
# and count everything several times.
apiVersion: monitoring.coreos.com/v1alpha1
kind: ScrapeConfig
metadata:
  name: streaming-bls
  labels:
    release: kube-prometheus-stack  # That chart selects by the name of its Helm release.
spec:
  scrapeInterval: 15s
  authorization:
    credentials: {name: streaming-bls, key: STREAMING_BLS_API_KEY}
  staticConfigs:
    - targets: ["streaming-bls.streaming-bls.svc:8000"]
      labels: {job: streaming-bls}
