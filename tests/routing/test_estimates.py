import pytest

from orchestrator.config.routing import RoutingSettings
from orchestrator.domain.experience import Record
from orchestrator.routing.estimates import (
    abilities,
    chances,
    expect,
    tasks_left,
)

PRIORS = {"one": 0.0, "two": 0.0}
SETTINGS = RoutingSettings()


def test_a_task_that_one_model_failed_is_harder_and_more_so_the_stronger_that_model():
    def chance(*failed):
        return expect(tasks_left(map(chances, failed)), chances(1))

    assert chance() > chance(-2) > chance(2) > chance(2, 2)


@pytest.mark.parametrize("false_pass", [0, 0.1, 0.4])
def test_a_long_record_is_believed_less_what_the_gate_lets_through(false_pass):
    settings = RoutingSettings(false_pass_with_check=false_pass)
    ability = abilities(PRIORS, [Record("one", confirmed=800, failed=200)], settings)["one"]
    rate = expect(tasks_left([]), chances(ability.mean))
    assert rate + false_pass * (1 - rate) == pytest.approx(0.8, abs=0.01)
    assert ability.doubt < 0.25


def test_the_same_record_on_tasks_that_another_failed_shows_more_ability():
    records = [Record("one", (), 10, failed=10), Record("two", ("one",), 10, failed=10)]
    found = abilities(PRIORS, records, SETTINGS)
    assert found["two"].mean > found["one"].mean + 1


def test_a_claim_counts_for_less_than_a_confirmation():
    found = abilities(PRIORS, [Record("one", confirmed=5), Record("two", claimed=5)], SETTINGS)
    assert found["one"].mean > found["two"].mean > 0
