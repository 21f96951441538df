"""Replays recorded outcomes through the router, which learns as it goes from a cold start.

    python benchmarks/replay.py FILE.csv [--false-accept P] [--json]

The file has one row per task and model, with the columns task, model, resolved (0 or 1) and
cost_usd. The router knows each model's mean cost, in place of a price list, and the share of
wrong patches that pass, unless --assumed gives it another. Beyond that it sees only the cost and
the gate's verdict of each attempt that it pays for, and with --undone the user's undos.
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
from statistics import fmean, quantiles

from orchestrator.config.routing import RetrySettings, RoutingSettings
from orchestrator.config.settings import Settings
from orchestrator.domain.experience import GateRecord, Record
from orchestrator.domain.models import ModelSpec, Price
from orchestrator.domain.requests import CostPolicy
from orchestrator.domain.results import AttemptGrade, FailureType, Status
from orchestrator.domain.roles import Role
from orchestrator.routing.candidates import describe
from orchestrator.routing.escalation import next_step
from orchestrator.routing.estimates import list_cost
from orchestrator.routing.router import Router

# There is one recorded attempt per model and task, so no model can be asked twice.
_RETRY = RetrySettings(corrected_retries_per_model=0)


@dataclass(frozen=True)
class Conditions:
    """The simulated gate and user, and how the router is set up."""

    false_accept: float
    assumed: float
    """What the router is told of `false_accept`."""
    undone: float
    """The share of the wrong patches that passed which the user undoes."""
    policy: CostPolicy


@dataclass(frozen=True)
class Result:
    resolved: float
    cost: float


@dataclass(frozen=True)
class Seen:
    """What a strategy finds out by paying for an attempt."""

    passed: bool
    cost: float
    undone: bool = False


Task = dict[str, Result]
"""What each model made of one task."""
Try = Callable[[str], Seen]
Strategy = Callable[[Try], None]


class Learner:
    """The product's router, with its history in memory instead of SQLite."""

    def __init__(self, mean_costs: dict[str, float], policy: CostPolicy, assumed: float) -> None:
        routing = RoutingSettings(false_pass_with_check=assumed)
        self._settings = Settings(retry=_RETRY, routing=routing)
        self._candidates = [describe(spec, self._settings, None) for spec in specs(mean_costs)]
        self._policy = policy
        self._records: dict[tuple[str, tuple[str, ...]], Record] = {}
        self._gate = GateRecord()

    def __call__(self, attempt: Try) -> None:
        failures: list[AttemptGrade] = []
        choice = self._router().choose_models()[0]
        while True:
            model = choice.model.key
            seen = attempt(model)
            self._learn(model, tuple(sorted(f.model for f in failures)), seen)
            if seen.passed:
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
            settings=self._settings,
            candidates=self._candidates,
            role=Role.WORKER,
            policy=self._policy,
            has_success_check=True,
            records=records,
            gate_record=self._gate,
        )

    def _learn(self, model: str, after: tuple[str, ...], seen: Seen) -> None:
        passed = seen.passed and not seen.undone
        old = self._records.get((model, after), Record(model, after))
        self._records[model, after] = replace(
            old,
            confirmed=old.confirmed + passed,
            failed=old.failed + (not passed),
            first_passes=old.first_passes + (passed and not after),
            priced=old.priced + 1,
            cost_usd=old.cost_usd + seen.cost,
        )
        self._gate = GateRecord(
            caught=self._gate.caught + (not seen.passed),
            passed=self._gate.passed + seen.passed,
            taken=self._gate.taken + seen.passed,
            found_wrong=self._gate.found_wrong + seen.undone,
        )


def specs(mean_costs: dict[str, float]) -> list[ModelSpec]:
    """Models priced so that the router expects an attempt to cost the given mean."""
    rates = {model: cost / list_cost(Price(1, 1)) for model, cost in mean_costs.items()}
    return [ModelSpec(m, m, "replay", m, "replay", price=Price(r, r)) for m, r in rates.items()]


def cheapest_then_dearest(mean_costs: dict[str, float]) -> Strategy:
    by_cost = sorted(mean_costs, key=mean_costs.__getitem__)

    def strategy(attempt: Try) -> None:
        if not attempt(by_cost[0]).passed and len(by_cost) > 1:
            attempt(by_cost[-1])

    return strategy


def play(strategy: Strategy, tasks: Sequence[Task], conditions: Conditions, seed: int) -> Result:
    """Under one seed, every strategy meets the same order and the same mistakes of the gate."""
    chance = random.Random(seed)
    results = []
    for task in chance.sample(tasks, len(tasks)):
        seen = {model: _judge(task[model], conditions, chance.random()) for model in sorted(task)}
        results.append(_play_task(strategy, task, seen))
    return mean(results)


def _judge(result: Result, conditions: Conditions, luck: float) -> Seen:
    if result.resolved:
        return Seen(passed=True, cost=result.cost)
    slips = conditions.false_accept
    return Seen(passed=luck < slips, cost=result.cost, undone=luck < slips * conditions.undone)


def _play_task(strategy: Strategy, task: Task, seen: dict[str, Seen]) -> Result:
    paid: list[Result] = []

    def attempt(model: str) -> Seen:
        paid.append(task[model])
        return seen[model]

    strategy(attempt)
    return Result(paid[-1].resolved, sum(result.cost for result in paid))


def mean(results: Sequence[Result]) -> Result:
    return Result(fmean(r.resolved for r in results), fmean(r.cost for r in results))


Run = dict[str, Result]
"""One order of the tasks: the result of each strategy, by the prefix of its keys."""


def compare(tasks: Sequence[Task], conditions: Conditions, seed: int) -> Run:
    alone = {model: mean([task[model] for task in tasks]) for model in sorted(tasks[0])}
    costs = {model: result.cost for model, result in alone.items()}
    return {
        "": play(Learner(costs, conditions.policy, conditions.assumed), tasks, conditions, seed),
        "best_single_": max(alone.values(), key=lambda result: (result.resolved, -result.cost)),
        "cheapest_then_dearest_": play(cheapest_then_dearest(costs), tasks, conditions, seed),
    }


def subset(tasks: Sequence[Task], seed: int) -> list[Task]:
    """The tasks with three or more of the models, and at most two thirds if that is more."""
    models, chance = sorted(tasks[0]), random.Random(seed)
    size = chance.randint(min(3, len(models)), max(len(models) * 2 // 3, min(3, len(models))))
    kept = chance.sample(models, size)
    return [{model: task[model] for model in kept} for task in tasks]


def summarise(runs: Sequence[Run]) -> dict[str, float]:
    """The means, and the router against the best model at the 10th and 90th percentile of runs."""
    figures = {}
    for prefix in runs[0]:
        result = mean([run[prefix] for run in runs])
        figures[f"{prefix}resolved_pct"] = round(100 * result.resolved, 2)
        figures[f"{prefix}cost_per_task"] = round(result.cost, 4)
    pairs = [(run[""], run["best_single_"]) for run in runs]
    for name, values in (
        ("points", [own.resolved - best.resolved for own, best in pairs]),
        ("saving_pct", [1 - own.cost / best.cost if best.cost else 0 for own, best in pairs]),
    ):
        cuts = quantiles(values, n=10, method="inclusive") if values[1:] else values
        figures[f"{name}_p10"] = round(100 * cuts[0], 2)
        figures[f"{name}_p90"] = round(100 * cuts[-1], 2)
    return figures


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
    spread = (
        "  In 8 of 10 runs the router is {points_p10:+.1f} to {points_p90:+.1f} points from the "
        "best model, and saves {saving_pct_p10:.0f} to {saving_pct_p90:.0f}%."
    )
    print(spread.format(**figures))


def main(argv: Sequence[str] | None = None) -> None:
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("file", type=Path)
    parser.add_argument(
        "--false-accept", type=float, default=0.1, metavar="P", help="wrong patches that pass"
    )
    parser.add_argument(
        "--assumed", type=float, metavar="P", help="the share that the router is told, if not that"
    )
    parser.add_argument(
        "--undone", type=float, default=0, metavar="P", help="false accepts that the user undoes"
    )
    parser.add_argument("--policy", type=CostPolicy, choices=list(CostPolicy), default="balanced")
    parser.add_argument("--orders", type=int, default=20, help="seeded task orders to average")
    parser.add_argument("--subsets", type=int, default=0, help="also replay subsets of the models")
    parser.add_argument("--json", action="store_true")
    options = parser.parse_args(argv)
    assumed = options.false_accept if options.assumed is None else options.assumed
    if not all(0 <= share <= 1 for share in (options.false_accept, assumed, options.undone)):
        parser.error("--false-accept, --assumed and --undone are from 0 to 1")
    if options.orders < 1 or options.subsets < 0:
        parser.error("--orders is from 1, and --subsets from 0")
    try:
        tasks = read_tasks(options.file)
    except (OSError, ValueError, csv.Error) as error:
        parser.error(f"cannot replay {options.file}: {error}")

    conditions = Conditions(options.false_accept, assumed, options.undone, options.policy)
    figures = summarise([compare(tasks, conditions, seed) for seed in range(options.orders)])
    of_subsets = [compare(subset(tasks, seed), conditions, seed) for seed in range(options.subsets)]
    subsets = summarise(of_subsets) if of_subsets else None
    if options.json:
        print(json.dumps({**figures, "false_accept": options.false_accept, "subsets": subsets}))
        return
    print_table(f"Replay of {len(tasks)} tasks and {len(tasks[0])} models", figures)
    if subsets:
        print_table(f"Mean of {options.subsets} subsets of the models", subsets)


if __name__ == "__main__":
    main()
