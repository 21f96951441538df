"""Real routing on a real store, with made-up models and a clock that tests can move."""

import json
from datetime import UTC, datetime
from functools import partial

import pytest

from orchestrator.config.paths import Paths
from orchestrator.config.settings import Settings
from orchestrator.council.models import budget, inspection, plans, views
from orchestrator.council.models.inputs import RoutingInputs
from orchestrator.council.models.selection import ModelSelector, advise, learn_from, reset_markers
from orchestrator.domain.chat import Usage
from orchestrator.domain.errors import ProviderError
from orchestrator.domain.models import Inventory, ModelSpec, Price
from orchestrator.domain.requests import Assignment
from orchestrator.domain.results import AttemptGrade, FailureType, Status
from orchestrator.domain.routing import BuildRequest
from orchestrator.domain.verdicts import Verdict
from orchestrator.store.database import Database
from orchestrator.store.owners import Owners

WEDNESDAY_NOON = datetime(2026, 3, 4, 12, tzinfo=UTC).timestamp()
WORKER = "implementation-worker"
DAY = 86_400


def model(key, price=None, **fields):
    provider, _, model_id = key.partition("/")
    price = None if price is None else Price(price, 4 * price)
    fields = {"name": model_id.title(), "account": provider} | fields
    return ModelSpec(key=key, provider=provider, model_id=model_id, price=price, **fields)


CHEAP, MIDDLING, DEAR = model("a/cheap", 0.2), model("b/middling", 1), model("c/dear", 5)


def assignment(role=WORKER, **fields):
    return Assignment(role=role, task="Fix the parser", **fields)


def proven(spec, number=1, **fields):
    return AttemptGrade(
        number=number,
        model=spec.key,
        status=Status.SUCCESS,
        summary="done",
        verdict=Verdict.PROVEN,
        **fields,
    )


def failed(spec, number=1, kind=FailureType.TEST_FAILURE, status=Status.FAILED, **fields):
    summary = fields.pop("summary", "it went wrong")
    return AttemptGrade(
        number=number, model=spec.key, status=status, summary=summary, failure_type=kind, **fields
    )


def outage(spec, fault, number=1):
    error = ProviderError(fault, "the provider's words")
    return failed(spec, number, FailureType.PROVIDER_ERROR, provider_error=error)


class RoutingFixture:
    """Routing's use cases, with their replies as a host gets them."""

    def __init__(self, data, models=(CHEAP, DEAR), **settings):
        self.now = WEDNESDAY_NOON
        self.paths = Paths.under(data)
        self.database, self.owners = Database(self.paths.database), Owners(data)
        self.inputs = RoutingInputs(
            settings=Settings.model_validate(settings),
            paths=self.paths,
            inventory=Inventory(tuple(models)),
            database=self.database,
            owners=self.owners,
            clock=lambda: self.now,
        )
        self.record = partial(learn_from, self.inputs)
        self.plan = self.inputs.plan
        self.charge = partial(budget.charge, self.inputs)
        self.check_caps = partial(budget.check_token_caps, self.inputs)
        self.reserve_slot = partial(budget.reserve_slot, self.inputs)
        self.release_slot = self.inputs.accounts.release
        self.reminders = partial(views.reminders, self.inputs)
        self.inspect = self._as_json(inspection.inspect)
        self.compositions = self._as_json(inspection.list_compositions)
        self.missing_assessment = self._as_json(plans.missing_assessment)
        self.escalate = self._as_json(advise)
        self.reset = self._as_json(reset_markers)

    def _as_json(self, use_case):
        return lambda *given: (reply := use_case(self.inputs, *given)) and reply.to_json()

    def choose_models(self, assignment, session, **options):
        return ModelSelector(self.inputs, assignment, session).choose_models(**options)

    def first(self, role=WORKER, session="default", has_success_check=True, **fields):
        wanted = assignment(role, **fields)
        return self.choose_models(wanted, session, has_success_check=has_success_check)[0]

    def after(self, *attempts, role=WORKER, **fields):
        selector = ModelSelector(self.inputs, assignment(role, **fields), "default")
        return selector.next_step(attempts, has_success_check=True)

    def council(self, task="Fix the parser", session="default", **fields):
        request = BuildRequest.model_validate({"task": task, **fields})
        return plans.build(self.inputs, request, session).to_json()

    def feedback(self, execution_id, passed, model=None):
        self.inputs.samples.give_feedback(execution_id, passed, model)

    def provider_slots(self):
        return [row.to_json() for row in views.provider_slots(self.inputs)]

    def report(self):
        rows, total = views.model_records(self.inputs)
        return {"rows": [row.to_json() for row in rows], "total": total.to_json()}

    def spend(self, spec, tokens):
        self.charge(spec, Usage(input_tokens=tokens))

    def set_policy(self, **policy):
        self.paths.route_policy.write_text(json.dumps({"version": 1, **policy}))

    def set_compositions(self, sessions=None, **rosters):
        saved = [{"name": name, "roles": roles} for name, roles in rosters.items()]
        document = {"compositions": saved, "sessions": sessions or {}}
        self.paths.compositions.write_text(json.dumps(document))

    def close(self):
        self.owners.close()
        self.database.close()


@pytest.fixture
def open_routing(tmp_path):
    """Each call is another instance on one data directory, like a restart or a second window."""
    opened = []

    def open_another(*models, **settings):
        opened.append(RoutingFixture(tmp_path / "data", *models, **settings))
        return opened[-1]

    yield open_another
    for each in opened:
        each.close()
