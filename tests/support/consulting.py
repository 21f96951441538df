"""`consult` against scripted models over HTTP."""

from contextlib import asynccontextmanager

from orchestrator.config.paths import Paths
from orchestrator.config.settings import Settings
from orchestrator.council.consult.service import Consulting
from orchestrator.demo.model_server import ScriptedModel
from orchestrator.providers.pool import ModelPool
from tests.support.loops import Host, model_entry


@asynccontextmanager
async def house(tmp_path, script, *, roster=None, supervise=lambda model: Host(), **settings):
    """`roster` maps each name to more keys of its entry. A model's id is its name in lower case."""
    with ScriptedModel(script) as server:
        entries = [
            model_entry(server, name, **more) for name, more in (roster or {"Ada": {}}).items()
        ]
        settings = Settings.model_validate({"models": entries, **settings})
        pool = ModelPool(settings, {})
        try:
            paths = Paths.under(tmp_path / "data")
            yield Consulting(settings, paths, pool, supervise, lambda *_: None), server
        finally:
            await pool.aclose()


async def consult(tmp_path, script, arguments=(), *, root=None, **settings):
    """The reply, and the requests that the models got."""
    async with house(tmp_path, script, **settings) as (consulting, server):
        reply = await consulting.consult({"question": "Why?", **dict(arguments)}, default_root=root)
    return reply, server.requests


def only(reply):
    (perspective,) = reply["data"]["perspectives"]
    return perspective
