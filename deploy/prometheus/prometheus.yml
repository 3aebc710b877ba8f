global:
  scrape_interval: 15s
  evaluation_interval: 15s

rule_files: [alerts.yml]

scrape_configs:
  - job_name: eddy
    authorization:
      credentials_file: /run/secrets/eddy_app_token
    static_configs:
      - targets: ["eddy:7070"]
    # So that a rehearsal's alerts can be told from real ones.
    metric_relabel_configs:
      - { source_labels: [model], regex: "drill-.*", target_label: drill, replacement: "true" }
