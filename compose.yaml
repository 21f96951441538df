# The MCP server over HTTP, and the page. See docs/deployment.md.
services:
  council: &council
    build: &build
      context: .
      dockerfile: deploy/Dockerfile
      args:
        BASE: ${EXPERT_COUNCIL_BASE_IMAGE:-debian:bookworm-slim}
    command: [expert-council, serve, --http, "0.0.0.0:8765", --root, "${EXPERT_COUNCIL_PROJECTS}"]
    environment:
      EXPERT_COUNCIL_HTTP_TOKEN: ${EXPERT_COUNCIL_HTTP_TOKEN:?set it to a long random secret}
      EXPERT_COUNCIL_HTTP_HOSTS: ${EXPERT_COUNCIL_HTTP_HOSTS:-}
      EXPERT_COUNCIL_BUILT_IN_ADDRESSES: ${EXPERT_COUNCIL_BUILT_IN_ADDRESSES:-}
    ports:
      - "${EXPERT_COUNCIL_PUBLISH:-127.0.0.1:8765}:8765"
    volumes:
      # The engine has no such path, so sandboxes get their trees by copy.
      - state:/var/lib/expert-council
      # At its own path, so that a workspace means the same to a host and to the server.
      - type: bind
        source: ${EXPERT_COUNCIL_PROJECTS:?set it to the absolute path of your projects folder}
        target: ${EXPERT_COUNCIL_PROJECTS}
      - type: bind
        source: ${EXPERT_COUNCIL_CONFIG_DIR:-./deploy/config}
        target: /etc/expert-council
        read_only: true
      - type: bind
        source: ${EXPERT_COUNCIL_ENGINE_SOCKET:-/var/run/docker.sock}
        target: /var/run/docker.sock
    extra_hosts:
      - host.docker.internal:host-gateway
    healthcheck:
      test:
        - CMD
        - python
        - -c
        - from urllib.request import *; build_opener(ProxyHandler({})).open("http://127.0.0.1:8765/health")
      interval: 10s
      start_period: 30s
    init: true
    restart: unless-stopped
    # Running experts get up to 20 s to store their patches.
    stop_grace_period: 30s

  page:
    <<: *council
    command: [expert-council, ui, --no-open, --hide-secret, --host, 0.0.0.0, --port, "${EXPERT_COUNCIL_PAGE_PORT:-8767}"]
    ports:
      # The same port on both sides, so that the address that it prints works outside.
      - "127.0.0.1:${EXPERT_COUNCIL_PAGE_PORT:-8767}:${EXPERT_COUNCIL_PAGE_PORT:-8767}"
    healthcheck:
      disable: true

  scripted-model:
    profiles: [demo]
    build: *build
    command: [python, -m, orchestrator.demo, --host, 0.0.0.0, --port, "8766"]
    user: nobody
    init: true

volumes:
  state:
