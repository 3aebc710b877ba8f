apiVersion: 1
providers:
  - { name: Eddy, type: file, options: { path: /etc/grafana/dashboards } }
