import os
import socket

import pytest

from orchestrator.config.settings import Settings
from orchestrator.demo.model_server import fail, raw, say
from orchestrator.domain.models import Price
from orchestrator.providers.discovery import find_endpoints
from orchestrator.providers.endpoints import provider_endpoint
from tests.support.conversations import KEY, ask

pytestmark = pytest.mark.anyio

CATALOGUE = [f"maker/model-{number}" for number in range(300)]


def keyed(vendor, server, key=KEY):
    return {f"{vendor}_API_KEY": key, f"EXPERT_COUNCIL_{vendor}_BASE_URL": server.base_url}


async def test_a_provider_without_models_is_asked_once(serve, make_pool):
    pricing = {"prompt": "0.000002", "completion": "0.00001", "input_cache_read": "0.0000002"}
    listed = [
        {"id": "a/b", "context_length": 9000, "pricing": pricing, "supported_parameters": []},
        {"id": "router", "pricing": {"prompt": "-1", "completion": "-1"}, "meta": {"n_ctx": 4096}},
        "nomic-embed-text",
        {"no": "id"},
    ]
    server = serve([say("hi")], models=listed)
    pool = make_pool(providers={"p": {"base_url": server.base_url}})
    assert pool.configured().models == ()
    await pool.inventory()
    models = (await pool.inventory()).enabled
    assert [(model.key, model.price, model.context_window) for model in models] == [
        ("p/a/b", Price(2, 10, 0.2), 9000),
        ("p/router", None, 4096),
    ]
    await pool.open(models[0]).complete(ask(reasoning_level="high"))
    assert "reasoning_effort" not in server.requests[0].body
    assert len(server.listings) == 1


async def test_a_catalogue_is_never_routed_among(serve, make_pool):
    pool = make_pool(providers={"p": {"base_url": serve(models=CATALOGUE).base_url}})
    inventory = await pool.inventory()
    assert (len(inventory.models), inventory.enabled) == (300, ())
    assert "expert-council init" in inventory.notes[0]


async def test_configured_models_switch_the_search_off(serve, make_pool):
    server = serve()
    pool = make_pool(
        {"OLLAMA_HOST": server.base_url, **keyed("GROQ", server)},
        providers={"p": {"base_url": server.base_url}},
        models=[{"name": "M", "provider": "p", "model_id": "m"}],
    )
    assert [model.key for model in (await pool.inventory()).models] == ["p/m"]
    assert not server.listings


async def test_one_key_gives_the_newest_of_a_few_models(serve, make_pool):
    newest = ["claude-haiku-4-5-20251001", "claude-sonnet-4-5"]
    server = serve(models=["claude-sonnet-4-20250514", *newest, *CATALOGUE])
    inventory = await make_pool(keyed("ANTHROPIC", server)).inventory()
    assert [model.model_id for model in inventory.enabled] == newest
    assert inventory.enabled[1].price == Price(3, 15, 0.3, 3.75)
    assert "ANTHROPIC_API_KEY" in inventory.notes[0]
    assert "expert-council init" in inventory.notes[0]


async def test_a_top_level_key_alone_is_enough(serve, make_pool):
    server = serve(models=["google/gemini-3.5-flash", *CATALOGUE])
    pool = make_pool(
        {"EXPERT_COUNCIL_OPENROUTER_BASE_URL": server.base_url}, openrouter_api_key=KEY
    )
    assert [m.key for m in (await pool.inventory()).enabled] == [
        "openrouter/google/gemini-3.5-flash"
    ]


async def test_each_key_goes_to_its_own_vendor(serve):
    gemini, groq, ollama = serve(models=["models/gemini-2.5-flash"]), serve(), serve()
    environ = keyed("GEMINI", gemini, "one") | keyed("GROQ", groq, "two")
    search = await find_endpoints({**os.environ, **environ, "OLLAMA_HOST": ollama.base_url})
    assert [(f.endpoint.provider, f.key_variable, f.models[0].model_id) for f in search.found] == [
        ("gemini", "GEMINI_API_KEY", "gemini-2.5-flash"),
        ("groq", "GROQ_API_KEY", "scripted"),
        ("ollama", None, "scripted"),
    ]
    sent = [server.listings[0].headers["authorization"] for server in (gemini, groq, ollama)]
    assert sent == ["Bearer one", "Bearer two", "Bearer none"]


async def test_a_key_meant_for_another_service_stays_at_home(serve, make_pool):
    server = serve()
    environ = keyed("OPENAI", server) | {"OPENAI_BASE_URL": "https://gateway.test/v1"}
    assert "OPENAI_BASE_URL" in (await make_pool(environ).inventory()).notes[0]
    assert not server.listings


async def test_local_servers_need_no_configuration(serve, make_pool):
    ollama, studio = serve([say("hi")], models=["qwen3:8b"]), serve(models=["qwen3:8b"])
    host = ollama.base_url.removeprefix("http://").removesuffix("/v1")
    pool = make_pool({"OLLAMA_HOST": host, "EXPERT_COUNCIL_LMSTUDIO_BASE_URL": studio.base_url})
    inventory = await pool.inventory()
    assert [model.name for model in inventory.enabled] == ["qwen3:8b", "lmstudio/qwen3:8b"]
    assert "OLLAMA_CONTEXT_LENGTH" in inventory.notes[0]
    assert (await pool.open(inventory.enabled[0]).complete(ask())).message.text == "hi"


@pytest.mark.parametrize(
    ("host", "url"),
    [
        ("0.0.0.0", "http://127.0.0.1:11434/v1"),
        (":9000", "http://127.0.0.1:9000/v1"),
        ("[::1]", "http://[::1]:11434/v1"),
        ("gpu.test:8080/ollama", "http://gpu.test:8080/ollama/v1"),
        ("gpu.test/", "http://gpu.test:11434/v1"),
        ("https://gpu.test", "https://gpu.test/v1"),
    ],
)
def test_ollama_host_is_read_as_ollama_reads_it(host, url):
    assert provider_endpoint("ollama", Settings(), {"OLLAMA_HOST": host}).base_url == url


@pytest.mark.parametrize(
    ("answer", "note"),
    [
        (fail(401, f"Bad {KEY}"), "HTTP 401: Bad [redacted]"),
        (raw("<p>Sign in</p>"), "Sign in"),
        (raw({"hello": 1}), "no list of models"),
        (raw({"data": None}), "lists no chat model"),
    ],
)
async def test_one_failing_provider_does_not_cost_the_others(serve, make_pool, answer, note):
    environ = keyed("GROQ", serve(models=answer)) | keyed("XAI", serve())
    pool = make_pool(environ, providers={"groq": {}, "xai": {}})
    inventory = await pool.inventory()
    assert [model.key for model in inventory.enabled] == ["xai/scripted"]
    assert note in inventory.notes[0]


async def test_a_server_started_later_is_found(serve, make_pool):
    with socket.socket() as unheard:
        unheard.bind(("127.0.0.1", 0))
        port = unheard.getsockname()[1]
        pool = make_pool({"OLLAMA_HOST": f"127.0.0.1:{port}"})
        (note,) = (await pool.inventory()).notes
    assert note.startswith("No model was found")
    serve(port=port)
    assert [model.key for model in (await pool.inventory()).enabled] == ["ollama/scripted"]


async def test_a_provider_that_was_down_comes_back_beside_the_others(serve, make_pool, monkeypatch):
    monkeypatch.setattr("orchestrator.providers.pool._UNNOTICED_S", 600)
    down, up = serve(models=fail(503, "Starting.")), serve()
    pool = make_pool(providers={"a": {"base_url": down.base_url}, "b": {"base_url": up.base_url}})
    (before,) = (await pool.inventory()).enabled
    down._models = ["scripted"]
    await pool.inventory()
    first, second = (await pool.inventory()).enabled
    assert (first, second.key) == (before, "a/scripted")
    assert (len(down.listings), len(up.listings)) == (2, 1)


async def test_a_newer_model_beats_a_larger_one(serve, make_pool):
    server = serve(models=["qwen/qwen3-32b", "qwen/qwen3.8-9b", "qwen/qwen3.8-27b"])
    (model,) = (await make_pool(keyed("GROQ", server)).inventory()).enabled
    assert model.model_id == "qwen/qwen3.8-27b"


@pytest.mark.parametrize(("value", "switched_off"), [("off", True), ("", False)])
def test_built_in_addresses_can_be_forbidden(value, switched_off):
    environ = {"EXPERT_COUNCIL_BUILT_IN_ADDRESSES": value}
    assert provider_endpoint("ollama", Settings(), environ).switched_off is switched_off
