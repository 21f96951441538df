"""Commands that put models to work and stay until they are done."""

import tempfile
from collections.abc import Awaitable, Callable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Annotated, Literal

from cyclopts import Parameter

from orchestrator.cli.acceptance_files import read_acceptance_files
from orchestrator.cli.durations import timeout_in_ms
from orchestrator.cli.execution_ids import LAST, IdOrLast, latest, resolve
from orchestrator.cli.options import DEFAULTS, Common, with_services
from orchestrator.cli.views.live_run import Follower
from orchestrator.cli.views.result import (
    applied_rows,
    cost_row,
    evidence_rows,
    next_command,
    show_outcome,
)
from orchestrator.cli.views.terminal import console, print_json, short_id, text, warn
from orchestrator.config.loading import Configuration
from orchestrator.council.delegation.team import (
    Member,
    judges_of,
    main_member,
    missing_judges,
    overall_judgement,
    run_one,
    run_team,
    total_cost,
)
from orchestrator.council.delegation.test_first import run_test_first
from orchestrator.council.models.views import policy_warnings
from orchestrator.council.services import Services
from orchestrator.domain.errors import UsageError
from orchestrator.domain.executions import Caller, Execution, ExecutionKind
from orchestrator.domain.platforms import require_posix
from orchestrator.domain.requests import REBASE_DEFAULTS, Assignment, CostPolicy, Goal
from orchestrator.domain.results import Judgement, Status
from orchestrator.domain.roles import Role
from orchestrator.domain.routing import BuildRequest
from orchestrator.domain.tool_arguments import ApplyCall
from orchestrator.domain.wire import parse
from orchestrator.support.text import listing
from orchestrator.support.threads import off_loop_quick

_Level = Literal["off", "none", "minimal", "low", "medium", "high", "xhigh", "max"]


@Parameter(name="*")
@dataclass(frozen=True)
class Terms:
    """The flags that `run` and `delegate` share."""

    workspace: Annotated[str | None, Parameter(help="The project, or a folder in it.")] = None
    accept: Annotated[str | None, Parameter(help="A command that must pass with the patch.")] = None
    accept_file: Annotated[
        list[str] | None,
        Parameter(help="PATH=SOURCE: the gate puts the file SOURCE at PATH, unseen by the expert."),
    ] = None
    must_pass: Annotated[list[str] | None, Parameter(help="A test that must pass.")] = None
    may_change: Annotated[
        list[str] | None, Parameter(help="The id or glob of a test that the task should change.")
    ] = None
    allow: Annotated[list[str] | None, Parameter(help="A glob of paths that may change.")] = None
    apply: Annotated[bool, Parameter(help="Apply the patch if it is accepted.")] = False
    model: Annotated[str | None, Parameter(help="Use this model and no other.")] = None
    base: Annotated[Literal["working", "head"], Parameter(help="Where to start.")] = "working"
    based_on: Annotated[str | None, Parameter(help="Start from this execution, or `last`.")] = None
    rebase: Annotated[bool, Parameter(help="Carry that patch onto the files as they are.")] = False
    candidates: Annotated[int, Parameter(help="How many models try at once.")] = 1
    max_cost_usd: Annotated[float | None, Parameter(help="Stop after spending this.")] = None
    timeout: Annotated[str | None, Parameter(help="The time for each attempt, such as 10m.")] = None
    timeout_ms: Annotated[int | None, Parameter(help="The same, in milliseconds.")] = None
    reasoning_level: Annotated[_Level | None, Parameter(help="How hard to think.")] = None
    no_questions: Annotated[bool, Parameter(help="Have the expert decide for itself.")] = False

    def assignment(self, role: str, task: str, **more: object) -> Assignment:
        renamed = {
            "accept": "acceptance_command",
            "may_change": "may_change_tests",
            "allow": "allowed_paths",
        }
        given = {renamed.get(name, name): value for name, value in vars(self).items()}
        del given["apply"], given["no_questions"], given["accept_file"], given["timeout"]
        given["timeout_ms"] = timeout_in_ms(self.timeout, self.timeout_ms)
        if self.accept_file:
            given["acceptance_files"] = read_acceptance_files(self.accept_file)
        return parse(Assignment, {"role": role, "task": task, **given, **more})

    def applied_to(self, configuration: Configuration) -> Configuration:
        if not self.no_questions:
            return configuration
        # A detached process would read the file's settings instead of these.
        changes = {"interaction_rounds": 0, "expert_lifetime": "host-bound"}
        security = configuration.settings.security.model_copy(update=changes)
        settings = configuration.settings.model_copy(update={"security": security})
        return replace(configuration, settings=settings)


_NO_TERMS = Terms()
Work = Callable[[Services, Follower], Awaitable[Sequence[Member]]]


def run(
    task: str,
    /,
    *,
    terms: Terms = _NO_TERMS,
    test_first: bool = False,
    yes: Annotated[bool, Parameter(alias="-y")] = False,
    cost_policy: CostPolicy | None = None,
    composition: str | None = None,
    max_experts: int | None = None,
    common: Common = DEFAULTS,
) -> int:
    """Choose a team of experts for a task, run it, and show the diff, the verdict and the cost.

    Example: `expert-council run "Fix the date parser" --accept "pytest tests/test_dates.py"`

    Parameters
    ----------
    task
        What to do, in full: the experts see nothing else but the project.
    test_first
        Have a failing test written first. Once you approve it, the cheapest model works against it.
    yes
        Approve that test without being asked.
    cost_policy
        What routing favours.
    composition
        A saved roster.
    max_experts
        The largest team.
    """
    wanted = terms.assignment(Role.WORKER, task)
    constraints = {"cost_policy": cost_policy, "max_experts": max_experts}
    request = parse(
        BuildRequest, {"task": task, "composition": composition, "constraints": constraints}
    )
    if yes and not test_first:
        raise UsageError("--yes approves the test of --test-first; give both, or neither.")

    async def with_a_test_first(services: Services, follower: Follower) -> Sequence[Member]:
        async def approve(test: Member) -> bool | str:
            if yes or terms.no_questions:
                return yes
            return await _ask_for_approval(services, follower, test)

        fix = await _with_parent(services, wanted, common.caller)
        return await run_test_first(
            services.delegator, request, fix, common.caller, follower.follow, approve
        )

    team = _whole_team(request, wanted, common.caller, wants_patch=terms.apply)
    work = with_a_test_first if test_first else team
    return _perform(terms.applied_to(common.load()), work, apply=terms.apply, as_json=common.json)


def delegate(
    role: str,
    task: str,
    /,
    *,
    terms: Terms = _NO_TERMS,
    goal: Goal | None = None,
    against: str | None = None,
    council_id: str | None = None,
    task_description: str | None = None,
    common: Common = DEFAULTS,
) -> int:
    """Give a task to one expert, and wait for it.

    Example: `expert-council delegate scout "Where are retries configured?"`

    Parameters
    ----------
    role
        implementation-worker or debugger to write; planner, scout, architecture-oracle, reviewer
        or verifier to read.
    task
        What to do, in full.
    goal
        Write only a test that shows the task undone.
    against
        For a role that reads: test your change since this ref, and give it the diff.
    council_id
        A plan from `build`, whose model for this role goes first.
    task_description
        A label for `status`.
    """
    assignment = terms.assignment(
        role,
        task,
        goal=goal,
        against=against,
        council_id=council_id,
        task_description=task_description,
    )

    async def work(services: Services, follower: Follower) -> Sequence[Member]:
        wanted = await _with_parent(services, assignment, common.caller)
        return [await run_one(services.delegator, wanted, common.caller, follower.follow)]

    return _perform(terms.applied_to(common.load()), work, apply=terms.apply, as_json=common.json)


def rebase(execution: IdOrLast, /, *, terms: Terms = _NO_TERMS, common: Common = DEFAULTS) -> int:
    """Have an expert carry a patch onto your files as they are now, and resolve its conflicts.

    Example: `expert-council rebase 3fa9 --apply`
    """
    if terms.based_on:
        raise UsageError("The patch to carry is ID; leave out --based-on.")

    async def work(services: Services, follower: Follower) -> Sequence[Member]:
        found = await resolve(services, execution, common, lambda each: each.writes)
        carrying = replace(terms, based_on=found, rebase=True)
        assignment = carrying.assignment(**REBASE_DEFAULTS)
        return [await run_one(services.delegator, assignment, common.caller, follower.follow)]

    return _perform(terms.applied_to(common.load()), work, apply=terms.apply, as_json=common.json)


def demo(*, json: bool = False) -> int:
    """Watch a bug get fixed in a sample project. Needs no key.

    The model's replies are scripted; the container, the tests and the verdict are real.

    Example: `expert-council demo`

    Parameters
    ----------
    json
        Print JSON.
    """
    from orchestrator.demo.scenario import TASK, prepared_demo

    require_posix()
    notice = "The model's replies are scripted. The container, the tests and the verdict are real."
    console(stderr=json).print(text(notice, "italic"), text(f"Task: {TASK}\n"), sep="\n")
    with (
        tempfile.TemporaryDirectory() as folder,
        prepared_demo(Path(folder)) as (configuration, project),
    ):
        wanted = Assignment(role=Role.WORKER, task=TASK)
        work = _whole_team(BuildRequest(task=TASK), wanted, Caller(workspace=project))
        then = "expert-council init  # to choose real models"
        return _perform(configuration, work, apply=False, as_json=json, then=then)


def _whole_team(
    request: BuildRequest, wanted: Assignment, caller: Caller, *, wants_patch: bool = False
) -> Work:
    async def work(services: Services, follower: Follower) -> Sequence[Member]:
        task = await _with_parent(services, wanted, caller)
        return await run_team(
            services.delegator, request, task, caller, follower.follow, wants_patch=wants_patch
        )

    return work


async def _with_parent(services: Services, wanted: Assignment, caller: Caller) -> Assignment:
    """With an id in place of `--based-on last`. Only a reader can build on a run of the gate."""

    def fits(execution: Execution) -> bool:
        if wanted.rebase:
            return execution.writes
        is_gate = execution.kind is ExecutionKind.GATE
        return execution.kind is ExecutionKind.DELEGATION or (is_gate and not wanted.role.writes)

    if wanted.based_on != LAST:
        return wanted
    return wanted.with_changes(based_on=await latest(services, wanted.workspace, caller, fits))


async def _ask_for_approval(services: Services, follower: Follower, test: Member) -> bool | str:
    out, patch = console(stderr=True), await services.status.patch(test.execution)
    out.print()
    show_outcome(out, [test.result], patch, test.result.gate, evidence_rows(test.result))
    question = "Work against this test? Type y, n, or what to change in it:"
    typed = await follower.ask_user(question) or "n"
    return {"y": True, "yes": True, "n": False, "no": False}.get(typed.casefold(), typed)


def _perform(
    configuration: Configuration, work: Work, *, apply: bool, as_json: bool, then: str | None = None
) -> int:
    async def perform(services: Services) -> int:
        await services.cleanup.tidy()
        inputs = await services.routing.inputs()
        for warning in await off_loop_quick(policy_warnings, inputs, Caller().session):
            warn(warning)
        members = await work(services, Follower(services))
        main, judges = main_member(members), judges_of(members)
        result, judgement = main.result, overall_judgement(judges)
        patch = await services.status.patch(main.execution) if result.patch_path else None
        objection, applied = _objection(members), None
        if apply and patch:
            objection = objection or _why_not_unseen(members)
        if apply and patch and not objection:
            applied = await services.applier.apply(ApplyCall(execution_id=main.execution.id))
        is_applied = applied is not None and applied.status == "applied"
        not_applied = objection if apply and patch else None
        if as_json:
            lead = {
                "verdict": result.gate and result.gate.verdict,
                "reason": result.gate and result.gate.reason,
                "judgement": judgement,
            }
            extra = {
                "executionId": main.execution.id,
                "members": [m.result.to_json() for m in members if m is not main] or None,
                "costUsd": total_cost(members),
                "diff": patch and patch.decode(errors="replace"),
                "apply": applied and applied.to_json(),
                "notApplied": not_applied,
            }
            print_json(
                {k: v for k, v in (lead | result.to_json() | extra).items() if v is not None}
            )
        else:
            is_rejected = judgement is Judgement.REJECT
            command = then or next_command(result, applied=is_applied, rejected=is_rejected)
            closing = applied_rows(applied) if applied else []
            closing += [("Not applied", text(not_applied, "yellow"))] if not_applied else []
            is_conflict = applied is not None and applied.to_rebase
            closing += [("Next", text(command, "bold"))] if command and not is_conflict else []
            console(stderr=True).print()
            results = [member.result for member in members]
            evidence = evidence_rows(result, [judge.result for judge in judges])
            rows = [*evidence, cost_row(results), *closing]
            show_outcome(console(), results, patch, result.gate, rows)
        return int(bool(objection) or (applied is not None and not is_applied))

    return with_services(configuration, perform)


def _why_not_unseen(members: Sequence[Member]) -> str | None:
    """Why work that is done should still be read before it is applied."""
    from orchestrator.gate.files.flags import acts_by_itself

    main = main_member(members)
    then = f"Read the diff, then run `expert-council apply {short_id(main.execution.id)}`."
    if missing := missing_judges(members):
        return f"The {' and the '.join(missing)} completed no look at the patch. {then}"
    if paths := list(filter(acts_by_itself, main.result.files_changed or ())):
        return f"Your editor, shell, agent or git obeys {listing(paths, 5)}. {then}"
    return None


def _objection(members: Sequence[Member]) -> str | None:
    """Why the work does not count as done, if it does not."""
    main = main_member(members)
    if main.result.status is not Status.SUCCESS:
        return "The patch was not accepted."
    if main.is_preparation:
        return "The test was not approved, so nobody worked against it."
    for judge in judges_of(members):
        if judge.result.judgement is Judgement.REJECT:
            return (
                f"The {judge.result.role} rejected the patch. Read its findings; to apply it "
                f"anyway, run `expert-council apply {short_id(main.execution.id)}`."
            )
    return "The run was aborted." if members[-1].result.status is Status.ABORTED else None
