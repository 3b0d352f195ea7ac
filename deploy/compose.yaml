# One loop with Kafka, Prometheus and Grafana, published on loopback. See docs/operations.md.
name: streaming-bls

x-image: &image
  image: streaming-bls:0.1.0
  pull_policy: never
  volumes:
    - state:/state
    - kernels:/home/loop/.cache

services:
  kafka:
    image: apache/kafka:4.1.0
    restart: unless-stopped
    ports: ["127.0.0.1:9092:9092"]
    environment:
      KAFKA_NODE_ID: 1
      KAFKA_PROCESS_ROLES: broker,controller
      KAFKA_LISTENERS: INSIDE://:19092,OUTSIDE://:9092,CONTROLLER://:9093
      KAFKA_ADVERTISED_LISTENERS: INSIDE://kafka:19092,OUTSIDE://127.0.0.1:9092
      KAFKA_LISTENER_SECURITY_PROTOCOL_MAP: INSIDE:PLAINTEXT,OUTSIDE:PLAINTEXT,CONTROLLER:PLAINTEXT
      KAFKA_INTER_BROKER_LISTENER_NAME: INSIDE
      KAFKA_CONTROLLER_LISTENER_NAMES: CONTROLLER
      KAFKA_CONTROLLER_QUORUM_VOTERS: 1@localhost:9093
      KAFKA_OFFSETS_TOPIC_REPLICATION_FACTOR: 1
      KAFKA_TRANSACTION_STATE_LOG_REPLICATION_FACTOR: 1
      KAFKA_TRANSACTION_STATE_LOG_MIN_ISR: 1
      KAFKA_LOG_DIRS: /var/lib/kafka/data
      KAFKA_LOG_FLUSH_INTERVAL_MESSAGES: 1  # With no replica, only fsync survives a loss of power.
    volumes:
      - kafka:/var/lib/kafka/data
    healthcheck:
      test: [CMD, /opt/kafka/bin/kafka-broker-api-versions.sh, --bootstrap-server, "kafka:19092"]
      interval: 15s
      start_period: 1m

  # Makes a model to try, unless you have put your own at /state/reference.model.
  reference:
    <<: *image
    build:  # Here alone: two services that build one tag at once collide.
      context: ..
      dockerfile: deploy/Dockerfile
    entrypoint: [sh, -c]
    command:
      - >-
        test -e /state/reference.model ||
        streaming-bls train --task tag generated/news --out /state/reference.model

  loop:
    <<: *image
    command: [serve, --model, /state/reference.model]
    environment:
      STREAMING_BLS_KAFKA: kafka:19092
      STREAMING_BLS_REPLICAS: 2
      STREAMING_BLS_API_KEY: ${STREAMING_BLS_API_KEY:?choose the key for applications}
      STREAMING_BLS_ADMIN_KEY: ${STREAMING_BLS_ADMIN_KEY:?choose the key for changing the model}
    ports: ["127.0.0.1:8000:8000"]
    depends_on:
      kafka: {condition: service_healthy}
      reference: {condition: service_completed_successfully}
    restart: unless-stopped
    init: true
    shm_size: 2gb  # Ray's object store.
    stop_grace_period: 180s  # More than the longest drain.
    cap_drop: [ALL]
    security_opt: ["no-new-privileges:true"]

  prometheus:
    image: prom/prometheus:v3.5.0
    restart: unless-stopped
    command: [--config.file=/etc/prometheus/prometheus.yaml, --storage.tsdb.path=/prometheus]
    ports: ["127.0.0.1:9090:9090"]
    secrets: [api_key]
    volumes:
      - ../dashboards/prometheus:/etc/prometheus:ro
      - prometheus:/prometheus

  grafana:
    image: grafana/grafana:12.1.0
    restart: unless-stopped
    ports: ["127.0.0.1:3000:3000"]
    environment:
      GF_SECURITY_ADMIN_PASSWORD: ${GRAFANA_PASSWORD:?choose the password for Grafana}
      GF_ANALYTICS_REPORTING_ENABLED: "false"
      GF_ANALYTICS_CHECK_FOR_UPDATES: "false"
    volumes:
      - ../dashboards/provisioning:/etc/grafana/provisioning:ro
      - ../dashboards/grafana:/etc/grafana/dashboards:ro
      - grafana:/var/lib/grafana

secrets:
  api_key:
    environment: STREAMING_BLS_API_KEY

volumes:
  state:
  kernels:
  kafka:
  prometheus:
  grafana:
