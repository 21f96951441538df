"""All the models a user has, and the connections to them."""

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
        self._discovering = anyio.Lock()
        self._connections: dict[Endpoint, Connection] = {}
        self._learned: dict[str, Quirks] = {}

    def configured(self) -> Inventory:
        """The models that the configuration names. The first call may load the price table."""
        return Inventory(tuple(member.spec for member in self._priced), self._notes)

    async def inventory(self) -> Inventory:
        """With discovered models. A search that found nothing usable is made again next time."""
        async with self._discovering:
            if self._inventory is None or not self._inventory.enabled:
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
        if members or self._to_ask:
            answers = await discovery.ask(self._to_ask, self._redact, chosen_by_user=True)
            search = discovery.Search(tuple(answers))
        else:
            search = await discovery.find_endpoints(self._environ)
        found = [member for answer in search.found for member in discovery.members_of(answer)]
        members = roster.named(members + found)
        self._members.update({member.spec.key: member for member in members})
        notes = (*self._notes, *map(discovery.describe, search.found), *search.skipped)
        if not (members or search.found or search.skipped):
            notes += (discovery.NOTHING_FOUND,)
        return Inventory(tuple(member.spec for member in members), notes)

    def _connection(self, spec: ModelSpec) -> Connection:
        member = self._members.get(spec.key)
        if member is None or member.endpoint is None:
            raise UsageError(f"The model {spec.name!r} is not enabled; enable it under `models`.")
        if member.endpoint not in self._connections:
            self._connections[member.endpoint] = Connection(member.endpoint, self._redact)
        return self._connections[member.endpoint]
