apiVersion: 1
providers:
  - name: streaming-bls
    folder: streaming-bls
    type: file
    options:
      path: /etc/grafana/dashboards
