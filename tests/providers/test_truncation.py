import pytest

from orchestrator.demo.model_server import raw, say
from orchestrator.domain.chat import UserMessage
from orchestrator.domain.errors import ProviderError
from tests.support.consulting import only, open_consulting
from tests.support.conversations import ask

pytestmark = pytest.mark.anyio

CODE = "".join(
    f"def rule_{i}(price, count):\n    return price * count + {i}\n\n" for i in range(620)
)
LOADED = {
    "/api/ps": {"models": [{"name": "ada:latest", "context_length": 3000}]},
    "/api/v0/models": {"data": [{"id": "ada", "loaded_context_length": 3000}]},
}


@pytest.mark.parametrize(("read", "is_cut"), [(4096, True), (4095, True), (9500, False)])
async def test_a_count_that_is_a_usual_window_gives_a_cut_away(connect, read, is_cut):
    model, _ = connect([say("ok", usage={"prompt_tokens": read})], "ollama")
    if is_cut:
        with pytest.raises(ProviderError, match=f"read only {read} tokens"):
            await model.complete(ask(UserMessage(CODE)))
    else:
        assert (await model.complete(ask(UserMessage(CODE)))).message.text == "ok"


async def test_a_prompt_that_happens_to_be_that_long_is_whole(connect):
    model, _ = connect([say("ok", usage={"prompt_tokens": 4096})], "ollama")
    assert (await model.complete(ask(UserMessage(CODE[:15_000])))).message.text == "ok"


@pytest.mark.parametrize("local", ["ollama", "lmstudio"])
async def test_no_prompt_is_sent_that_the_server_says_it_would_cut(tmp_path, monkeypatch, local):
    roster = {"Ada": {"provider": local}}
    async with open_consulting(tmp_path, [say("Fine.")], roster=roster) as (consulting, server):
        monkeypatch.setattr(server, "_list", lambda request: raw(LOADED[request.path]))
        reply = await consulting.consult({"question": "Why?", "context": CODE}, default_root=None)
    (request,) = server.requests
    assert request.size / 4 < 3000
    assert "was cut to fit" in only(reply)["warnings"][0]
