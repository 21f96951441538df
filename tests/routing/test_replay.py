"""The replay, on made-up outcomes."""

import json
import random
from functools import partial

import pytest

from benchmarks import replay
from orchestrator.domain.chat import Usage
from orchestrator.domain.requests import CostPolicy
from orchestrator.domain.verdicts import Verdict
from tests.support.routing import WORKER, failed, open_routing, proven

__all__ = ["open_routing"]

# The share of tasks that each solves, and its cost. The dearest is not the best.
MODELS = {"able": (0.6, 0.05), "best": (0.8, 0.6), "weak": (0.15, 0.04), "showy": (0.5, 1.0)}
HEADER = "task,model,resolved,cost_usd\n"


@pytest.fixture
def outcomes(tmp_path):
    chance = random.Random(1)
    rows = [
        f"t{n},{name},{int(n / 300 + chance.gauss(0, 0.12) < rate)},{cost}\n"
        for n in range(300)
        for name, (rate, cost) in MODELS.items()
    ]
    path = tmp_path / "outcomes.csv"
    path.write_text(HEADER + "".join(rows), encoding="utf-8-sig", newline="\r\n")
    return path


def figures(capsys, path, *flags):
    replay.main([str(path), "--json", "--orders", "2", *flags])
    return json.loads(capsys.readouterr().out)


def test_the_router_learns_to_match_the_best_model_for_less(outcomes, capsys):
    found = figures(capsys, outcomes)
    assert found["best_single_cost_per_task"] == 0.6
    assert found["resolved_pct"] > found["best_single_resolved_pct"] - 4
    assert found["cost_per_task"] < 0.7 * found["best_single_cost_per_task"]
    assert found["resolved_pct"] > found["cheapest_then_dearest_resolved_pct"]
    assert found["cost_per_task"] < found["cheapest_then_dearest_cost_per_task"]


def test_a_wrong_patch_that_passes_the_gate_is_not_counted_as_resolved(outcomes, capsys):
    found = figures(capsys, outcomes, "--false-accept", "1")
    assert found["resolved_pct"] < 65


def test_a_weak_gate_costs_fewer_tasks_if_the_router_is_told_or_sees_undos(outcomes, capsys):
    def resolved(*flags):
        found = figures(capsys, outcomes, "--false-accept", "0.7", *flags)
        assert found["points_p10"] < found["points_p90"]
        return found["resolved_pct"]

    misled = resolved("--assumed", "0.1")
    assert resolved("--assumed", "0.1", "--undone", "1") > misled + 5
    assert resolved() > misled


def test_the_replay_decides_as_the_product_does_with_its_store(outcomes, open_routing):
    costs = {name: cost for name, (_, cost) in MODELS.items()}
    routing = open_routing(replay.specs(costs), retry={"correctedRetriesPerModel": 0})
    learner = replay.Learner(costs, CostPolicy.BALANCED, 0.1)
    for n, task in enumerate(replay.read_tasks(outcomes)[::5]):
        replayed, attempts = [], []

        undone = n % 3 == 0

        def attempt(name, task=task, replayed=replayed, undone=undone):
            replayed.append(name)
            passed = bool(task[name].resolved)
            return replay.Seen(passed, task[name].cost, passed and undone)

        learner(attempt)
        choice = routing.first()
        while choice:
            result = task[choice.model.key]
            ending = proven if result.resolved else partial(failed, verdict=Verdict.FAILED)
            usage = Usage(cost_usd=result.cost)
            attempts.append(ending(choice.model, len(attempts) + 1, usage=usage))
            routing.record(f"exec_{n}", WORKER, attempts[-1], has_success_check=True)
            choice = routing.after(*attempts).choice
        if result.resolved:
            routing.inputs.samples.set_kept(f"exec_{n}", not undone, attempts[-1].model)
        assert [attempt.model for attempt in attempts] == replayed


@pytest.mark.parametrize(
    ("text", "why"),
    [
        ("task;model\n", "lacks the columns"),
        (HEADER, "no task"),
        (HEADER + "t,m,maybe,1\n", "line 2"),
        (HEADER + "t,m,1\n", "line 2"),
        (HEADER + "t,m,1,1\nt,m,0,1\n", "line 3 repeats"),
    ],
)
def test_a_wrong_file_is_refused_with_its_cause(tmp_path, capsys, text, why):
    (tmp_path / "bad.csv").write_text(text)
    with pytest.raises(SystemExit, match="2"):
        replay.main([str(tmp_path / "bad.csv")])
    assert why in capsys.readouterr().err
