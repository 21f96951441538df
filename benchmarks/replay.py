"""Replays recorded outcomes through the router, which learns as it goes from a cold start.

    python benchmarks/replay.py FILE.csv [--false-accept P] [--json]

The file has one row per task and model, with the columns task, model, resolved (0 or 1) and
cost_usd. The router knows each model's mean cost, in place of a price list. Beyond that it sees
only the cost and the gate's verdict of each attempt that it pays for.
"""

import argparse
import csv
import json
import math
import random
import sys
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from statistics import fmean

from orchestrator.config.routing import RetrySettings
from orchestrator.config.settings import Settings
from orchestrator.domain.experience import Record
from orchestrator.domain.models import ModelSpec, Price
from orchestrator.domain.requests import CostPolicy
from orchestrator.domain.results import AttemptGrade, FailureType, Status
from orchestrator.domain.roles import Role
from orchestrator.routing.candidates import describe
from orchestrator.routing.escalation import next_step
from orchestrator.routing.estimates import list_cost
from orchestrator.routing.router import Router

# There is one recorded attempt per model and task, so no model can be asked twice.
SETTINGS = Settings(retry=RetrySettings(corrected_retries_per_model=0))


@dataclass(frozen=True)
class Result:
    resolved: float
    cost: float


Task = dict[str, Result]
"""What each model made of one task."""
Try = Callable[[str], tuple[bool, float]]
"""Pays for a model's attempt; answers whether the gate passed it, and what it cost."""
Strategy = Callable[[Try], None]


class Learner:
    """The product's router, with its history in memory instead of SQLite."""

    def __init__(self, mean_costs: dict[str, float], policy: CostPolicy) -> None:
        self._candidates = [describe(spec, SETTINGS, None) for spec in specs(mean_costs)]
        self._policy = policy
        self._records: dict[tuple[str, tuple[str, ...]], Record] = {}

    def __call__(self, attempt: Try) -> None:
        failures: list[AttemptGrade] = []
        choice = self._router().choose_models()[0]
        while True:
            model = choice.model.key
            passed, cost = attempt(model)
            self._learn(model, tuple(sorted(f.model for f in failures)), passed, cost)
            if passed:
                return
            number = len(failures) + 1
            failures.append(
                AttemptGrade(
                    number=number,
                    model=model,
                    status=Status.PARTIAL,
                    summary="",
                    failure_type=FailureType.TEST_FAILURE,
                )
            )
            step = next_step(self._router(), failures)
            if step.choice is None:
                return
            choice = step.choice

    def _router(self) -> Router:
        records = list(self._records.values())
        return Router(
            settings=SETTINGS,
            candidates=self._candidates,
            role=Role.WORKER,
            policy=self._policy,
            has_success_check=True,
            records=records,
        )

    def _learn(self, model: str, after: tuple[str, ...], passed: bool, cost: float) -> None:
        old = self._records.get((model, after), Record(model, after))
        self._records[model, after] = replace(
            old,
            confirmed=old.confirmed + passed,
            failed=old.failed + (not passed),
            first_passes=old.first_passes + (passed and not after),
            priced=old.priced + 1,
            cost_usd=old.cost_usd + cost,
        )


def specs(mean_costs: dict[str, float]) -> list[ModelSpec]:
    """Models priced so that the router expects an attempt to cost the given mean."""
    rates = {model: cost / list_cost(Price(1, 1)) for model, cost in mean_costs.items()}
    return [ModelSpec(m, m, "replay", m, "replay", price=Price(r, r)) for m, r in rates.items()]


def cheapest_then_dearest(mean_costs: dict[str, float]) -> Strategy:
    by_cost = sorted(mean_costs, key=mean_costs.__getitem__)

    def strategy(attempt: Try) -> None:
        passed, _ = attempt(by_cost[0])
        if not passed and len(by_cost) > 1:
            attempt(by_cost[-1])

    return strategy


def play(strategy: Strategy, tasks: Sequence[Task], false_accept: float, seed: int) -> Result:
    """Under one seed, every strategy meets the same order and the same mistakes of the gate."""
    chance = random.Random(seed)
    results = []
    for task in chance.sample(tasks, len(tasks)):
        passes = {m: chance.random() < false_accept or bool(task[m].resolved) for m in sorted(task)}
        results.append(_play_task(strategy, task, passes))
    return mean(results)


def _play_task(strategy: Strategy, task: Task, passes: dict[str, bool]) -> Result:
    paid: list[Result] = []

    def attempt(model: str) -> tuple[bool, float]:
        paid.append(task[model])
        return passes[model], task[model].cost

    strategy(attempt)
    return Result(paid[-1].resolved, sum(result.cost for result in paid))


def mean(results: Sequence[Result]) -> Result:
    return Result(fmean(r.resolved for r in results), fmean(r.cost for r in results))


def compare(
    tasks: Sequence[Task], false_accept: float, policy: CostPolicy, seeds: Sequence[int]
) -> dict[str, float]:
    alone = {model: mean([task[model] for task in tasks]) for model in sorted(tasks[0])}
    costs = {model: result.cost for model, result in alone.items()}
    plain = cheapest_then_dearest(costs)
    results = {
        "": mean([play(Learner(costs, policy), tasks, false_accept, seed) for seed in seeds]),
        "best_single_": max(alone.values(), key=lambda result: (result.resolved, -result.cost)),
        "cheapest_then_dearest_": mean([play(plain, tasks, false_accept, s) for s in seeds]),
    }
    figures = {}
    for prefix, result in results.items():
        figures[f"{prefix}resolved_pct"] = round(100 * result.resolved, 2)
        figures[f"{prefix}cost_per_task"] = round(result.cost, 4)
    return figures


def compare_subsets(
    tasks: Sequence[Task], false_accept: float, policy: CostPolicy, count: int
) -> dict[str, float]:
    """The mean over seeded subsets of three or more models, with one task order each."""
    models, rows = sorted(tasks[0]), []
    for seed in range(count):
        chance = random.Random(seed)
        size = chance.randint(min(3, len(models)), max(len(models) * 2 // 3, min(3, len(models))))
        kept = chance.sample(models, size)
        subset = [{model: task[model] for model in kept} for task in tasks]
        rows.append(compare(subset, false_accept, policy, [seed]))
    return {key: round(fmean(row[key] for row in rows), 4) for key in rows[0]}


def read_tasks(path: Path) -> list[Task]:
    """The tasks that every model attempted. Raises ValueError with the line that is wrong."""
    tasks: dict[str, Task] = {}
    with path.open(encoding="utf-8-sig", newline="") as file:
        rows = csv.DictReader(file, restval="", skipinitialspace=True)
        if missing := {"task", "model", "resolved", "cost_usd"} - set(rows.fieldnames or ()):
            raise ValueError(f"the first line lacks the columns {', '.join(sorted(missing))}")
        for row in rows:
            resolved = {"0": 0, "false": 0, "1": 1, "true": 1}.get(row["resolved"].strip().lower())
            try:
                cost = float(row["cost_usd"])
            except ValueError:
                cost = math.nan
            if resolved is None or not 0 <= cost < math.inf:
                raise ValueError(f"line {rows.line_num} needs resolved as 0 or 1, and a cost")
            task = tasks.setdefault(row["task"], {})
            if row["model"] in task:
                raise ValueError(f"line {rows.line_num} repeats a task and model")
            task[row["model"]] = Result(resolved, cost)
    models = {model for task in tasks.values() for model in task}
    complete = [task for task in tasks.values() if len(task) == len(models)]
    if not complete:
        raise ValueError("no task has a row for every model")
    if len(complete) < len(tasks):
        print(f"Left out {len(tasks) - len(complete)} tasks that lack a model.", file=sys.stderr)
    return complete


def print_table(title: str, figures: dict[str, float]) -> None:
    best = figures["best_single_cost_per_task"]
    print(f"{title:<40} resolved  per task  saving")
    for name, prefix in (
        ("best single model", "best_single_"),
        ("cheapest, then dearest", "cheapest_then_dearest_"),
        ("the router", ""),
    ):
        resolved, cost = figures[f"{prefix}resolved_pct"], figures[f"{prefix}cost_per_task"]
        print(f"  {name:<38} {resolved:7.1f}%    ${cost:.3f} {1 - cost / best if best else 0:7.0%}")


def main(argv: Sequence[str] | None = None) -> None:
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("file", type=Path)
    parser.add_argument(
        "--false-accept", type=float, default=0.1, metavar="P", help="wrong patches that pass"
    )
    parser.add_argument("--policy", type=CostPolicy, choices=list(CostPolicy), default="balanced")
    parser.add_argument("--orders", type=int, default=20, help="seeded task orders to average")
    parser.add_argument("--subsets", type=int, default=0, help="also replay subsets of the models")
    parser.add_argument("--json", action="store_true")
    options = parser.parse_args(argv)
    if not 0 <= options.false_accept <= 1 or options.orders < 1 or options.subsets < 0:
        parser.error("--false-accept is from 0 to 1, --orders from 1, and --subsets from 0")
    try:
        tasks = read_tasks(options.file)
    except (OSError, ValueError, csv.Error) as error:
        parser.error(f"cannot replay {options.file}: {error}")

    figures = compare(tasks, options.false_accept, options.policy, range(options.orders))
    subsets = None
    if options.subsets:
        subsets = compare_subsets(tasks, options.false_accept, options.policy, options.subsets)
    if options.json:
        print(json.dumps({**figures, "false_accept": options.false_accept, "subsets": subsets}))
        return
    print_table(f"Replay of {len(tasks)} tasks and {len(tasks[0])} models", figures)
    if subsets:
        print_table(f"Mean of {options.subsets} subsets of the models", subsets)


if __name__ == "__main__":
    main()
