"""Reading the addresses that people give, and what their shape says about the API there."""

import re
from dataclasses import replace
from ipaddress import ip_address
from urllib.parse import urlsplit

from orchestrator.domain.errors import ConfigError
from orchestrator.providers.vendors import VENDORS, Quirks, Vendor

_ANTHROPIC, _AZURE = VENDORS["anthropic"].quirks, VENDORS["azure"].quirks


def public_address(base_url: str) -> str:
    """The URL without the parts that can hold a secret."""
    url = urlsplit(base_url)
    return f"{url.scheme}://{url.netloc.rpartition('@')[2].lower()}{url.path.rstrip('/')}"


def host_of(address: str) -> str:
    """With its port. Other tools' variables may lack the scheme, or be no address at all."""
    authority = re.split(r"[/?#]", address.strip().split("://", 1)[-1])[0]
    return authority.rpartition("@")[2].lower().removesuffix(":443")


def is_local_host(host: str) -> bool:
    """Takes what `host_of` gives."""
    name = re.sub(r":\d*$", "", host).strip("[]")
    try:
        address = ip_address(name)
    except ValueError:
        return f".{name}".endswith(".localhost")
    return address.is_loopback or address.is_unspecified


def checked_url(text: str, what: str) -> str:
    address, mark, query = text.strip().partition("?")
    text = address.rstrip("/").removesuffix("/chat/completions") + mark + query
    try:
        url = urlsplit(text)
        usable = url.scheme in ("http", "https") and bool(url.hostname) and url.port != 0
    except ValueError:
        usable = False
    if not usable or " " in text or not text.isprintable():
        raise ConfigError(f"{what} is not an HTTP address; write it like https://HOST/v1.")
    return text


def server_url(host: str, vendor: Vendor) -> str:
    """As in OLLAMA_HOST, it may lack scheme, host or port, and may be an address to listen on."""
    if "://" not in host:
        name, _, path = host.partition("/")
        port = "" if re.search(r":\d+$", name) else f":{urlsplit(vendor.base_url).port}"
        host = f"http://{name}{port}/{path}"
    host = re.sub(r"//(0\.0\.0\.0|\[::\])?(?=:|/|$)", "//127.0.0.1", host, count=1)
    return host.rstrip("/").removesuffix("/v1").removesuffix("/api") + "/v1"


def api_at(address: str, quirks: Quirks) -> tuple[str, Quirks]:
    """The base URL, and the quirks with what the address adds: it may name a whole operation."""
    url = urlsplit(address)
    path, has_version = url.path, "api-version=" in url.query
    if path.endswith("/messages"):
        path = path.removesuffix("/messages")
        quirks = replace(
            quirks,
            api="messages",
            key_header=_ANTHROPIC.key_header,
            extra_headers=_ANTHROPIC.extra_headers,
        )
    elif path.endswith("/responses"):
        path, quirks = path.removesuffix("/responses"), replace(quirks, api="responses")
    elif quirks.api == "messages" and (not path or path.endswith("/anthropic")):
        path += "/v1"  # Anthropic's own clients add it, so addresses are given without

    is_azure = quirks.key_header == _AZURE.key_header
    if is_azure and path in ("", "/openai"):
        path = "/openai" if has_version else "/openai/v1"
    if "/openai/deployments/" in path:  # Responses is not served below a deployment
        quirks = replace(quirks, responses_models=None)
    if "/openai/deployments/" in path or (has_version and quirks.key_header is None):
        quirks = replace(quirks, key_header=_AZURE.key_header)
    if has_version and path.endswith("/openai"):
        quirks = replace(quirks, deployment_in_path=True)
    return url._replace(path=path).geturl(), quirks
