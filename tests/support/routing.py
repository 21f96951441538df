"""A real Staffing on a real store, with made-up models and a clock that tests can move."""

import json
from datetime import UTC, datetime

import pytest

from orchestrator.config.paths import Paths
from orchestrator.config.settings import Settings
from orchestrator.council.models.selection import Staffing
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
    return AttemptGrade(number, spec.key, Status.SUCCESS, "done", verdict=Verdict.PROVEN, **fields)


def failed(spec, number=1, kind=FailureType.TEST_FAILURE, status=Status.FAILED, **fields):
    summary = fields.pop("summary", "it went wrong")
    return AttemptGrade(number, spec.key, status, summary, kind, **fields)


def outage(spec, fault, number=1):
    error = ProviderError(fault, "the provider's words")
    return failed(spec, number, FailureType.PROVIDER_ERROR, provider_error=error)


class Office(Staffing):
    def __init__(self, data, models=(CHEAP, DEAR), **settings):
        self.now = WEDNESDAY_NOON
        self.paths = Paths.under(data)
        self.database, self.owners = Database(self.paths.database), Owners(data)
        super().__init__(
            Settings.model_validate(settings),
            self.paths,
            self.database,
            self.owners,
            Inventory(tuple(models)),
            lambda: self.now,
        )

    def first(self, role=WORKER, session="default", has_success_check=True, **fields):
        return self.choose_models(
            assignment(role, **fields), session, has_success_check=has_success_check
        )[0]

    def after(self, *attempts, role=WORKER, **fields):
        return self.next_step(
            assignment(role, **fields), "default", attempts, has_success_check=True
        )

    def council(self, task="Fix the parser", session="default", **fields):
        return self.build(BuildRequest.model_validate({"task": task, **fields}), session)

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
def office(tmp_path):
    """Each call is another instance on the same data folder, like a restart or a second window."""
    opened = []

    def open_office(*models, **settings):
        opened.append(Office(tmp_path / "data", *models, **settings))
        return opened[-1]

    yield open_office
    for each in opened:
        each.close()
