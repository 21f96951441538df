"""Where a model really runs, and so who receives the code that it is sent."""

import re
from dataclasses import replace
from ipaddress import ip_address
from urllib.parse import urlsplit

from orchestrator.domain.models import ModelSpec
from orchestrator.providers.endpoints import Endpoint

_OLLAMA_CLOUD = "ollama.com"
_RELAYED_BY_OLLAMA = re.compile(r"[-:]cloud(:latest)?$", re.IGNORECASE)
# Nobody can download these, so an unknown server that offers one is a proxy.
_ONLY_HOSTED = re.compile(
    r"(^|/)(claude-(opus|sonnet|haiku|\d)|gpt-[3-9]|gemini-\d|grok-[3-9]|o[134](-|$))"
)
# What people write for a server that takes no key.
_NO_KEY = re.compile(
    r"none|empty|dummy|unused|placeholder|local|ollama|lm-?studio|vllm|llama[.-]?cpp"
    r"|(sk-)?(not?[_-](key[_-])?(needed|required)|no[_-]key)",
    re.IGNORECASE,
)


def placed(spec: ModelSpec, endpoint: Endpoint, relayed_to: str = "") -> ModelSpec:
    """With its host, and whether it is local. `relayed_to` is what its server says of it."""
    host = urlsplit(endpoint.address).netloc
    is_own = is_self_hosted(endpoint)
    if is_own and (relayed_to or _RELAYED_BY_OLLAMA.search(spec.model_id)):
        return replace(spec, host=f"{relayed_to or _OLLAMA_CLOUD} through {host}", relayed=True)
    may_be_proxy = _has_key(endpoint) or (
        endpoint.vendor is None and _ONLY_HOSTED.search(spec.model_id)
    )
    return replace(spec, host=host, local=is_own and not may_be_proxy)


def has_local_host(endpoint: Endpoint) -> bool:
    host = urlsplit(endpoint.base_url).hostname or ""
    try:
        address = ip_address(host)
    except ValueError:
        return f".{host}".endswith(".localhost")
    return address.is_loopback or address.is_unspecified


def is_self_hosted(endpoint: Endpoint) -> bool:
    """A vendor that is reached through a local proxy is not."""
    if endpoint.vendor is None:
        return has_local_host(endpoint)
    is_ollamas_own = f".{urlsplit(endpoint.base_url).hostname}".endswith(f".{_OLLAMA_CLOUD}")
    return not (endpoint.vendor.key_variables or is_ollamas_own)


def _has_key(endpoint: Endpoint) -> bool:
    url = urlsplit(endpoint.base_url)
    return bool(url.username or url.query or not _NO_KEY.fullmatch(endpoint.api_key or "none"))
