global:
  scrape_interval: 5s
  evaluation_interval: 15s

rule_files: [alerts.yml]

scrape_configs:
  - job_name: seawall
    static_configs:
      - targets: ["node-1:8081", "node-2:8081"]
