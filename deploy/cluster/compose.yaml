# Three replicas on three JetStream servers, for trying a cluster on one machine.
# Needs EDDY_APP_TOKEN, EDDY_ADMIN_TOKEN and NATS_TOKEN, which must start with a letter and hold only letters and digits.
x-routes: &routes
  NATS_TOKEN: ${NATS_TOKEN:?}
  NATS_ROUTE_1: nats://nats-1:6222
  NATS_ROUTE_2: nats://nats-2:6222
  NATS_ROUTE_3: nats://nats-3:6222

x-nats: &nats
  image: nats:2.11
  command: [--config, /etc/nats/nats.conf]
  configs: [{ source: nats, target: /etc/nats/nats.conf }]
  restart: unless-stopped

x-eddy: &eddy
  build: { context: ../.., dockerfile: deploy/Dockerfile }
  environment:
    EDDY_APP_TOKEN: ${EDDY_APP_TOKEN:?}
    EDDY_ADMIN_TOKEN: ${EDDY_ADMIN_TOKEN:?}
    EDDY_JOURNAL: nats://${NATS_TOKEN:?}@nats-1:4222,nats://nats-2:4222,nats://nats-3:4222
  depends_on: [nats-1, nats-2, nats-3]
  read_only: true
  cap_drop: [ALL]
  security_opt: ["no-new-privileges:true"]
  restart: unless-stopped

services:
  nats-1: { <<: *nats, environment: { <<: *routes, NATS_NAME: nats-1 }, volumes: ["nats-1:/data"] }
  nats-2: { <<: *nats, environment: { <<: *routes, NATS_NAME: nats-2 }, volumes: ["nats-2:/data"] }
  nats-3: { <<: *nats, environment: { <<: *routes, NATS_NAME: nats-3 }, volumes: ["nats-3:/data"] }
  eddy-1: { <<: *eddy, ports: ["127.0.0.1:7071:7070"], volumes: ["eddy-1:/var/lib/eddy"] }
  eddy-2: { <<: *eddy, ports: ["127.0.0.1:7072:7070"], volumes: ["eddy-2:/var/lib/eddy"] }
  eddy-3: { <<: *eddy, ports: ["127.0.0.1:7073:7070"], volumes: ["eddy-3:/var/lib/eddy"] }

configs:
  nats: { file: ./nats.conf }

volumes:
  nats-1:
  nats-2:
  nats-3:
  eddy-1:
  eddy-2:
  eddy-3:
