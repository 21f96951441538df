ARG BASE
FROM ${BASE}

RUN apt-get update \
 && DEBIAN_FRONTEND=noninteractive apt-get install --yes --no-install-recommends \
      g++ gcc libc6-dev make pkg-config python-is-python3 python3-dev \
 && rm -rf /var/lib/apt/lists/* /var/cache/apt/*.bin /var/cache/apt/archives/*.deb

RUN python3 -m venv /opt/uv \
 && /opt/uv/bin/pip install --no-cache-dir --only-binary :all: "uv>=0.9,<1" \
 && ln -s /opt/uv/bin/uv /opt/uv/bin/uvx /usr/local/bin/

# Empty for Debian's Python; otherwise a version such as 3.13, which then comes first on the path.
# That build names a static library that it lacks. For uWSGI and the like, the shared one serves.
ARG PYTHON_VERSION=""
RUN if [ -n "$PYTHON_VERSION" ]; then \
      conda-forge-install /opt/python "python=$PYTHON_VERSION" \
      && { /opt/python/bin/python -m compileall -q -j 0 /opt/python/lib >/dev/null || true; } \
      && cd "$(/opt/python/bin/python3-config --configdir)" \
      && library=$(basename /opt/python/lib/libpython3.*.so .so) \
      && { [ -e "$library.a" ] || ln -s "../../$library.so" "$library.a"; }; \
    fi
ENV PATH=/opt/python/bin:$PATH UV_PYTHON_DOWNLOADS=never
