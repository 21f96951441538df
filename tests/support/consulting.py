"""`consult` against scripted models over HTTP."""

from contextlib import asynccontextmanager

from orchestrator.config.loading import Configuration
from orchestrator.config.paths import Paths
from orchestrator.config.settings import Settings
from orchestrator.council.consult.service import Observer
from orchestrator.council.services import open_services
from orchestrator.demo.model_server import ScriptedModel
from orchestrator.domain.executions import Caller
from orchestrator.server import consult_reply
from tests.support.loops import model_entry


class Consulting:
    """The two tools, with their replies as a host gets them."""

    def __init__(self, services):
        self.services = services

    async def consult(self, arguments, *, default_root, **listeners):
        caller, observer = Caller(workspace=default_root), Observer(**listeners)
        return await consult_reply.consult(self.services, arguments, caller, observer)

    async def list_models(self):
        return await consult_reply.list_models(self.services)


@asynccontextmanager
async def open_consulting(tmp_path, script, *, roster=None, **settings):
    """`roster` maps each name to more keys of its entry. A model's id is its name in lower case."""
    with ScriptedModel(script) as server:
        entries = [
            model_entry(server, name, **more) for name, more in (roster or {"Ada": {}}).items()
        ]
        settings = Settings.model_validate({"models": entries, **settings})
        configuration = Configuration(
            settings=settings, paths=Paths.under(tmp_path / "data"), environ={}
        )
        async with open_services(configuration) as services:
            yield Consulting(services), server


async def consult(tmp_path, script, arguments=(), *, root=None, **settings):
    """The reply, and the requests that the models got."""
    async with open_consulting(tmp_path, script, **settings) as (consulting, server):
        reply = await consulting.consult({"question": "Why?", **dict(arguments)}, default_root=root)
    return reply, server.requests


def only(reply):
    (perspective,) = reply["data"]["perspectives"]
    return perspective
