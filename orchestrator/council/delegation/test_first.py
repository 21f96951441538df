"""`run --test-first`: one expert writes a failing test, the user approves it, another fixes it."""

from collections.abc import Awaitable, Callable
from dataclasses import replace

from orchestrator.council.delegation.submit import Delegator
from orchestrator.council.delegation.team import Follow, Member, money_left, run_team
from orchestrator.domain.errors import CouncilError
from orchestrator.domain.executions import Caller
from orchestrator.domain.requests import Assignment
from orchestrator.domain.results import Status
from orchestrator.domain.routing import BuildRequest

Approve = Callable[[Member], Awaitable[bool | str]]
"""Shows the test to the user. Text is what they want changed in it."""


async def run_test_first(
    delegator: Delegator,
    request: BuildRequest,
    wanted: Assignment,
    caller: Caller,
    follow: Follow,
    approve: Approve,
) -> list[Member]:
    """It ends with the test, unless that is red and approved."""
    done: list[Member] = []

    async def run(assignment: Assignment, size: int | None) -> list[Member]:
        assignment = assignment.with_changes(max_cost_usd=money_left(wanted, done))
        return await run_team(
            delegator, request, assignment, caller, follow, wants_patch=True, size=size
        )

    # The checks and allowedPaths are about the fix, which is yet to come.
    for_test = wanted.with_changes(
        goal="failing-test",
        acceptance_command=None,
        acceptance_files=(),
        must_pass=(),
        allowed_paths=(),
        candidates=1,
    )
    while True:
        (test,) = await run(for_test, 1)
        done.append(replace(test, is_preparation=True))
        answer = test.result.status is Status.SUCCESS and await approve(test)
        if not isinstance(answer, str):
            break
        task = f"{wanted.task}\n\nThe user read the test and asks for this change: {answer}"
        for_test = for_test.with_changes(task=task, based_on=test.execution.id, rebase=False)
    if not answer:
        return done
    fix = wanted.with_changes(based_on=test.execution.id, rebase=False, may_change_tests=())
    # The test does a verifier's job, so a larger team has to be asked for.
    size = request.constraints and request.constraints.max_experts
    try:
        return [*done, *await run(fix, size or 1)]
    except CouncilError as error:
        raise type(error)(
            f"{error} The test is kept: to go on, start the task with `basedOn` {fix.based_on}."
        ) from error
