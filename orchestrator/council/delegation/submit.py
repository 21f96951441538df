"""Accepting assignments: refuse what cannot work before a token is spent, then start the rest."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Literal

import anyio

from orchestrator.config.loading import Configuration
from orchestrator.council.changes.reading import find_range
from orchestrator.council.delegation.attempt import RunContext
from orchestrator.council.delegation.lineage import ancestors, approved_test
from orchestrator.council.delegation.processes import open_window, spawn_owner
from orchestrator.council.delegation.run import Delegation
from orchestrator.council.executions.lookup import Lookup
from orchestrator.council.executions.runner import Runner
from orchestrator.council.models import plans, views
from orchestrator.council.models.budget import Allowance, check_daily_budget
from orchestrator.council.models.inputs import Routing, RoutingInputs
from orchestrator.council.models.selection import ModelSelector
from orchestrator.council.projects import Projects
from orchestrator.council.sandboxes import Sandboxes
from orchestrator.domain.errors import UsageError
from orchestrator.domain.events import Progress
from orchestrator.domain.executions import Caller, Execution, ExecutionKind
from orchestrator.domain.platforms import require_posix
from orchestrator.domain.requests import LONGEST_TASK, MOST_TESTS_NAMED, Assignment
from orchestrator.domain.roles import Role
from orchestrator.domain.trees import Project
from orchestrator.domain.wire import Wire
from orchestrator.environments.plans.project_file import carry_patterns
from orchestrator.gate.verdict.ids import function_of
from orchestrator.providers.pool import ModelPool
from orchestrator.support.text import clamp
from orchestrator.support.threads import off_loop, off_loop_quick


class Started(Wire):
    """One delegation that is now running."""

    execution_id: str
    role: Role
    task_description: str | None
    status: Literal["running"] = "running"


class DelegateReply(Wire):
    """The delegations that one call started, and the hosts that may get their code."""

    executions: tuple[Started, ...]
    status: Literal["running"] = "running"
    code_goes_to: tuple[str, ...]
    reminders: tuple[str, ...] | None


@dataclass(frozen=True, slots=True, kw_only=True)
class _Accepted:
    execution: Execution
    assignment: Assignment
    project: Project


@dataclass(frozen=True, slots=True, kw_only=True)
class Delegator:
    """Records and starts delegations."""

    configuration: Configuration
    lookup: Lookup
    runner: Runner
    routing: Routing
    projects: Projects
    sandboxes: Sandboxes
    pool: ModelPool
    _reminded: set[str] = field(default_factory=set)
    """The sessions that have had their one reminder to choose a cost policy."""

    async def delegate(
        self, assignments: Sequence[Assignment], caller: Caller
    ) -> DelegateReply | plans.AssessmentRequired:
        """All of the assignments start, or none."""
        inputs = await self.routing.inputs()
        if missing := await off_loop_quick(plans.missing_assessment, inputs):
            return missing
        await off_loop_quick(check_daily_budget, inputs)
        accepted = [await self._accept(inputs, assignment, caller) for assignment in assignments]
        is_due = caller.has_all_tools and caller.session not in self._reminded
        self._reminded.add(caller.session)
        reminders = await off_loop_quick(
            views.reminders, inputs, caller.session, of_cost_policy=is_due
        )
        hosts: list[str] = []
        for each in accepted:
            selector = ModelSelector(inputs, each.assignment, caller.session)
            hosts += await off_loop_quick(selector.hosts)
            await off_loop_quick(
                self.runner.files.save_assignment, each.execution.id, each.assignment
            )
        with anyio.CancelScope(shield=True):  # a recorded execution must get an owner that runs it
            await off_loop_quick(self.runner.executions.create, [e.execution for e in accepted])
            for each in accepted:
                if not await self._hand_over(each.execution):
                    self._start(inputs, each)
                reminders += await off_loop_quick(
                    open_window, self.configuration, each.execution.id
                )
        return DelegateReply(
            executions=tuple(
                Started(
                    execution_id=each.execution.id,
                    role=each.assignment.role,
                    task_description=each.execution.description,
                )
                for each in accepted
            ),
            code_goes_to=tuple(dict.fromkeys(hosts)),
            reminders=tuple(dict.fromkeys(reminders)) or None,
        )

    async def take_over(self, execution_id: str, on_owned: Callable[[], None]) -> None:
        """Runs a detached delegation that another process accepted."""
        execution, inputs = await self.lookup.require(execution_id), await self.routing.inputs()
        assignment = await off_loop_quick(self.runner.files.load_assignment, execution.id)
        project = execution.project
        assert project, "every delegation has one"
        if await off_loop_quick(self.runner.executions.claim, execution, self.runner.owner):
            on_owned()
            self._start(
                inputs, _Accepted(execution=execution, assignment=assignment, project=project)
            )
            await self.lookup.until_finished(execution.id)

    async def require_writing(self, project: Project) -> None:
        await off_loop(carry_patterns, project.root)  # names a wrong .expert-council.yaml
        await self.sandboxes.require_writing()

    async def _accept(
        self, inputs: RoutingInputs, assignment: Assignment, caller: Caller
    ) -> _Accepted:
        if assignment.role.writes or assignment.against or assignment.base == "head":
            require_posix()  # each of them needs a snapshot
        if assignment.has_check and not (assignment.role.writes or assignment.against):
            raise UsageError(
                f"A {assignment.role} makes no patch to check; leave out acceptanceCommand, "
                "acceptanceFiles and mustPass, or use implementation-worker or debugger."
            )
        parent = (
            await self._parent(assignment.based_on, assignment.role)
            if assignment.based_on
            else None
        )
        if parent and parent.project and not assignment.workspace:
            project = await off_loop(self.projects.locate_again, parent.project)
        else:
            project = await off_loop(self.projects.locate, assignment.workspace, caller)
        if parent and parent.project and parent.project.root != project.root:
            raise UsageError(
                f"{parent.id} worked in {parent.project.root}; leave `workspace` out to go on."
            )
        if parent and assignment.rebase and not (parent.subject and parent.subject.has_patch):
            raise UsageError(f"{parent.id} has no patch to carry; leave out `rebase`.")
        if assignment.against:
            await off_loop(find_range, project, assignment.against, None)  # names a wrong ref
        selector = ModelSelector(inputs, assignment, caller.session)
        first, *_ = await off_loop_quick(selector.choose_models, has_success_check=True)
        if assignment.role.writes:
            await self.require_writing(project)
        task = clamp(self.runner.redact(assignment.task), LONGEST_TASK)
        description = assignment.task_description
        execution = Execution(
            kind=ExecutionKind.DELEGATION,
            owner=self.runner.owner,
            session=caller.session,
            task=task,
            description=description and self.runner.redact(description),
            role=assignment.role,
            based_on=parent.id if parent else None,
            project=project,
            progress=Progress(model=first.model.key),
        )
        changes = {"based_on": parent and parent.id, "task": task, "task_description": None}
        assignment = await off_loop_quick(self._inheriting, assignment.with_changes(**changes))
        return _Accepted(execution=execution, assignment=assignment, project=project)

    def _inheriting(self, assignment: Assignment) -> Assignment:
        """With its parent's checks, or sending a failed patch back would lift them."""
        lineage = ancestors(self.projects, assignment)
        if not lineage:
            return assignment
        parent = lineage[0].assignment
        subject = lineage[0].execution.subject
        if assignment.goal and not parent.goal and subject and subject.has_patch:
            raise UsageError(
                "A failing test has to be the whole patch; apply the earlier one, "
                "and leave out `basedOn`."
            )
        if assignment.goal or (assignment.rebase and parent.goal and not assignment.has_check):
            kept = assignment.unstated(parent) if parent.goal else {}
            return assignment.with_changes(**kept, goal=assignment.goal or parent.goal)
        # What confined the author of a test says nothing of the fix.
        inherited = {} if parent.goal else assignment.unstated(parent)
        assignment = assignment.with_changes(**inherited)
        test = approved_test(lineage, assignment)
        gate = test.expert_result.gate if test and test.expert_result else None
        red = gate.new_failing or () if gate else ()
        wanted = tuple(dict.fromkeys([*assignment.must_pass, *red]))
        if len(wanted) > MOST_TESTS_NAMED:
            wanted = tuple(dict.fromkeys([*assignment.must_pass, *map(function_of, red)]))
        if len(wanted) > MOST_TESTS_NAMED:
            raise UsageError(
                f"With the approved tests, more than {MOST_TESTS_NAMED} must pass; apply the "
                "tests, and name their files in `mustPass` in place of `basedOn`."
            )
        return assignment.with_changes(must_pass=wanted)

    async def _parent(self, based_on: str, role: Role) -> Execution:
        parent = await self.lookup.require(based_on)
        if parent.kind is ExecutionKind.GATE:
            if role.writes:
                raise UsageError(
                    f"{parent.id} judged your own change; a writer starts from your files, so "
                    "leave out `basedOn`."
                )
            if parent.result and not parent.patch_result:
                raise UsageError(f"{parent.id} did not finish; run the gate again.")
        elif parent.kind is not ExecutionKind.DELEGATION:
            raise UsageError(f"{parent.id} is a {parent.kind}; `basedOn` takes a delegation.")
        if parent.result is None:
            raise UsageError(f"{parent.id} is still running; wait for it before building on it.")
        if parent.cleaned and parent.snapshot:
            raise UsageError(f"The patch of {parent.id} was cleaned up; leave out `basedOn`.")
        return parent

    async def _hand_over(self, execution: Execution) -> bool:
        """Whether a process of its own now runs it."""
        if self.configuration.settings.security.expert_lifetime != "detached":
            return False
        await off_loop(spawn_owner, self.configuration, execution.id)
        return not await off_loop_quick(self.runner.executions.claim, execution, self.runner.owner)

    def _start(self, inputs: RoutingInputs, accepted: _Accepted) -> None:
        monitor = self.runner.monitor(accepted.execution)
        allowance = Allowance(
            self.configuration.settings.budget,
            max_cost_usd=accepted.assignment.max_cost_usd,
            execution_id=accepted.execution.id,
        )
        context = RunContext(
            configuration=self.configuration,
            assignment=accepted.assignment,
            project=accepted.project,
            monitor=monitor,
            runner=self.runner,
            routing=inputs,
            pool=self.pool,
            projects=self.projects,
            sandboxes=self.sandboxes,
            allowance=allowance,
        )
        delegation = Delegation(context)
        self.runner.start(monitor, delegation.run, delegation.conclude)
