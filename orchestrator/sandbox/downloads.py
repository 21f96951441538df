"""The operator's mirrors, proxy, certificates and credentials, as package managers read them."""

import base64
import json
import os
import re
from pathlib import Path
from urllib.parse import SplitResult, unquote, urlsplit

from orchestrator.config.sandbox import SandboxSettings
from orchestrator.domain.errors import ConfigError

_NPM_VARIABLES = ("NPM_CONFIG_REGISTRY", "PNPM_CONFIG_REGISTRY", "YARN_NPM_REGISTRY_SERVER")
_CA_VARIABLES = (
    "SSL_CERT_FILE", "REQUESTS_CA_BUNDLE", "CURL_CA_BUNDLE", "PIP_CERT", "GIT_SSL_CAINFO",
    "NODE_EXTRA_CA_CERTS", "CARGO_HTTP_CAINFO", "HEX_CACERTS_PATH", "COMPOSER_CAFILE",
)  # fmt: skip
_LOGIN = re.compile(r"(?<=://)[^/\s]*@")
_ADDRESS_WITH_LOGIN = re.compile(r"https?://[^/\s]*@[\w.:\[\]-]+")
_QUERY = re.compile(r"(://[^\s?]*)\?[^\s,|]*")
_SECRET_NAME = re.compile(
    r"TOKEN|PASS|PWD|SECRET|KEY|AUTH|CRED|LOGIN|USER|COOKIE|HEADER|SESSION|(^|_)(PAT|PW|PIN)($|_)",
    re.IGNORECASE,
)
_PLAIN_WORD = re.compile(
    r"([\w-]+=)?[a-z+]+://\S*|\.{0,2}/[\w./-]*|[a-z0-9*-]*(\.[a-z0-9*-]+)+(:\d+)?(/[\w.*/-]*)?"
    r"|[a-z]{0,5}|direct|localhost|\d{1,5}|--?[a-zA-Z][\w.-]*(=[\w.]{1,8})?"
)
_SHORTEST_MASKED = 6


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
        "pnpm_config_registry": mirrors.npm,  # pnpm 11 reads none of npm's variables
        "CONDA_FORGE_MIRROR": mirrors.conda_forge,
        "GOPROXY": mirrors.go,
    }
    given = {name: value for name, value in values.items() if value} | settings.download_env
    # These tools would write a password into node_modules, so they get it from `login_files`.
    return {n: bare_address(v) if n.upper() in _NPM_VARIABLES else v for n, v in given.items()}


def without_credentials(settings: SandboxSettings) -> SandboxSettings:
    """A variable of `download_env` stays only if it is plainly an address, a path or a switch."""
    mirrors = {name: value and _bare(value) for name, value in settings.mirrors}
    variables = settings.download_env.items()
    return settings.model_copy(
        update={
            "proxy": settings.proxy and bare_proxy(settings.proxy),
            "mirrors": settings.mirrors.model_copy(update=mirrors),
            "download_env": {n: _bare(v) for n, v in variables if _is_plain(n, _bare(v))},
        }
    )


def has_credentials(settings: SandboxSettings) -> bool:
    return without_credentials(settings) != settings


def logins(settings: SandboxSettings) -> list[str]:
    """Each `scheme://user:password@host` in the mirrors and `download_env`. It is for that host."""
    values = [*(value or "" for _, value in settings.mirrors), *settings.download_env.values()]
    return list(dict.fromkeys(_ADDRESS_WITH_LOGIN.findall(" ".join(values))))


def login_files(settings: SandboxSettings) -> dict[str, str]:
    """For the home folder, where git, Go and the Node package managers look for them."""
    netrc, npmrc, yarn = [], [], {}
    for login in map(urlsplit, logins(settings)):
        user, password = _user_and_password(login)
        host = login.netloc.rpartition("@")[2]
        basic = base64.b64encode(f"{user}:{password}".encode()).decode()
        netrc.append(f"machine {login.hostname} login {user or 'token'} password {password}\n")
        npmrc.append(f"//{host}/:_auth={basic}\n" if user else f"//{host}/:_authToken={password}\n")
        npmrc.append(f"//{host}/:always-auth=true\n")
        way = {"npmAuthIdent": f"{user}:{password}"} if user else {"npmAuthToken": password}
        for address in _addresses_on(host, settings):
            yarn[address] = {"npmAlwaysAuth": True, **way}
    files = {".netrc": "".join(netrc), ".npmrc": "".join(npmrc)}
    return files | {".yarnrc.yml": json.dumps({"npmRegistries": yarn})} if netrc else {}


def bare_address(address: str) -> str:
    return _LOGIN.sub("", address)


def bare_proxy(address: str) -> str:
    """A proxy is often written without a scheme."""
    return re.sub(r"^(\w+://)?.*@", r"\1", address)


def masked(text: str, settings: SandboxSettings) -> str:
    """An installer's output reaches results and models."""
    kept = without_credentials(settings).download_env
    secrets = [v for n, v in settings.download_env.items() if n not in kept]
    for address in (*logins(settings), settings.proxy or ""):
        if found := _LOGIN.search(address):
            user, _, password = found[0].removesuffix("@").partition(":")
            secrets += [password or user, unquote(password or user)]
    for secret in sorted(secrets, key=len, reverse=True):
        text = text.replace(secret, "****") if len(secret) >= _SHORTEST_MASKED else text
    return text


def _addresses_on(host: str, settings: SandboxSettings) -> list[str]:
    values = " ".join((settings.mirrors.npm or "", *settings.download_env.values()))
    found = re.findall(rf"//{re.escape(host)}(?:/[^\s,]*)?", bare_address(values))
    return [address.rstrip("/") for address in found]


def _user_and_password(login: SplitResult) -> tuple[str, str]:
    return unquote(login.username or ""), unquote(login.password or "")


def _bare(value: str) -> str:
    return _QUERY.sub(r"\1", bare_address(value))


def _is_plain(name: str, value: str) -> bool:
    words = re.split(r"[\s,|]+", value)
    is_secret = _SECRET_NAME.search(name) or any(
        _SECRET_NAME.search(w) for w in words if w[:1] == "-"
    )
    return not is_secret and all(map(_PLAIN_WORD.fullmatch, words))
