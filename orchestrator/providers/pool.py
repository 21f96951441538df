"""All the models a user has, and the connections to them."""

import math
from collections.abc import Mapping
from functools import cached_property

import anyio

from orchestrator.config.settings import Settings
from orchestrator.domain.errors import UsageError
from orchestrator.domain.models import Inventory, ModelSpec
from orchestrator.providers import discovery, roster
from orchestrator.providers.connection import Connection
from orchestrator.providers.endpoints import Endpoint
from orchestrator.providers.faults import Failure
from orchestrator.providers.masks import MaskedModel, Masks, redactor
from orchestrator.providers.model import RemoteModel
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
        async with self._discovering:
            if self._inventory is None or not self._inventory.enabled:
                self._listings.clear()
                self._inventory = await self._take_inventory()
            elif anyio.current_time() >= self._ask_again_at:
                self._inventory = await self._take_inventory()
            return self._inventory

    def open(self, spec: ModelSpec) -> MaskedModel:
        """A model for one conversation."""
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
        if members or self._to_ask:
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
        members = roster.named(members + found)
        self._members.update({member.spec.key: member for member in members})
        notes = (*self._notes, *map(discovery.describe, search.found), *search.skipped)
        if not (members or search.found or search.skipped):
            notes += (discovery.NOTHING_FOUND,)
        return Inventory(tuple(member.spec for member in members), notes)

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
