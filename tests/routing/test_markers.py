from orchestrator.config.settings import Settings
from orchestrator.domain.errors import ProviderError, ProviderFault
from orchestrator.domain.models import ModelSpec
from orchestrator.domain.requests import CostPolicy
from orchestrator.domain.results import AttemptGrade, Status
from orchestrator.domain.roles import Role
from orchestrator.routing.candidates import describe
from orchestrator.routing.constraints import Constraints
from orchestrator.routing.markers import markers_for
from orchestrator.routing.router import Router

KEYS = ("p/a", "p/b", "p/c", "q/d")
MODELS = [ModelSpec(key, key, key[0], key[2], key[0]) for key in KEYS]


def after(model, fault, standing=(), **details):
    error = ProviderError(fault, "No.", **details)
    attempt = AttemptGrade(
        number=1, model=model, status=Status.FAILED, summary="", provider_error=error
    )
    return markers_for(attempt, MODELS, 0, standing)


def marked(markers):
    return [marker.model for marker in markers]


def test_a_limit_that_names_one_model_marks_it_alone():
    for fault in (ProviderFault.OUT_OF_QUOTA, ProviderFault.THROTTLED):
        assert marked(after("p/a", fault, about_one_model=True)) == ["p/a"]
        assert marked(after("p/a", fault)) == ["p/a", "p/b", "p/c"]


def test_a_stated_wait_is_believed_within_bounds():
    waits = (30, 900, 1e12)
    lifetimes = [after("q/d", ProviderFault.OUT_OF_QUOTA, retry_after=w)[0].until for w in waits]
    assert lifetimes == [6 * 3_600, 900, 24 * 3_600]


def test_an_endpoint_is_marked_only_when_a_second_of_its_models_hangs():
    first = after("p/a", ProviderFault.HUNG)
    assert marked(first) == marked(after("p/a", ProviderFault.HUNG, first)) == ["p/a"]
    assert marked(after("q/d", ProviderFault.HUNG, first)) == ["q/d"]
    assert marked(after("p/b", ProviderFault.HUNG, first)) == ["p/a", "p/b", "p/c"]


def test_a_model_that_hung_is_used_only_if_it_is_pinned_or_the_last():
    def eligible(models, pin=None):
        router = Router(
            settings=Settings(),
            candidates=[describe(model, Settings(), None) for model in models],
            role=Role.SCOUT,
            policy=CostPolicy.BALANCED,
            has_success_check=False,
            constraints=Constraints(markers=after("p/a", ProviderFault.HUNG)),
            pin=pin,
        )
        return [candidate.key for candidate in router.eligible]

    assert eligible(MODELS[:2]) == ["p/b"]
    assert eligible(MODELS[:1]) == ["p/a"]
    assert "p/a" in eligible(MODELS[:2], pin="p/a")
