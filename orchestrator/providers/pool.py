"""All the models a user has, and the connections to them."""

import math
from collections.abc import Mapping
from functools import cached_property

import anyio

from orchestrator.config.settings import Settings
from orchestrator.domain.chat import WORKER_VARIABLE
from orchestrator.domain.errors import ProviderError, UsageError
from orchestrator.domain.models import Inventory, ModelSpec
from orchestrator.providers import discovery, roster
from orchestrator.providers.connection import Connection
from orchestrator.providers.endpoints import Endpoint
from orchestrator.providers.faults import Failure
from orchestrator.providers.masks import MaskedModel, Masks, redactor
from orchestrator.providers.model import RemoteModel
from orchestrator.providers.programs.worker import ProgramWorker, list_models
from orchestrator.providers.roster import PoolEntry
from orchestrator.providers.vendors import Quirks
from orchestrator.support.threads import off_loop

# Asking a provider that hangs takes long, so it may take up only this part of the time.
_SHARE_OF_TIME_ASKING = 0.1
_UNNOTICED_S = 2


class ModelPool:
    """Lists the user's models, and opens conversations with them."""

    def __init__(self, settings: Settings, environ: Mapping[str, str]) -> None:
        """Raises ConfigError for a wrong model or provider entry. Contacts nothing."""
        self._environ = dict(environ)
        self._redact = redactor(settings, environ)
        self._masks = Masks(self._redact.for_prompts().keys)
        self._named = roster.configured_members(settings, environ)
        self._to_ask = roster.providers_without_models(settings, environ)
        self._programs = roster.configured_programs(settings, environ)
        self._notes = tuple(roster.configuration_notes(settings))
        self._members = {member.spec.key: member for member in self._named}
        self._inventory: Inventory | None = None
        self._listings: dict[Endpoint, discovery.ModelListing] = {}
        self._ask_again_at = math.inf
        self._discovering = anyio.Lock()
        self._connections: dict[Endpoint, Connection] = {}
        self._learned: dict[str, Quirks] = {}

    def configured(self) -> Inventory:
        """The models that the configuration names. The first call may load the price table."""
        return Inventory(tuple(member.spec for member in self._priced), self._notes)

    async def inventory(self) -> Inventory:
        """With discovered models. Whoever was down is asked again, as is all if none is usable."""
        if self._environ.get(WORKER_VARIABLE):
            raise UsageError("This process was started by a worker, which may not delegate again.")
        async with self._discovering:
            if self._inventory is None or not self._inventory.enabled:
                self._listings.clear()
                self._inventory = await self._take_inventory()
            elif anyio.current_time() >= self._ask_again_at:
                self._inventory = await self._take_inventory()
            return self._inventory

    def open(self, spec: ModelSpec) -> MaskedModel:
        """A worker for one conversation. The caller closes it."""
        if spec.enabled and spec.provider in self._programs:
            worker = ProgramWorker(spec, self._programs[spec.provider], self._redact)
            return MaskedModel(worker, self._masks)
        connection = self._connection(spec)
        model = RemoteModel(spec, connection, self._learned, self._members[spec.key].list_price)
        return MaskedModel(model, self._masks)

    def redact(self, text: str) -> str:
        return self._masks.hide_known(self._redact(text))

    async def probe(self, spec: ModelSpec) -> None:
        """Raises ProviderError if the endpoint is down or refuses the key. Spends no token."""
        connection = self._connection(spec)
        vendor = connection.endpoint.vendor
        try:
            await connection.get((vendor and vendor.key_check) or "/models")
        except Failure as failure:
            # Some endpoints serve completions and nothing else.
            if failure.status not in (404, 405, 501) or connection.endpoint.is_bare_host:
                raise connection.explain(failure) from None

    async def aclose(self) -> None:
        with anyio.CancelScope(shield=True):
            for connection in list(self._connections.values()):
                await connection.aclose()

    @cached_property
    def _priced(self) -> list[PoolEntry]:
        members = [roster.priced(member) for member in self._named]
        self._members.update({member.spec.key: member for member in members})
        return members

    async def _take_inventory(self) -> Inventory:
        members = await off_loop(lambda: self._priced)
        began = anyio.current_time()
        if members or self._to_ask or self._programs:
            search = await self._ask_providers()
        else:
            search = await discovery.find_endpoints(self._environ)
        self._ask_again_at = math.inf
        if search.server_down or any(f.may_come_back and not f.passed_over for f in search.found):
            took = anyio.current_time() - began
            self._ask_again_at = began + (
                took / _SHARE_OF_TIME_ASKING if took > _UNNOTICED_S else 0
            )
        found = [member for answer in search.found for member in discovery.members_of(answer)]
        on_plans, problems = await self._ask_programs()
        members = roster.named(members + on_plans + found)
        self._members.update({member.spec.key: member for member in members})
        notes = (*self._notes, *problems, *map(discovery.describe, search.found), *search.skipped)
        if not (members or search.found or search.skipped or problems):
            notes += (discovery.NOTHING_FOUND,)
        return Inventory(tuple(member.spec for member in members), notes)

    async def _ask_programs(self) -> tuple[list[PoolEntry], list[str]]:
        """The usual models of each program that no model names, and why one gave none."""
        members, problems = [], []
        named = {member.spec.provider for member in self._named}
        for name, installation in self._programs.items():
            try:
                if name not in named:
                    members += [PoolEntry(spec, None) for spec in await list_models(installation)]
            except ProviderError as error:
                problems.append(f"{name} gave no models: {error}")
        return members, problems

    async def _ask_providers(self) -> discovery.Search:
        """Those that answered earlier come first, so that their models keep their names."""
        answered = {e: found for e, found in self._listings.items() if not found.may_come_back}
        silent = [endpoint for endpoint in self._to_ask if endpoint not in answered]
        answers = await discovery.ask(silent, self._redact, chosen_by_user=True)
        self._listings = answered | dict(zip(silent, answers, strict=True))
        return discovery.Search(tuple(self._listings.values()))

    def _connection(self, spec: ModelSpec) -> Connection:
        member = self._members.get(spec.key)
        if member is None or member.endpoint is None:
            raise UsageError(f"The model {spec.name!r} is not enabled; enable it under `models`.")
        if member.endpoint not in self._connections:
            self._connections[member.endpoint] = Connection(member.endpoint, self._redact)
        return self._connections[member.endpoint]
