"""The limits that every model call passes, whoever makes it."""

import secrets
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress

import anyio

from orchestrator.config.settings import BudgetSettings
from orchestrator.council.models.inputs import RoutingInputs
from orchestrator.domain.chat import Usage
from orchestrator.domain.errors import (
    BudgetExceeded,
    ConfigError,
    ProviderError,
    ProviderFault,
)
from orchestrator.domain.experience import MarkerKind
from orchestrator.domain.interactions import Answer, Question
from orchestrator.domain.models import ModelSpec, Price
from orchestrator.providers.costs import cost_of
from orchestrator.routing.candidates import describe
from orchestrator.routing.constraints import limits_of, over_cap
from orchestrator.routing.markers import markers_after
from orchestrator.store.accounts import add_spending, spent_today
from orchestrator.store.database import StoreError
from orchestrator.support.text import timestamp
from orchestrator.support.threads import off_loop_quick

# That of a strong hosted model. It counts towards the default cap, and is never reported as a cost.
_ASSUMED_PRICE = Price(input=3, output=15, cache_read=0.3)
_SLOT_POLL_S = 0.2


def check_daily_budget(inputs: RoutingInputs) -> None:
    limit = inputs.settings.budget.daily_usd
    if limit is not None and spent_today(inputs.database) >= limit:
        raise BudgetExceeded(
            f"Today's budget of ${limit:g} is spent; raise budget.daily_usd, "
            "or wait for midnight UTC."
        )


def check_token_caps(inputs: RoutingInputs, model: ModelSpec) -> None:
    try:
        policy = inputs.policy_for_running_work()
    except ConfigError as error:
        raise BudgetExceeded(str(error)) from error
    if reason := over_cap(model, policy, inputs.accounts.tokens_used(inputs.today())):
        path = inputs.paths.route_policy
        raise BudgetExceeded(f"{model.key} is {reason}; wait, or raise the cap in {path}.")


def check_plan_limit(inputs: RoutingInputs, model: ModelSpec) -> None:
    """Past its limit a plan may go on for money, so it is not even tried."""
    for marker in inputs.markers() if model.plan_value else ():
        if (marker.model, marker.kind) == (model.key, MarkerKind.QUOTA_EXHAUSTED):
            raise ProviderError(
                ProviderFault.OUT_OF_QUOTA,
                f"Your plan's limit is reached until {timestamp(marker.until)}; use another "
                f"model, or clear that with `expert-council reset {model.provider}`.",
                requests=0,
                about_one_model=True,
                resets_at=marker.until,
            )


def mark_plan_limit(inputs: RoutingInputs, model: ModelSpec, limit: ProviderError) -> None:
    inputs.accounts.mark(markers_after(limit, model.key, inputs.inventory.models, inputs.clock()))


def charge(inputs: RoutingInputs, model: ModelSpec, usage: Usage) -> None:
    uncached = max(usage.input_tokens - usage.cache_read_tokens - usage.cache_write_tokens, 0)
    weighted = (uncached + usage.output_tokens) * inputs.candidate(model).billing.multiplier
    inputs.accounts.add_tokens(model.account, inputs.today(), weighted)
    if usage.cost_usd:
        add_spending(inputs.database, model.key, usage.cost_usd)


def reserve_slot(inputs: RoutingInputs, slot_id: str, model: ModelSpec) -> bool:
    """False while the model's provider runs as many experts as it may."""
    limits = limits_of(model, inputs.policy_for_running_work())
    return inputs.accounts.reserve(slot_id, model.account, limits.max_concurrency)


@asynccontextmanager
async def provider_slot(
    inputs: RoutingInputs, model: ModelSpec, patience_s: float
) -> AsyncIterator[bool]:
    """Waits for room at the model's provider. Gives False if there was none in time."""
    slot = secrets.token_hex(8)
    try:
        # A store that fails must not end the other consultants.
        with anyio.move_on_after(patience_s) as waiting, suppress(StoreError):
            while not await off_loop_quick(reserve_slot, inputs, slot, model):
                await anyio.sleep(_SLOT_POLL_S)
        yield not waiting.cancelled_caught
    finally:
        with suppress(StoreError):  # the slot then ends with this process
            await off_loop_quick(inputs.accounts.release, slot)


class Allowance:
    """What one delegation, with all its attempts, or one consultant may spend."""

    def __init__(
        self,
        budget: BudgetSettings,
        *,
        max_cost_usd: float | None = None,
        execution_id: str | None = None,
    ) -> None:
        self._limit = max_cost_usd or budget.run_usd
        self._name = "its maxCostUsd" if max_cost_usd else "budget.run_usd"
        self._execution_id = execution_id
        self._spent = self._assumed = 0.0

    def add(self, usage: Usage, *, may_be_billed: bool) -> None:
        if usage.cost_usd is not None:
            self._spent += usage.cost_usd
        elif may_be_billed:
            self._assumed += cost_of(usage, _ASSUMED_PRICE) or 0

    def why_used_up(self) -> str | None:
        """With how to go on. None while some is left."""
        total = self._spent + self._assumed
        if total < self._limit:
            return None
        cap = f"{self._name} of ${self._limit:g}"
        if self._assumed:
            cause = (
                f"This task has reached {cap}, with a model of unknown price counted at "
                f"${_ASSUMED_PRICE.input:g} and ${_ASSUMED_PRICE.output:g} a million tokens."
            )
            more = "give the model its input_cost_per_1m and output_cost_per_1m"
        else:
            cause = f"This task has cost ${total:.2f} and reached {cap}."
            more = (
                "give a higher maxCostUsd (--max-cost-usd)"
                if self._execution_id
                else "raise budget.run_usd"
            )
        if self._execution_id is None:
            return f"{cause} Ask a narrower question, or {more}."
        return (
            f"{cause} Its work is kept: to go on, start a task with `basedOn` (--based-on) "
            f"{self._execution_id}. For a longer run, {more}."
        )


class BudgetGuard:
    """Holds a model to an allowance, the daily budget and its provider's caps."""

    def __init__(self, inputs: RoutingInputs, model: ModelSpec, allowance: Allowance) -> None:
        self._inputs, self._model, self._allowance = inputs, model, allowance

    async def before_call(self) -> None:
        if reason := self._allowance.why_used_up():
            raise BudgetExceeded(reason)
        await off_loop_quick(self._check_shared_limits)

    async def after_call(self, usage: Usage) -> None:
        candidate = describe(self._model, self._inputs.settings, None)
        self._allowance.add(usage, may_be_billed=candidate.may_be_billed)
        await off_loop_quick(charge, self._inputs, self._model, usage)

    async def note_limit(self, limit: ProviderError) -> None:
        with suppress(StoreError):  # the reply is paid for, and worth more than the marker
            await off_loop_quick(mark_plan_limit, self._inputs, self._model, limit)

    async def ask(self, question: Question) -> Answer | None:
        """A consultant has no host to ask."""
        return None

    def _check_shared_limits(self) -> None:
        check_daily_budget(self._inputs)
        check_token_caps(self._inputs, self._model)
        check_plan_limit(self._inputs, self._model)
