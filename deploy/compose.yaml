# Three NATS servers, two daemons, four workers and the web UI. docs/guides/deployment.md says how to use them.
name: freshet

x-nats: &nats
  image: nats:2.15.3-alpine
  command: [--config, /etc/freshet/nats.conf]
  restart: unless-stopped

x-nats-variables: &nats-variables
  NATS_LISTEN: 0.0.0.0:4222
  NATS_MONITOR: 0.0.0.0:8222
  NATS_CLUSTER_LISTEN: 0.0.0.0:6222
  NATS_DATA: /data
  NATS_ROUTES: >-
    ["nats://route:${ROUTE_PASSWORD:?}@nats1:6222", "nats://route:${ROUTE_PASSWORD:?}@nats2:6222",
    "nats://route:${ROUTE_PASSWORD:?}@nats3:6222"]
  # The inner quotes keep a password that starts with a digit from being read as a number.
  NATS_ROUTE_PASSWORD: '"${ROUTE_PASSWORD:?}"'
  NATS_DAEMON_PASSWORD: '"${DAEMON_PASSWORD:?}"'
  NATS_WORKER_PASSWORD: '"${WORKER_PASSWORD:?}"'
  NATS_VIEWER_PASSWORD: '"${VIEWER_PASSWORD:?}"'

x-freshet: &freshet
  build: { context: .., dockerfile: deploy/Dockerfile }
  depends_on: [nats1, nats2, nats3]
  restart: unless-stopped
  # Longer than --grace.
  stop_grace_period: 330s

services:
  nats1:
    <<: *nats
    environment: { <<: *nats-variables, NATS_NAME: nats1 }
    volumes: [".:/etc/freshet:ro", "nats1:/data"]
  nats2:
    <<: *nats
    environment: { <<: *nats-variables, NATS_NAME: nats2 }
    volumes: [".:/etc/freshet:ro", "nats2:/data"]
  nats3:
    <<: *nats
    environment: { <<: *nats-variables, NATS_NAME: nats3 }
    volumes: [".:/etc/freshet:ro", "nats3:/data"]

  daemon:
    <<: *freshet
    command: [daemon, --no-worker, --no-web, --public-url, "http://localhost:4747", --retention, 400d]
    deploy: { replicas: 2 }
    environment:
      FRESHET_STORE: nats://nats1,nats2,nats3
      FRESHET_NATS_USER: daemon
      FRESHET_NATS_PASSWORD: ${DAEMON_PASSWORD:?}

  # Browsers reach it as localhost, and other services, such as Prometheus, as web.
  web:
    <<: *freshet
    command: [web, --listen, "0.0.0.0:4747", --public-url, "http://localhost:4747", --public-url, "http://web:4747"]
    ports: ["127.0.0.1:4747:4747"]
    environment:
      FRESHET_STORE: nats://nats1,nats2,nats3
      FRESHET_NATS_USER: daemon
      FRESHET_NATS_PASSWORD: ${DAEMON_PASSWORD:?}

  worker:
    <<: *freshet
    command: [worker, --work-dir, /work, --grace, 5m]
    deploy: { replicas: 4 }
    # Shared, for graphs whose tasks pass files to each other.
    volumes: ["work:/work"]
    environment:
      FRESHET_STORE: nats://nats1,nats2,nats3
      FRESHET_NATS_USER: worker
      FRESHET_NATS_PASSWORD: ${WORKER_PASSWORD:?}

volumes:
  nats1:
  nats2:
  nats3:
  work:
