"""Azure's addresses, and the headers and fields that gateways want."""

import pytest

from orchestrator.config.loading import load_configuration
from orchestrator.config.settings import Settings
from orchestrator.demo.model_server import fail, say
from orchestrator.domain.chat import AssistantMessage, UserMessage
from orchestrator.domain.errors import ConfigError, ProviderError
from orchestrator.providers.endpoints import provider_endpoint
from tests.support.conversations import KEY, ask

pytestmark = pytest.mark.anyio

DATED = "?api-version=2024-10-21"
DEPLOYMENT = f"/openai/deployments/one/chat/completions{DATED}"


async def first_request(pool, server):
    assert (await pool.open(pool.configured().models[0]).complete(ask())).message.text == "ok"
    return server.requests[0]


@pytest.mark.parametrize(
    ("provider", "given", "asked", "header"),
    [
        ("custom", DEPLOYMENT, DEPLOYMENT, "api-key"),
        ("custom", f"/openai/responses{DATED}", f"/openai/responses{DATED}", "api-key"),
        ("azure", "/", "/openai/v1/chat/completions", "api-key"),
        ("azure", "/openai/v1/", "/openai/v1/chat/completions", "api-key"),
        ("azure", DATED, DEPLOYMENT, "api-key"),
        ("custom", "/anthropic/v1/messages", "/anthropic/v1/messages", "x-api-key"),
    ],
)
async def test_an_address_may_be_given_whole(serve, make_pool, provider, given, asked, header):
    server = serve([say("ok")])
    entry = {"provider": provider, "base_url": server.root_url + given, "api_key": KEY}
    pool = make_pool(models=[{"name": "M", "model_id": "one", **entry}])
    request = await first_request(pool, server)
    assert (request.path, request.headers[header]) == (asked, KEY)


async def test_azure_follows_its_own_variables_and_lists_nothing(serve, make_pool):
    server = serve([say("ok")])
    environ = {"AZURE_OPENAI_ENDPOINT": server.root_url, "AZURE_OPENAI_API_KEY": KEY}
    pool = make_pool(environ, models=[{"name": "M", "provider": "azure", "model_id": "one"}])
    assert (await first_request(pool, server)).headers["api-key"] == KEY
    inventory = await make_pool(environ, providers={"azure": {}}).inventory()
    assert not inventory.models and "deployments" in inventory.notes[0]
    with pytest.raises(ConfigError, match="base_url"):
        provider_endpoint("azure", Settings(), {})


@pytest.mark.parametrize("quirks", [None, "anthropic"])
async def test_headers_and_fields_are_sent_and_headers_stay_secret(connect, monkeypatch, quirks):
    monkeypatch.setenv("ANTHROPIC_CUSTOM_HEADERS", "X-Other: private")
    headers = {"authorization": "Bearer open-sesame", "X-Team": "payments"}
    extra = {"max_tokens": 7, "stream_options": None, "route": {"order": ["a"]}}
    script = [fail(403, "open-sesame is not for payments.")]
    model, server = connect(script, quirks, provider={"headers": headers, "extra_body": extra})
    with pytest.raises(ProviderError, match=r"403: \[redacted\] is not for \[redacted\]"):
        await model.complete(ask(max_output_tokens=900))
    (sent,) = server.requests
    assert (sent.headers["authorization"], sent.headers["x-team"]) == tuple(headers.values())
    assert {name: sent.body.get(name) for name in extra} == extra
    assert "stream_options" not in sent.body and "x-other" not in sent.headers


async def test_a_secret_is_removed_from_the_conversation_and_not_from_the_settings(connect):
    name, key = "llama-3-3-70b-instruct-prod", "the-key-of-the-gateways-supplier"
    provider = {"headers": {"X-Deployment": name, "X-Key": key}, "extra_body": {"api_key": key}}
    model, server = connect([say("ok")], model_id=name, provider=provider)
    await model.complete(ask(AssistantMessage(f"It is {key}."), UserMessage("Go on.")))
    (sent,) = server.requests
    assert (sent.model, sent.body["api_key"]) == (name, key)
    assert sent.messages[2]["content"] == "It is [redacted]."


@pytest.mark.parametrize("vendor", ["azure", "anthropic"])
async def test_headers_replace_the_key_and_stay_at_their_address(serve, make_pool, vendor):
    home, elsewhere = serve([say("ok")]), serve([say("ok")])
    pool = make_pool(
        providers={vendor: {"base_url": home.base_url, "headers": {"X-Token": "open-sesame"}}},
        models=[
            {"name": "A", "provider": vendor, "model_id": "a"},
            {"name": "B", "provider": vendor, "model_id": "b", "base_url": elsewhere.base_url},
        ],
    )
    for spec in pool.configured().models:
        await pool.open(spec).complete(ask())
    assert not {"authorization", "api-key", "x-api-key"} & home.requests[0].headers.keys()
    assert "x-token" in home.requests[0].headers.keys() - elsewhere.requests[0].headers.keys()
    assert pool.redact("Say open-sesame.") == "Say [redacted]."


async def test_a_password_in_the_address_is_sent_as_basic_authentication(serve, make_pool):
    server = serve([say("ok")])
    entry = {"name": "M", "model_id": "m", "base_url": server.base_url.replace("//", "//me:p%40@")}
    request = await first_request(make_pool(models=[entry]), server)
    assert request.headers["authorization"] == "Basic bWU6cEA="


def load(tmp_path, entry):
    path = tmp_path / "config.yaml"
    path.write_text(f"providers:\n  p:\n    base_url: https://gateway.test/v1\n    {entry}\n")
    return load_configuration(path, {"TOKEN": "open-sesame"}).settings


def test_a_header_may_be_a_variable_or_look_like_a_date(tmp_path):
    settings = load(tmp_path, 'headers: {A: "Bearer ${TOKEN}", B: 2023-06-01}')
    endpoint = provider_endpoint("p", settings, {})
    assert endpoint.headers == (("A", "Bearer open-sesame"), ("B", "2023-06-01"))
    assert "sesame" not in f"{settings!r} {endpoint!r}"


@pytest.mark.parametrize(
    ("entry", "cause"),
    [
        ('headers: {A: "sesame\\r\\nB: 2"}', "one line"),
        ('headers: {"A: sesame": x}', "name is not valid"),
        ("headers: {Content-Length: 3}", "remove it"),
        ("extra_body: {messages: []}", "cannot be set"),
    ],
)
def test_what_cannot_be_sent_is_refused(tmp_path, entry, cause):
    with pytest.raises(ConfigError, match=cause) as raised:
        load(tmp_path, entry)
    assert "sesame" not in str(raised.value)
