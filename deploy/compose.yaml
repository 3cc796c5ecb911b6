# Two gateways on one ledger, serving the sample clinic, with Prometheus and Grafana.
# Every port is published on this machine's loopback only, since the gateways have no certificate.
name: epsiledger

x-image: &image
  image: epsiledger
  build: {context: .., dockerfile: deploy/Dockerfile}
  pull_policy: never
  read_only: true
  cap_drop: [ALL]
  security_opt: ["no-new-privileges:true"]

x-gateway: &gateway
  <<: *image
  command: [serve, /data/policy.yaml, --host, 0.0.0.0, --pg-port, "5433", --without-tls]
  environment:
    EPSILEDGER_LEDGER: postgresql://epsiledger:${LEDGER_PASSWORD:?write it in deploy/.env}@ledger/epsiledger
    EPSILEDGER_ERASURE_KEY: ${ERASURE_KEY:?write it in deploy/.env}
    EPSILEDGER_METRICS_TOKEN: ${METRICS_TOKEN:?write it in deploy/.env}
  networks: [default, ledger]
  volumes: ["data:/data:ro"]
  tmpfs: [/tmp]
  restart: unless-stopped
  stop_grace_period: 1m
  depends_on:
    ledger: {condition: service_healthy}
    sample: {condition: service_completed_successfully}
  healthcheck:
    test: [CMD, python, -c, "import httpx; httpx.get('http://127.0.0.1:8470/healthz').raise_for_status()"]
    interval: 15s
    start_period: 1m

services:
  gateway-1:
    <<: *gateway
    ports: ["127.0.0.1:8470:8470", "127.0.0.1:5433:5433"]

  gateway-2:
    <<: *gateway
    ports: ["127.0.0.1:8471:8470", "127.0.0.1:5434:5433"]

  sample:
    <<: *image
    command: [sample, /data]
    volumes: ["data:/data"]

  ledger:
    image: postgres:17
    environment:
      POSTGRES_USER: epsiledger
      POSTGRES_PASSWORD: ${LEDGER_PASSWORD:?write it in deploy/.env}
    networks: [ledger]
    volumes: ["ledger:/var/lib/postgresql/data"]
    restart: unless-stopped
    healthcheck:
      test: [CMD, pg_isready, --host, 127.0.0.1, --username, epsiledger]
      interval: 3s
      retries: 20

  prometheus:
    image: prom/prometheus:v3.5.0
    volumes:
      - ./prometheus.yml:/etc/prometheus/prometheus.yml:ro
      - ../dashboards/prometheus/alerts.yml:/etc/prometheus/alerts.yml:ro
      - metrics:/prometheus
    secrets: [metrics-token]
    ports: ["127.0.0.1:9090:9090"]
    restart: unless-stopped

  grafana:
    image: grafana/grafana:12.1.0
    environment:
      GF_SECURITY_ADMIN_PASSWORD: ${GRAFANA_PASSWORD:?write it in deploy/.env}
      GF_ANALYTICS_REPORTING_ENABLED: "false"
    volumes:
      - ./grafana:/etc/grafana/provisioning:ro
      - ../dashboards/grafana:/etc/grafana/dashboards:ro
    ports: ["127.0.0.1:3000:3000"]
    restart: unless-stopped

networks:
  ledger: {internal: true}  # only the gateways reach it

secrets:
  metrics-token: {environment: METRICS_TOKEN}

volumes:
  data:
  ledger:
  metrics:
