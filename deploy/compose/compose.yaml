# Two nodes on one Redis in front of the sample shop, with Prometheus and Grafana.
#   SEAWALL_TOKEN=some-long-secret docker compose -f deploy/compose/compose.yaml up --build
name: seawall

x-seawall: &seawall
  build: ../..
  read_only: true
  cap_drop: [ALL]

x-node: &node
  <<: *seawall
  environment:
    SEAWALL_TOKEN: ${SEAWALL_TOKEN:?set SEAWALL_TOKEN to a secret for the admin port}
  volumes:
    # The folder, not the file: an editor that saves by renaming would leave a mounted file unchanged.
    - ./seawall:/etc/seawall:ro
  depends_on: [redis, shop]
  stop_grace_period: 35s

services:
  node-1:
    <<: *node
    ports: ["127.0.0.1:8080:8080", "127.0.0.1:8081:8081"]

  node-2:
    <<: *node
    ports: ["127.0.0.1:8090:8080", "127.0.0.1:8091:8081"]

  shop:
    <<: *seawall
    command: [demo, --shop-only, --shop, "0.0.0.0:3000"]
    healthcheck:
      test: [CMD, seawall, health, --admin, "127.0.0.1:3000"]

  redis:
    image: redis:7.4-alpine
    command: [redis-server, --save, "", --maxmemory, 256mb, --maxmemory-policy, volatile-lru]

  prometheus:
    image: prom/prometheus:v3.5.0
    ports: ["127.0.0.1:9090:9090"]
    volumes:
      - ../prometheus:/etc/prometheus:ro

  grafana:
    image: grafana/grafana:12.1.0
    ports: ["127.0.0.1:3001:3000"]
    environment:
      GF_AUTH_ANONYMOUS_ENABLED: "true"
      GF_DASHBOARDS_DEFAULT_HOME_DASHBOARD_PATH: /etc/grafana/dashboards/seawall.json
    volumes:
      - ../grafana/seawall.json:/etc/grafana/dashboards/seawall.json:ro
      - ../grafana/datasource.yaml:/etc/grafana/provisioning/datasources/prometheus.yaml:ro
    depends_on: [prometheus]
