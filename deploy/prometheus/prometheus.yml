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
