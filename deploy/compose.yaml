# Needs EDDY_APP_TOKEN, EDDY_ADMIN_TOKEN and GRAFANA_PASSWORD. Every port is published on loopback alone.
services:
  eddy:
    build: { context: .., dockerfile: deploy/Dockerfile }
    environment:
      EDDY_APP_TOKEN: ${EDDY_APP_TOKEN:?}
      EDDY_ADMIN_TOKEN: ${EDDY_ADMIN_TOKEN:?}
    ports: ["127.0.0.1:7070:7070"]
    volumes: ["store:/var/lib/eddy"]
    read_only: true
    cap_drop: [ALL]
    security_opt: ["no-new-privileges:true"]
    stop_grace_period: 60s
    restart: unless-stopped

  prometheus:
    image: prom/prometheus:v3.5.0
    ports: ["127.0.0.1:9090:9090"]
    volumes: ["./prometheus:/etc/prometheus:ro", "prometheus:/prometheus"]
    secrets: [eddy_app_token]
    restart: unless-stopped

  grafana:
    image: grafana/grafana:12.1.0
    environment:
      GF_SECURITY_ADMIN_PASSWORD: ${GRAFANA_PASSWORD:?}
    ports: ["127.0.0.1:3000:3000"]
    volumes:
      - ./grafana/datasource.yml:/etc/grafana/provisioning/datasources/eddy.yml:ro
      - ./grafana/provider.yml:/etc/grafana/provisioning/dashboards/eddy.yml:ro
      - ./grafana/dashboard.json:/etc/grafana/dashboards/eddy.json:ro
    restart: unless-stopped

secrets:
  eddy_app_token: { environment: EDDY_APP_TOKEN }

volumes:
  store:
  prometheus:
