# The server, for compose.yaml and kubernetes/server.yaml. BASE is any Debian bookworm image.
ARG BASE=debian:bookworm-slim
FROM ${BASE}

RUN apt-get update \
 && DEBIAN_FRONTEND=noninteractive apt-get install --yes --no-install-recommends \
      ca-certificates git python3 python3-venv \
 && rm -rf /var/lib/apt/lists/* /var/cache/apt/*.bin /var/cache/apt/archives/*.deb

# Trusted by this build, by model calls and, through SSL_CERT_FILE, by the sandboxes' installs.
COPY deploy/certificates /usr/local/share/ca-certificates/operator
RUN for pem in /usr/local/share/ca-certificates/operator/*.pem; do \
      [ ! -f "$pem" ] || mv "$pem" "$pem.crt"; \
    done \
 && update-ca-certificates
ENV SSL_CERT_FILE=/etc/ssl/certs/ca-certificates.crt \
    VIRTUAL_ENV=/opt/expert-council \
    PATH=/opt/expert-council/bin:$PATH \
    XDG_CONFIG_HOME=/etc \
    EXPERT_COUNCIL_DATA_DIR=/var/lib/expert-council

# Dependencies first, so that a change to the source does not install them again.
ARG EXTRA=""
COPY pyproject.toml constraints.txt /usr/src/expert-council/
RUN cd /usr/src/expert-council \
 && python3 -m venv "$VIRTUAL_ENV" \
 && pip install --no-cache-dir --cert "$SSL_CERT_FILE" --only-binary :all: "uv>=0.9,<1" \
 && uv pip install --no-cache --compile-bytecode -c constraints.txt -r pyproject.toml \
      ${EXTRA:+--extra "$EXTRA"}
COPY . /usr/src/expert-council/
RUN uv pip install --no-cache --compile-bytecode --no-deps /usr/src/expert-council

# The user of kubernetes/server.yaml.
RUN echo "server:x:10001:10001::/home/server:/bin/sh" >>/etc/passwd

CMD ["expert-council", "serve", "--http", "0.0.0.0:8765"]
