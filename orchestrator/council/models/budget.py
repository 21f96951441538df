"""The limits that every model call passes, whoever makes it."""

from orchestrator.config.settings import BudgetSettings
from orchestrator.council.models.selection import Staffing
from orchestrator.council.services import Services
from orchestrator.domain.chat import Usage
from orchestrator.domain.errors import BudgetExceeded
from orchestrator.domain.events import Event
from orchestrator.domain.interactions import Answer, Question
from orchestrator.domain.models import ModelSpec, Price
from orchestrator.providers.costs import cost_of
from orchestrator.store.accounts import add_spending, spent_today
from orchestrator.support.threads import off_loop

# That of a strong hosted model. It counts towards the default cap, and is never reported as a cost.
_ASSUMED_PRICE = Price(input=3, output=15, cache_read=0.3)


def check_daily_budget(council: Services) -> None:
    limit = council.settings.budget.daily_usd
    if limit is not None and spent_today(council.database) >= limit:
        raise BudgetExceeded(
            f"Today's budget of ${limit:g} is spent; raise budget.daily_usd, "
            "or wait for midnight UTC."
        )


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
            more = "give a higher maxCostUsd" if self._execution_id else "raise budget.run_usd"
        if self._execution_id is None:
            return f"{cause} Ask a narrower question, or {more}."
        return (
            f"{cause} Its work is kept: to go on, delegate again with `basedOn` (--based-on) "
            f"{self._execution_id}. For a longer run, {more}."
        )


class BudgetGuard:
    """Holds a model to an allowance, the daily budget and its provider's caps."""

    def __init__(
        self,
        council: Services,
        staffing: Staffing,
        model: ModelSpec,
        allowance: Allowance | None = None,
    ) -> None:
        self._council, self._staffing, self._model = council, staffing, model
        self._allowance = allowance or Allowance(council.settings.budget)

    async def before_call(self) -> None:
        if reason := self._allowance.why_used_up():
            raise BudgetExceeded(reason)
        check_daily_budget(self._council)
        await off_loop(self._staffing.check_caps, self._model)

    async def after_call(self, usage: Usage) -> None:
        self._allowance.add(usage, may_be_billed=self._staffing.may_be_billed(self._model))
        await off_loop(self._charge, usage)

    async def ask(self, question: Question) -> Answer | None:
        """A consultant has no host to ask."""
        return None

    def emit(self, event: Event) -> None:
        self._council.listener(event)

    def _charge(self, usage: Usage) -> None:
        self._staffing.charge(self._model, usage)
        if usage.cost_usd:
            add_spending(self._council.database, usage.cost_usd)
