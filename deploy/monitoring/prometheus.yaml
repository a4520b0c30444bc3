# Prometheus settings for one cluster. Give each further cluster a job of its own, with a name that starts with quoll.

global:
  scrape_interval: 15s
  evaluation_interval: 15s

rule_files: [alerts.yaml]

scrape_configs:
  - job_name: quoll
    static_configs:
      - targets: ["a.example:9644", "b.example:9644", "c.example:9644"]
