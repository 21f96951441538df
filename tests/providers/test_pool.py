import subprocess
import sys

import pytest

from orchestrator.demo.model_server import fail, raw, say
from orchestrator.domain.errors import ConfigError, ProviderError, UsageError
from orchestrator.domain.models import Price
from orchestrator.providers.connection import Connection
from orchestrator.providers.endpoints import Endpoint
from orchestrator.providers.faults import Failure
from orchestrator.providers.masks import Redactor
from orchestrator.providers.vendors import Quirks
from tests.support.conversations import KEY, ask

pytestmark = pytest.mark.anyio

URL = "http://models.test/v1"


def custom(name="M", **entry):
    fields = {"provider": "custom", "model_id": "m", "base_url": URL, "api_key": KEY}
    return {"name": name, **fields, **entry}


def at(provider, **entry):
    return {"name": "M", "provider": provider, "model_id": "m", **entry}


async def say_hello(pool):
    return await pool.open(pool.configured().models[0]).complete(ask())


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"models": [custom(base_url=None)]}, "'M' requires a base_url"),
        ({"models": [custom(api_key=" ")]}, "'M' requires an api_key"),
        ({"models": [custom(), custom()]}, "Duplicate name 'M'"),
        ({"models": [custom(code_name="X"), custom("N", code_name="X")]}, "Duplicate code_name"),
        ({"models": [custom(base_url="models.test:11434")]}, "not an HTTP address"),
        ({"models": [custom(base_url="http://models.test:port")]}, "not an HTTP address"),
        ({"models": [custom(api_key="sk-\u201cpasted")]}, "paste it again"),
        ({"models": [at("openai")]}, "set OPENAI_API_KEY"),
        ({"models": [at("deepsek")]}, "write 'deepseek'"),
        ({"providers": {"groq": {}}}, "set GROQ_API_KEY"),
        ({"providers": {"mine": {}}}, "give it a base_url"),
        ({"providers": {"custom": {"base_url": URL}}}, "cannot be called"),
        ({"providers": {"mine": {"base_url": URL, "quirks": "x"}}}, "quirks names no known vendor"),
    ],
)
async def test_a_wrong_entry_is_named(make_pool, settings, message):
    with pytest.raises(ConfigError, match=message):
        make_pool(**settings)


async def test_any_number_of_models_get_distinct_keys_and_code_names(make_pool):
    entries = [custom(f"M{number}") for number in range(25)] + [custom(code_name="Alpha")]
    models = make_pool(models=entries).configured().models
    assert [(m.key, m.code_name) for m in models[:2]] == [
        ("custom/m", "Beta"),
        ("custom/m#2", "Gamma"),
    ]
    assert len({m.key for m in models}) == len({m.code_name for m in models}) == 26


async def test_each_custom_address_is_an_account(make_pool):
    urls = [URL, f"{URL}/", f" {URL}/chat/completions", "http://other.test/v1"]
    pool = make_pool(models=[custom(url, base_url=url) for url in urls])
    assert [model.account for model in pool.configured().models] == [URL, URL, URL, urls[3]]


async def test_a_disabled_model_needs_no_key_and_cannot_be_opened(make_pool):
    pool = make_pool(models=[at("openai", enabled=False)])
    with pytest.raises(UsageError, match="not enabled"):
        pool.open(pool.configured().models[0])


@pytest.mark.parametrize("key", [None, "private-key"])
@pytest.mark.parametrize("provider", [None, "openai", "openrouter", "groq", "ollama"])
async def test_a_models_own_address_is_used_without_a_vendors_key(serve, make_pool, provider, key):
    vendor, own = serve(), serve([say("hi")])
    environ = {}
    for name in ("OPENAI", "OPENROUTER", "GROQ", "OLLAMA"):
        environ |= {f"{name}_API_KEY": KEY, f"EXPERT_COUNCIL_{name}_BASE_URL": vendor.base_url}
    entry = at(provider, base_url=own.base_url, api_key=key)
    pool = make_pool(environ, models=[entry], openai_api_key=KEY, openrouter_api_key=KEY)
    await say_hello(pool)
    assert own.requests[0].headers["authorization"] == f"Bearer {key or 'none'}"
    assert not vendor.requests
    assert pool.configured().models[0].provider == (provider or "custom")


async def test_openrouters_own_address_needs_no_provider(make_pool):
    entry = at(None, base_url="https://openrouter.ai/api/v1")
    (model,) = make_pool({"OPENROUTER_API_KEY": KEY}, models=[entry]).configured().models
    assert (model.key, model.host) == ("openrouter/m", "openrouter.ai")


@pytest.mark.parametrize(("entry", "sent"), [({}, "usual"), ({"api_key": " own\n"}, "own")])
async def test_a_vendors_name_is_enough_with_its_usual_variable(serve, make_pool, entry, sent):
    server = serve([say("hi")])
    environ = {"GROQ_API_KEY": "usual", "EXPERT_COUNCIL_GROQ_BASE_URL": server.base_url}
    await say_hello(make_pool(environ, models=[at("groq", **entry)]))
    assert server.requests[0].headers["authorization"] == f"Bearer {sent}"


@pytest.mark.parametrize(
    "settings",
    [
        {"providers": {"groq": {"base_url": URL}}, "models": [at("groq")]},
        {"providers": {"mine": {"base_url": "http://api.groq.com/v1"}}},
        {"models": [at("groq", base_url="http://api.groq.com/v1")]},
        {"models": [custom(base_url="https://api.groq.com/openai/v1", api_key=None)]},
    ],
)
async def test_a_usual_variable_serves_no_other_address(make_pool, settings):
    with pytest.raises(ConfigError, match="api_key"):
        make_pool({"GROQ_API_KEY": KEY}, **settings)


async def test_the_sdks_variables_reach_no_endpoint(serve, make_pool, monkeypatch):
    server, decoy = serve([say("hi")]), serve()
    for name in ("API_KEY", "ORG_ID", "PROJECT_ID", "ADMIN_KEY"):
        monkeypatch.setenv(f"OPENAI_{name}", "ambient")
    monkeypatch.setenv("OPENAI_CUSTOM_HEADERS", "Authorization: Bearer ambient\nX-Team: ambient")
    for name in ("OPENAI_BASE_URL", "HTTP_PROXY", "http_proxy"):
        monkeypatch.setenv(name, decoy.base_url)
    for name in ("NO_PROXY", "no_proxy"):
        monkeypatch.delenv(name, raising=False)
    await say_hello(make_pool(providers={"p": {"base_url": server.base_url}}, models=[at("p")]))
    assert "ambient" not in str(server.requests[0].headers)
    assert not decoy.requests


async def test_a_redirect_is_reported_and_not_followed(connect, serve):
    elsewhere = serve([say("hi")])
    model, _ = connect([raw("", 307, {"location": f"{elsewhere.base_url}/chat/completions"})])
    with pytest.raises(ProviderError, match=f"redirects to {elsewhere.base_url}"):
        await model.complete(ask())
    assert not elsewhere.requests


async def test_a_query_in_the_base_url_is_kept(serve, make_pool):
    server = serve([say("hi")])
    await say_hello(make_pool(models=[custom(base_url=f"{server.base_url}?api-version=1")]))
    assert server.requests[0].path == "/v1/chat/completions?api-version=1"


async def test_a_broken_proxy_variable_is_explained(serve, make_pool, monkeypatch):
    monkeypatch.setenv("https_proxy", "nonsense://127.0.0.1")
    url = serve().base_url.replace("http:", "https:")
    with pytest.raises(ProviderError, match="proxy and certificate variables"):
        await say_hello(make_pool(models=[custom(base_url=url)]))


async def test_every_known_key_is_redacted_but_no_placeholder(make_pool):
    models = [
        custom(),
        custom("N", api_key=f"{KEY}-long", enabled=False),
        custom("O", api_key="ollama"),
    ]
    pool = make_pool({"GROQ_API_KEY": "gsk_unused"}, models=models)
    assert pool.redact(f"{KEY} {KEY}-long gsk_unused ollama") == "[redacted] " * 3 + "ollama"


async def test_prices_and_windows_are_published_unless_stated(make_pool):
    gpt = {"model_id": "gpt-4o", "base_url": "https://api.openai.com/v1"}
    stated = {"input_cost_per_1m": 0, "output_cost_per_1m": 0}
    unknown = gpt | {"model_id": "unheard-of", "input_cost_per_1m": 1}
    pool = make_pool(
        models=[
            custom(**gpt, context_window=9),
            custom("N", **gpt, **stated),
            custom("O", **unknown),
        ]
    )
    assert [(model.price, model.context_window) for model in pool.configured().models] == [
        (Price(2.5, 10, 1.25), 9),
        (Price(0, 0), 128_000),
        (None, None),
    ]
    assert "give both" in pool.configured().notes[0]


async def test_a_probe_spends_no_token(serve, make_pool):
    good, listless = serve(), serve(models=fail(404, "No such page."))
    locked = serve(models=fail(401, f"Who is {KEY}?"))
    urls = [good.base_url, listless.base_url, locked.base_url, listless.base_url[: -len("/v1")]]
    pool = make_pool(models=[custom(url, base_url=url) for url in urls])
    models = pool.configured().models
    await pool.probe(models[0])
    await pool.probe(models[1])
    with pytest.raises(ProviderError, match=r"Who is \[redacted\]"):
        await pool.probe(models[2])
    with pytest.raises(ProviderError, match="may need to end in /v1"):
        await pool.probe(models[3])
    assert (len(good.listings), good.requests) == (1, [])


async def test_a_probe_of_openrouter_asks_where_the_key_is_needed(serve, make_pool):
    server = serve()
    provider = {"base_url": server.base_url, "api_key": KEY}
    pool = make_pool(providers={"openrouter": provider}, models=[at("openrouter")])
    await pool.probe(pool.configured().models[0])
    assert server.listings[0].path == "/v1/key"


async def test_a_forbidden_address_is_not_contacted(serve):
    server = serve()
    endpoint = Endpoint(
        provider="p",
        account="p",
        base_url=server.base_url,
        api_key=KEY,
        vendor=None,
        quirks=Quirks(),
        switched_off=True,
    )
    with pytest.raises(Failure, match="BUILT_IN_ADDRESSES is off"):
        await Connection(endpoint, Redactor(())).get("/models")
    assert not server.listings


def test_listing_models_loads_neither_the_sdk_nor_the_price_table():
    program = f"""
import sys
from orchestrator.config.settings import Settings
from orchestrator.providers.pool import ModelPool
pool = ModelPool(Settings(models=[{custom()!r}]), {{}})
pool.open(pool.configured().models[0])
print({{"openai", "genai_prices", "httpx2"}} & set(sys.modules))
"""
    assert subprocess.check_output([sys.executable, "-c", program], text=True) == "set()\n"


async def test_a_secret_in_an_address_is_redacted(make_pool):
    address = "https://me:open%20sesame@llm.example/v1?api-version=2024-10-21&api-key=abcdef12"
    pool = make_pool(providers={"p": {"base_url": address}})
    assert pool.redact("open sesame, /v1?api-version=2024-10-21&api-key=abcdef12") == (
        "[redacted], /v1?api-version=2024-10-21&api-key=[redacted]"
    )


@pytest.mark.parametrize("word", ["anything", "placeholder", "sk-no-key-required", "not_needed"])
async def test_a_word_that_stands_for_no_key_garbles_nothing(make_pool, word):
    pool = make_pool(providers={"p": {"base_url": "https://llm.example/v1", "api_key": word}})
    assert pool.redact(f"Remove the {word}.") == f"Remove the {word}."
