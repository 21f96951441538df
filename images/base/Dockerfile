# What every sandbox has. The other images start with `ARG BASE` and `FROM ${BASE}`.
ARG BASE=debian:bookworm-slim
FROM ${BASE}

# libnss-unknown names any uid: containers run as the host's user, whom no image knows.
RUN apt-get update \
 && DEBIAN_FRONTEND=noninteractive apt-get install --yes --no-install-recommends \
      ca-certificates git libnss-unknown locales media-types netbase procps python3 \
      python3-venv ripgrep tzdata \
 && for name in en_US en_GB de_DE es_ES fr_FR it_IT ja_JP nl_NL pt_BR ru_RU tr_TR; do \
      localedef -i "$name" -f UTF-8 "$name.UTF-8" || exit 1; \
    done \
 && rm -rf /var/lib/apt/lists/* /var/cache/apt/*.bin /var/cache/apt/archives/*.deb

RUN python3 -m venv /opt/rattler \
 && /opt/rattler/bin/pip install --no-cache-dir --only-binary :all: "py-rattler>=0.30,<0.31"
COPY conda-forge-install /usr/local/bin/
RUN chmod 755 /usr/local/bin/conda-forge-install && install -d -m 777 /workspace

LABEL expert-council.python=system
