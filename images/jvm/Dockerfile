ARG BASE
FROM ${BASE}

# Empty, or a version in conda's notation such as `>=25`.
ARG JAVA_VERSION=""
RUN conda-forge-install /opt/jvm "openjdk${JAVA_VERSION:-=21}" maven gradle \
 && rm -rf /opt/jvm/include /opt/jvm/share/doc /opt/jvm/share/man /opt/jvm/lib/jvm/lib/src.zip
ENV JAVA_HOME=/opt/jvm/lib/jvm PATH=/opt/jvm/bin:$PATH

# Empty, or a second Java for Gradle to compile and test with. It looks for those in /usr/lib/jvm.
ARG TOOLCHAIN_VERSION=""
RUN if [ -n "$TOOLCHAIN_VERSION" ]; then \
      conda-forge-install /opt/jvm-toolchain "openjdk$TOOLCHAIN_VERSION" \
      && mkdir -p /usr/lib/jvm \
      && ln -s "$(dirname "$(dirname "$(readlink -f /opt/jvm-toolchain/bin/javac)")")" /usr/lib/jvm/toolchain; \
    fi
