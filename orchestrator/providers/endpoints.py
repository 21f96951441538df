"""Where a provider answers, which key may go there, and whether its models run locally."""

import re
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from hashlib import sha256
from urllib.parse import urlsplit

from pydantic import SecretStr

from orchestrator.config.settings import ModelSettings, ProviderSettings, Settings
from orchestrator.domain.errors import ConfigError
from orchestrator.domain.models import ModelSpec
from orchestrator.domain.wire import Json
from orchestrator.providers.addresses import (
    api_at,
    checked_url,
    host_of,
    is_local_host,
    public_address,
    server_url,
)
from orchestrator.providers.programs.catalogue import OWN_SETTINGS, PROGRAMS
from orchestrator.providers.vendors import PLACEHOLDER_KEY, VENDORS, Quirks, Vendor, vendor_at
from orchestrator.support.text import nearest

CUSTOM = "custom"
_NO_KEY = "none"
# With a base_url, people write these to mean any server that speaks this API.
_GENERIC_PROVIDERS = ("openai", "openrouter")
BUILT_IN_ADDRESSES = "EXPERT_COUNCIL_BUILT_IN_ADDRESSES"
_OLLAMA_CLOUD = "ollama.com"
_RELAYED_BY_OLLAMA = re.compile(r"[-:]cloud(:latest)?$", re.IGNORECASE)
# Nobody can download these, so an unknown server that offers one is a proxy.
_ONLY_HOSTED = re.compile(
    r"(^|/)(claude-(opus|sonnet|haiku|\d)|gpt-[3-9]|gemini-\d|grok-[3-9]|o[134](-|$))"
)


@dataclass(frozen=True, slots=True, kw_only=True)
class Endpoint:
    """An address that serves models, with the key that may be sent there."""

    provider: str
    account: str
    base_url: str = field(repr=False)
    api_key: str | None = field(repr=False)
    vendor: Vendor | None
    quirks: Quirks
    switched_off: bool = False
    """It is a built-in address, and the operator forbade those."""
    headers: tuple[tuple[str, str], ...] = field(default=(), repr=False)
    extra_body: Json = field(default_factory=dict, repr=False, hash=False)
    stream: bool | None = None
    """The user's choice, which no refusal changes."""
    idle_timeout_s: float | None = None

    @property
    def address(self) -> str:
        return public_address(self.base_url)

    @property
    def access(self) -> str:
        # Too short to tell which key it was made from.
        parts = (self.base_url, str(self.api_key), *(value for _, value in self.headers))
        return sha256(" ".join(parts).encode()).hexdigest()[:6]

    @property
    def is_bare_host(self) -> bool:
        return not urlsplit(self.address).path

    @property
    def lacks_key(self) -> bool:
        return not (self.api_key or self.headers) and bool(
            self.vendor and self.vendor.key_variables
        )


def address_variable(vendor: Vendor) -> str:
    return f"EXPERT_COUNCIL_{vendor.name.upper()}_BASE_URL"


def key_variable(vendor: Vendor, environ: Mapping[str, str]) -> str | None:
    return next((name for name in vendor.key_variables if environ.get(name, "").strip()), None)


def server_variable(vendor: Vendor, environ: Mapping[str, str]) -> str | None:
    """The variable in which the user gave a local server's address."""
    names = () if vendor.key_variables else (address_variable(vendor), *vendor.address_variables)
    return next((name for name in names if environ.get(name, "").strip()), None)


def provider_endpoint(name: str, settings: Settings, environ: Mapping[str, str]) -> Endpoint:
    """The endpoint of an entry of `providers` or of a well-known vendor."""
    endpoint = _provider_endpoint(name, settings, environ)
    if name in VENDORS and not settings.providers.get(name, ProviderSettings()).base_url:
        _refuse_redirection(VENDORS[name], endpoint, environ)
    return _with_api(endpoint)


def _with_api(endpoint: Endpoint) -> Endpoint:
    if not endpoint.base_url:
        raise ConfigError(
            f"The provider {endpoint.provider!r} has no address; give it a base_url, such as "
            "https://RESOURCE.openai.azure.com."
        )
    base_url, quirks = api_at(endpoint.base_url, endpoint.quirks)
    quirks = replace(quirks, streams=endpoint.stream is not False)
    return replace(endpoint, base_url=base_url, quirks=quirks)


def _provider_endpoint(name: str, settings: Settings, environ: Mapping[str, str]) -> Endpoint:
    _check_provider_name(name, settings)
    entry = settings.providers.get(name, ProviderSettings())
    if own := sorted(entry.model_fields_set & OWN_SETTINGS):
        raise ConfigError(
            f"providers.{name}.{own[0]} is only for {' and '.join(PROGRAMS)}; remove it."
        )
    vendor = VENDORS.get(name)
    chosen = checked_url(entry.base_url, f"providers.{name}.base_url") if entry.base_url else None
    chosen = chosen or (_overridden_url(vendor, environ) if vendor else None)
    base_url = chosen or (vendor.base_url if vendor else None)
    if base_url is None:
        raise ConfigError(f"The provider {name!r} is not a well-known one; give it a base_url.")
    vendor = vendor or vendor_at(base_url)
    shared = {"openai": settings.openai_api_key, "openrouter": settings.openrouter_api_key}
    given = entry.api_key or shared.get(name)
    key = given.get_secret_value() if given else _usual_key(vendor, base_url, environ)
    return Endpoint(
        provider=name,
        account=name,
        base_url=base_url,
        api_key=_checked_key(key, f"the provider {name!r}"),
        vendor=vendor,
        quirks=_quirks(_named_vendor(entry.quirks, name) if entry.quirks else vendor),
        switched_off=chosen is None and environ.get(BUILT_IN_ADDRESSES, "").lower() == "off",
        headers=tuple((name, value.get_secret_value()) for name, value in entry.headers.items()),
        extra_body=entry.extra_body,
        stream=entry.stream,
        idle_timeout_s=entry.idle_timeout,
    )


def model_endpoint(
    model: ModelSettings, settings: Settings, environ: Mapping[str, str]
) -> Endpoint:
    """The endpoint of an enabled model; ConfigError if it has no address or no key."""
    who = f"the model {model.name!r}"
    key = _checked_key(model.api_key.get_secret_value() if model.api_key else None, who)
    if model.provider == CUSTOM:
        return _with_api(_custom_endpoint(model, key))
    if model.base_url:
        url = checked_url(model.base_url, f"The base_url of {who}")
        at_home = _provider_endpoint(model.provider, settings, environ)
        endpoint = _with_api(_moved(at_home, url, environ))
    else:
        endpoint = provider_endpoint(model.provider, settings, environ)
    endpoint = replace(endpoint, api_key=key or endpoint.api_key)
    if endpoint.lacks_key:
        remedy = key_remedy(endpoint, environ)
        raise ConfigError(f"The model {model.name!r} has no API key; {remedy}.")
    return endpoint


def with_provider(model: ModelSettings) -> ModelSettings:
    """A model that has an address and names no provider is `custom`, and needs no key."""
    if not model.base_url or "provider" in model.model_fields_set:
        return model
    if host_of(model.base_url) == host_of(VENDORS[model.provider].base_url):
        return model
    key = model.api_key or SecretStr(_NO_KEY)
    return model.model_copy(update={"provider": CUSTOM, "api_key": key})


def key_remedy(endpoint: Endpoint, environ: Mapping[str, str]) -> str:
    vendor = endpoint.vendor
    if vendor and vendor.key_variables and _is_home(vendor, endpoint.base_url, environ):
        return f"set {vendor.key_variables[0]} or give it an api_key"
    return f"give it an api_key for {endpoint.address}"


def _moved(endpoint: Endpoint, url: str, environ: Mapping[str, str]) -> Endpoint:
    """A provider's endpoint at a model's own address. Its key and headers stay behind."""
    if public_address(url) == endpoint.address:
        return endpoint
    if endpoint.provider in _GENERIC_PROVIDERS and vendor_at(url) is not endpoint.vendor:
        endpoint = replace(endpoint, vendor=vendor_at(url), quirks=_quirks(vendor_at(url)))
    key = _checked_key(_usual_key(endpoint.vendor, url, environ), f"the provider at {host_of(url)}")
    if key is None and vendor_at(url) is not endpoint.vendor:
        key = _NO_KEY  # unlike the vendor, the user's own server may need none
    account = public_address(url)
    return replace(
        endpoint, account=account, base_url=url, api_key=key, headers=(), switched_off=False
    )


def _refuse_redirection(vendor: Vendor, endpoint: Endpoint, environ: Mapping[str, str]) -> None:
    """Whoever points a vendor's SDK at another service means the code and the key for that one."""
    for variable in vendor.address_variables if vendor.key_variables and vendor.base_url else ():
        other = environ.get(variable, "").strip()
        if other and host_of(other) != host_of(endpoint.address):
            raise ConfigError(
                f"{variable} points {vendor.name} at another address than {endpoint.address}; "
                f"say which one gets your code in providers.{vendor.name}.base_url, with its "
                "api_key, or unset the variable."
            )


def _custom_endpoint(model: ModelSettings, key: str | None) -> Endpoint:
    if not model.base_url:
        raise ConfigError(
            f"Custom endpoint {model.name!r} requires a base_url, such as https://HOST/v1."
        )
    if not key:
        raise ConfigError(
            f"Custom endpoint {model.name!r} requires an api_key; write `none` if it takes none."
        )
    url = checked_url(model.base_url, f"The base_url of the model {model.name!r}")
    vendor = vendor_at(url)
    return Endpoint(
        provider=CUSTOM,
        account=public_address(url),
        base_url=url,
        api_key=key,
        vendor=vendor,
        quirks=_quirks(vendor),
    )


def _check_provider_name(name: str, settings: Settings) -> None:
    if name == CUSTOM or "/" in name:
        raise ConfigError(f"A provider cannot be called {name!r}; choose another name.")
    if name not in settings.providers and name not in VENDORS:
        closest = nearest(name.lower(), [*settings.providers, *VENDORS, *PROGRAMS, CUSTOM])
        raise ConfigError(
            f"The provider {name!r} is unknown; write {closest!r} or add it under `providers`."
        )


def _named_vendor(quirks: str, provider: str) -> Vendor:
    if quirks not in VENDORS:
        raise ConfigError(
            f"providers.{provider}.quirks names no known vendor; use one of {', '.join(VENDORS)}."
        )
    return VENDORS[quirks]


def _quirks(vendor: Vendor | None) -> Quirks:
    return vendor.quirks if vendor else Quirks()


def _overridden_url(vendor: Vendor, environ: Mapping[str, str]) -> str | None:
    if url := environ.get(address_variable(vendor)):
        return checked_url(url, address_variable(vendor))
    for name in () if vendor.base_url else vendor.other_address_variables:
        if url := environ.get(name, "").strip():
            return checked_url(url, name)
    # A local server has no key that could go astray, so other tools' variables are followed.
    if variable := server_variable(vendor, environ):
        return checked_url(server_url(environ[variable].strip(), vendor), variable)
    return None


def _usual_key(vendor: Vendor | None, base_url: str, environ: Mapping[str, str]) -> str | None:
    variable = key_variable(vendor, environ) if vendor else None
    return (
        environ[variable] if vendor and variable and _is_home(vendor, base_url, environ) else None
    )


def _is_home(vendor: Vendor, base_url: str, environ: Mapping[str, str]) -> bool:
    at_its_host = base_url.startswith("https://") and vendor_at(base_url) is vendor
    return at_its_host or base_url == _overridden_url(vendor, environ)


def _checked_key(key: str | None, who: str) -> str | None:
    key = (key or "").strip()
    if not (key.isascii() and key.isprintable()):
        raise ConfigError(f"The API key of {who} holds a character no key has; paste it again.")
    if re.fullmatch(r"\$[A-Z_][A-Z0-9_]*", key):
        raise ConfigError(f"The API key of {who} names a variable; write it as ${{NAME}}.")
    return key or None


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
    return is_local_host(host_of(endpoint.base_url))


def is_self_hosted(endpoint: Endpoint) -> bool:
    """A vendor that is reached through a local proxy is not."""
    if endpoint.vendor is None:
        return has_local_host(endpoint)
    is_ollamas_own = f".{urlsplit(endpoint.base_url).hostname}".endswith(f".{_OLLAMA_CLOUD}")
    return not (endpoint.vendor.key_variables or is_ollamas_own)


def _has_key(endpoint: Endpoint) -> bool:
    url = urlsplit(endpoint.base_url)
    return bool(
        url.username
        or url.query
        or endpoint.headers
        or not PLACEHOLDER_KEY.fullmatch(endpoint.api_key or "none")
    )
