ARG BASE
FROM ${BASE}

# Empty, or a version in conda's notation such as `=9`.
ARG DOTNET_VERSION=""
RUN conda-forge-install /opt/dotnet \
      "dotnet-sdk${DOTNET_VERSION:-=8}" "dotnet-aspnetcore${DOTNET_VERSION:-=8}"
ENV DOTNET_ROOT=/opt/dotnet/lib/dotnet PATH=/opt/dotnet/lib/dotnet:$PATH \
    DOTNET_CLI_TELEMETRY_OPTOUT=1 DOTNET_NOLOGO=1 DOTNET_ROLL_FORWARD=Major

# Empty, or the release that a global.json pins. Few are packaged, so ours also takes that name.
ARG PINNED_SDK=""
RUN cd "$DOTNET_ROOT/sdk" \
 && if [ -n "$PINNED_SDK" ] && [ ! -e "$PINNED_SDK" ]; then ln -s "$(ls | tail -n 1)" "$PINNED_SDK"; fi
