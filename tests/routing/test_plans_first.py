import pytest

from orchestrator.config.settings import Settings
from orchestrator.domain.requests import CostPolicy
from orchestrator.domain.roles import Role
from orchestrator.providers.roster import program_installation
from orchestrator.routing.candidates import describe
from orchestrator.routing.router import Router
from tests.support.routing import model

SETTINGS = Settings()
SONNET = program_installation("claude-cli", SETTINGS, {}).model("sonnet")


def first_choice(models, role, policy, settings=SETTINGS):
    candidates = [describe(each, settings, None) for each in models]
    router = Router(
        settings=settings, candidates=candidates, role=role, policy=policy, has_success_check=True
    )
    return router.choose_models()[0].model


@pytest.mark.parametrize("policy", [CostPolicy.ECONOMY, CostPolicy.BALANCED])
@pytest.mark.parametrize("role", Role)
@pytest.mark.parametrize("price", [0.02, 0.5, 3])
def test_a_plan_is_spent_before_a_metered_model_that_is_no_stronger(price, role, policy):
    assert first_choice([model("a/metered", price), SONNET], role, policy) == SONNET


def test_a_much_stronger_metered_model_still_wins_on_quality():
    strong = dict.fromkeys(("coding", "tool_reliability", "debugging"), 10)
    settings = Settings.model_validate({"profiles": {"models": {"a/strong": strong}}})
    models = [model("a/strong", 15), SONNET]
    assert first_choice(models, Role.WORKER, CostPolicy.QUALITY, settings).key == "a/strong"
    assert first_choice(models, Role.WORKER, CostPolicy.ECONOMY, settings) == SONNET
