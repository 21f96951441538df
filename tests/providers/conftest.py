import os
from contextlib import ExitStack

import pytest

from orchestrator.config.settings import Settings
from orchestrator.providers.pool import ModelPool
from tests.support.conversations import KEY
from tests.support.scripted_apis import ScriptedApis


@pytest.fixture
def serve():
    with ExitStack() as servers:
        yield lambda *script, **options: servers.enter_context(ScriptedApis(*script, **options))


@pytest.fixture
async def make_pool():
    pools = []

    def make(environ=None, **settings):
        pools.append(ModelPool(Settings(**settings), {**os.environ, **(environ or {})}))
        return pools[-1]

    yield make
    for pool in pools:
        await pool.aclose()


@pytest.fixture
def connect(serve, make_pool):
    """A model that answers from a script, and its server."""

    def open_model(script, quirks=None, model_id="m", provider=None, **entry):
        server = serve(script)
        endpoint = {"base_url": server.base_url, "api_key": KEY, "quirks": quirks}
        pool = make_pool(
            providers={"p": endpoint | (provider or {})},
            models=[{"name": "M", "provider": "p", "model_id": model_id, **entry}],
        )
        return pool.open(pool.configured().models[0]), server

    return open_model
