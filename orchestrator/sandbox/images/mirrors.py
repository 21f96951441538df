"""The operator's mirrors, proxy and certificates, in the forms that package managers read."""

import os
from pathlib import Path

from orchestrator.config.sandbox import SandboxSettings
from orchestrator.domain.errors import ConfigError
from orchestrator.sandbox.credentials import bare_address

_NPM_VARIABLES = ("NPM_CONFIG_REGISTRY", "YARN_NPM_REGISTRY_SERVER")
_CA_VARIABLES = (
    "SSL_CERT_FILE", "REQUESTS_CA_BUNDLE", "CURL_CA_BUNDLE", "PIP_CERT", "GIT_SSL_CAINFO",
    "NODE_EXTRA_CA_CERTS", "CARGO_HTTP_CAINFO", "HEX_CACERTS_PATH", "COMPOSER_CAFILE",
)  # fmt: skip


def ca_bundle(settings: SandboxSettings) -> bytes | None:
    named = settings.ca_bundle or os.environ.get("SSL_CERT_FILE")
    if not named:
        return None
    try:
        return Path(named).expanduser().read_bytes()
    except OSError as error:
        source = "sandbox.ca_bundle" if settings.ca_bundle else "SSL_CERT_FILE"
        raise ConfigError(
            f"The CA bundle {named} cannot be read ({error.strerror}); correct {source}."
        ) from error


def proxy_variables(settings: SandboxSettings) -> dict[str, str]:
    values = {
        "http_proxy": settings.proxy,
        "https_proxy": settings.proxy,
        "no_proxy": settings.no_proxy,
    }
    return {key: value for name, value in values.items() if value for key in (name, name.upper())}


def download_variables(settings: SandboxSettings, ca_path: str | None) -> dict[str, str]:
    """`ca_path` is where the container finds the bundle."""
    mirrors = settings.mirrors
    values = {
        **dict.fromkeys(_CA_VARIABLES, ca_path),
        **dict.fromkeys(("PIP_INDEX_URL", "UV_DEFAULT_INDEX"), mirrors.pypi),
        **dict.fromkeys(_NPM_VARIABLES, mirrors.npm),
        "CONDA_FORGE_MIRROR": mirrors.conda_forge,
        "GOPROXY": mirrors.go,
    }
    given = {name: value for name, value in values.items() if value} | settings.download_env
    # These tools would write a password into node_modules, so they get it from `login_files`.
    return {n: bare_address(v) if n.upper() in _NPM_VARIABLES else v for n, v in given.items()}
