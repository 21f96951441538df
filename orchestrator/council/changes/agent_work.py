"""Reading and judging what an agent changed in a turn, and putting the verdict into few words."""

import os
import time
from collections.abc import Awaitable, Callable
from dataclasses import replace
from pathlib import Path
from typing import TypeVar

import anyio
from pydantic import TypeAdapter

from orchestrator.config.loading import load_configuration
from orchestrator.council.changes.reading import ChangeToJudge, read_change
from orchestrator.council.changes.turns import TIME_LIMIT_S, Outcome, Turn, TurnStart
from orchestrator.council.services import Services, open_services
from orchestrator.domain.changes import GateCall, GateResult
from orchestrator.domain.errors import CouncilError
from orchestrator.domain.executions import Caller
from orchestrator.domain.trees import Project
from orchestrator.domain.verdicts import GateReport, Verdict
from orchestrator.environments.plans.project_file import NAMES, carry_patterns
from orchestrator.support.files import digest
from orchestrator.support.text import clamp, clamp_tail, first_few, one_line
from orchestrator.support.threads import off_loop
from orchestrator.workspace.changes.history import History
from orchestrator.workspace.changes.sides import Side, compare, working_side
from orchestrator.workspace.trees import TreeStore

T = TypeVar("T")
_SIDE = TypeAdapter(Side)
_KEEP_OR_UNDO = (
    "If the task demands this, keep it and tell the user. If not, put it back and fix the code. "
    "You will not be asked again."
)
_PATIENCE_S = TIME_LIMIT_S - 60
_TESTS_LISTED, _OUTPUTS_SHOWN, _ASSERTIONS_SHOWN = 8, 2, 5


def record_start(folder: Path, config: Path | None, fingerprint: str) -> TurnStart:
    def read(store: TreeStore, project: Project) -> TurnStart:
        history, carry = History(project.root), carry_patterns(project.root)
        return TurnStart(
            fingerprint=fingerprint,
            taken_at=time.time(),
            commit=history.find("HEAD"),
            branch=history.branch(),
            carry=list(carry),
            side=_SIDE.dump_python(working_side(store, carry)),
        )

    async def record(services: Services, project: Project) -> TurnStart:
        return await off_loop(read, await off_loop(services.projects.store, project), project)

    return _in_project(folder, config, record)


def judge_work(folder: Path, config: Path | None, turn: Turn, fingerprint: str) -> Outcome:
    async def judge(services: Services, project: Project) -> Outcome:
        store = await off_loop(services.projects.store, project)
        change = await off_loop(_work_since, store, project, turn.start)
        if change.is_empty:
            return Outcome(fingerprint=fingerprint)
        difference = change.difference
        trees = digest(difference.base.tree, difference.tree, list(map(str, difference.untested)))
        if turn.last and turn.last.trees == trees:
            return replace(turn.last, fingerprint=fingerprint)
        await services.cleanup.tidy()
        execution_id, result = await services.judge.judge(
            change, GateCall(), Caller(), verdict_only=True
        )
        return _outcome(execution_id, result, Outcome(fingerprint=fingerprint, trees=trees))

    return _in_project(folder, config, judge)


def _in_project(
    folder: Path, config: Path | None, work: Callable[[Services, Project], Awaitable[T]]
) -> T:
    configuration = load_configuration(config, os.environ)

    async def run() -> T:
        async with open_services(configuration) as services:
            project = await off_loop(services.projects.locate, str(folder), Caller())
            with anyio.move_on_after(_PATIENCE_S):
                return await work(services, project)
            raise CouncilError(
                f"The tests took over {_PATIENCE_S // 60} minutes; run `expert-council gate`."
            )

    return anyio.run(run)


def _work_since(store: TreeStore, project: Project, start: TurnStart | None) -> ChangeToJudge:
    base = _SIDE.validate_python(start.side) if start else None
    if not (start and base and store.objects.renew(base.snapshot.tree)):
        return read_change(store, project)
    return ChangeToJudge(
        project=project,
        difference=compare(store, base, working_side(store, start.carry), None),
        description="the agent's changes since the prompt",
    )


def _outcome(execution_id: str, result: GateResult, blank: Outcome) -> Outcome:
    gate = result.gate
    assert gate, "a change that is not empty gets a verdict"
    reason, more = clamp(one_line(gate.reason), 240), f"`expert-council result {execution_id}`"
    settings = next((name for name in NAMES if name in result.files_changed), None)
    if settings:
        reason += f" It changed {settings}, which says how its next turn is tested."
    elif gate.flags:
        others = f" (and {len(gate.flags) - 1} more)" if gate.flags[1:] else ""
        reason += f" Flagged: {clamp(one_line(gate.flags[0]), 160).rstrip('.')}{others}."
    outcome = replace(blank, for_user=f"Expert Council: {gate.verdict}. {reason} See {more}.")
    if gate.verdict is Verdict.FAILED:
        return replace(outcome, objection="failed", for_agent=_failure(result, gate, more))
    if gate.verdict is Verdict.NEEDS_REVIEW:
        return replace(outcome, objection="needs-review", for_agent=_doubt(gate))
    if settings:
        for_agent = f"You changed {settings}, which says how your work is tested. {_KEEP_OR_UNDO}"
        return replace(outcome, objection="needs-review", for_agent=for_agent)
    return outcome


def _failure(result: GateResult, gate: GateReport, more: str) -> str:
    parts = [f"Expert Council tested your change, and it failed. {clamp(gate.reason, 500)}"]
    if len(gate.broken) > 1:
        listed = first_few([clamp(test, 120) for test in gate.broken], _TESTS_LISTED)
        parts.append("\n".join(["Failing:", *listed]))
    parts += [
        f"Output of {clamp(each.name, 120)}:\n{clamp_tail(each.output, 500)}"
        for each in (result.failures or ())[:_OUTPUTS_SHOWN]
    ]
    parts.append(f"Fix the code, and change a test only if the task demands it. {more} shows more.")
    return "\n\n".join(parts)


def _doubt(gate: GateReport) -> str:
    parts = [f"Expert Council tested your change, and it needs a review. {clamp(gate.reason, 500)}"]
    changed = [
        f"{each.path}:{each.line}\nwas: {clamp(each.before, 160) or '(nothing)'}\n"
        f"now: {clamp(each.after, 160) or '(nothing)'}"
        for each in gate.changed_assertions or ()
    ]
    if changed:
        parts += ["You changed existing tests:", *first_few(changed, _ASSERTIONS_SHOWN)]
    parts.append(_KEEP_OR_UNDO)
    return "\n\n".join(parts)
