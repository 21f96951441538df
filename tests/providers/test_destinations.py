"""Code goes only where the user sent it."""

import socket

import pytest

from orchestrator.demo.model_server import fail, raw
from orchestrator.domain.errors import ConfigError
from tests.support.conversations import KEY

pytestmark = pytest.mark.anyio


def keyed(vendor, server):
    return {f"{vendor}_API_KEY": KEY, f"EXPERT_COUNCIL_{vendor}_BASE_URL": server.base_url}


async def in_use(pool):
    return [model.key for model in (await pool.inventory()).enabled]


@pytest.mark.parametrize("variable", ["OLLAMA_HOST", "OLLAMA_API_BASE", "OLLAMA_BASE_URL"])
async def test_local_models_are_used_alone(serve, make_pool, variable):
    ollama = serve(models=["coder", "big:120b-cloud", "huge:cloud"])
    pool = make_pool({variable: ollama.base_url} | keyed("GEMINI", serve()))
    assert await in_use(pool) == ["ollama/coder"]


async def test_a_relayed_model_is_known_by_ollamas_own_list(serve, make_pool, monkeypatch):
    ollama = serve()
    tags = {"models": [{"name": "coder"}, {"name": "big", "remote_host": "https://ollama.com:443"}]}
    lists = {"/v1/models": {"data": [{"id": "coder"}, {"id": "big"}]}, "/api/tags": tags}
    monkeypatch.setattr(ollama, "_list", lambda request: raw(lists[request.path]))
    assert await in_use(make_pool({"OLLAMA_HOST": ollama.base_url})) == ["ollama/coder"]


async def test_relayed_models_do_not_displace_the_one_vendor(serve, make_pool):
    ollama = {"OLLAMA_HOST": serve(models=["big:cloud"]).base_url}
    assert await in_use(make_pool(ollama)) == []
    assert await in_use(make_pool(ollama | keyed("GROQ", serve()))) == ["groq/scripted"]


async def test_no_vendor_is_used_while_another_place_may_be_meant(serve, make_pool):
    locked = serve(models=fail(401, "A key is needed."))
    for rival in (
        keyed("XAI", serve()),
        keyed("XAI", locked),
        keyed("OPENAI", serve()) | {"OPENAI_API_BASE": "https://gateway.test/v1"},
        {"EXPERT_COUNCIL_LMSTUDIO_BASE_URL": locked.base_url},
        {"OLLAMA_HOST": "not an address"},
    ):
        inventory = await make_pool(keyed("GROQ", serve()) | rival).inventory()
        assert not inventory.enabled, rival
        assert "expert-council init" in " ".join(inventory.notes)


@pytest.mark.parametrize(
    ("provider", "variable"),
    [
        ("openai", "OPENAI_BASE_URL"),
        ("openai", "OPENAI_API_BASE"),
        ("anthropic", "ANTHROPIC_BASE_URL"),
        ("gemini", "GOOGLE_GEMINI_BASE_URL"),
        ("groq", "GROQ_BASE_URL"),
    ],
)
async def test_a_variable_that_points_a_vendor_elsewhere_is_refused(make_pool, provider, variable):
    environ = {f"{provider.upper()}_API_KEY": KEY, variable: "https://gateway.test/v1"}
    models = [{"name": "M", "provider": provider, "model_id": "m"}]
    with pytest.raises(ConfigError, match=variable):
        make_pool(environ, models=models)
    chosen = {provider: {"base_url": "https://chosen.test/v1", "api_key": KEY}}
    (model,) = make_pool(environ, models=models, providers=chosen).configured().models
    assert model.host == "chosen.test"


async def test_a_variable_that_names_the_vendor_itself_is_no_obstacle(make_pool):
    environ = {"ANTHROPIC_API_KEY": KEY, "ANTHROPIC_BASE_URL": "https://api.anthropic.com"}
    pool = make_pool(environ, models=[{"name": "M", "provider": "anthropic", "model_id": "m"}])
    assert pool.configured().models[0].host == "api.anthropic.com"


@pytest.mark.parametrize(
    ("url", "key", "model_id", "local"),
    [
        ("http://127.0.0.1:9/v1", "none", "coder", True),
        ("http://gpu.test:11434/v1", "ollama", "gpt-oss:20b", True),
        ("http://127.0.0.1:9/v1", "sk-1234", "coder", False),
        ("http://me:word@127.0.0.1:9/v1", "none", "coder", False),
        ("http://127.0.0.1:9/v1", "none", "claude-opus-4-1", False),
        ("http://gpu.test:11434/v1", "ollama", "gpt-oss:120b-cloud", False),
        ("http://gateway.test/v1", "none", "coder", False),
    ],
)
async def test_what_counts_as_local(make_pool, url, key, model_id, local):
    entry = {"name": "M", "model_id": model_id, "base_url": url, "api_key": key}
    (model,) = make_pool(models=[entry]).configured().models
    assert model.local is local and "word" not in model.host


@pytest.mark.parametrize("variable", ["OLLAMA_HOST", "VLLM_BASE_URL"])
async def test_a_local_server_that_fails_hands_nothing_to_a_vendor(serve, make_pool, variable):
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        for address in (
            f"127.0.0.1:{closed.getsockname()[1]}",
            serve(models=fail(500, "Out of memory.")).base_url,
            serve(models=[]).base_url,
        ):
            inventory = await make_pool({variable: address} | keyed("GROQ", serve())).inventory()
            assert not inventory.enabled, address
            assert f"unset {variable}" in " ".join(inventory.notes)
