global:
  scrape_interval: 5s
  evaluation_interval: 15s

rule_files:
  - alerts.yaml

scrape_configs:
  - job_name: streaming-bls
    authorization:
      credentials_file: /run/secrets/api_key
    # Any prediction server reports for its whole loop, so list one target for each loop.
    static_configs:
      - targets: ["loop:8000"]
