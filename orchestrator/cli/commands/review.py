"""The command that has models review a change that no expert made."""

from collections.abc import Sequence
from functools import cache

from orchestrator.cli.commands.gate import NO_FLAGS, ChangeFlags, as_json
from orchestrator.cli.options import DEFAULTS, Common, with_services
from orchestrator.cli.views.change import markdown, review_markdown
from orchestrator.cli.views.live_run import Follower
from orchestrator.cli.views.page_link import link_to_page
from orchestrator.cli.views.result import show_review
from orchestrator.cli.views.terminal import console, print_json
from orchestrator.council.changes.review import Review, choose_reviewers, review_change
from orchestrator.council.delegation.team import total_cost
from orchestrator.council.services import Services
from orchestrator.domain.errors import UsageError
from orchestrator.domain.executions import Execution
from orchestrator.domain.requests import Assignment
from orchestrator.domain.roles import Role
from orchestrator.domain.wire import parse

_MOST_REVIEWERS = 4


def review(
    task: str = "Review this change.",
    /,
    *,
    flags: ChangeFlags = NO_FLAGS,
    reviewers: int = 2,
    model: list[str] | None = None,
    max_cost_usd: float | None = None,
    common: Common = DEFAULTS,
) -> int:
    """Test your own change, then have models of different families review it.

    Exits 1 unless it passes the gate and no reviewer rejects it.

    Example: `expert-council review --against main`

    Parameters
    ----------
    task
        What the change is for, or what to look at.
    reviewers
        How many models, 1 to 4.
    model
        Have this model review it; may be repeated.
    max_cost_usd
        Stop each reviewer after spending this.
    """
    if not 1 <= reviewers <= _MOST_REVIEWERS:
        raise UsageError(f"--reviewers is {reviewers}; give 1 to {_MOST_REVIEWERS}.")
    call, caller = flags.call(common), common.caller
    terms = {"candidates": reviewers, "max_cost_usd": max_cost_usd}
    wanted = parse(Assignment, {"role": Role.REVIEWER, "task": task, **terms})

    async def perform(services: Services) -> Review:
        await services.cleanup.tidy()
        change, delegator = await flags.read(services, call, common), services.delegator
        chosen = await choose_reviewers(delegator, wanted, model or (), caller)
        # Made after the gate, since it takes over the showing of progress.
        follower = cache(lambda: Follower(services))

        async def follow(execution_id: str, hosts: Sequence[str]) -> Execution:
            return await follower().follow(execution_id, hosts)

        done = await review_change(services.judge, delegator, change, call, chosen, caller, follow)
        link_to_page(services.paths, done.execution_id)
        return done

    done = with_services(common.load(), perform)
    results = [member.result for member in done.reviewers]
    if common.json:
        opinions = {
            "judgement": done.judgement,
            "reviews": [result.to_json() for result in results],
            "costUsd": total_cost(done.reviewers),
        }
        print_json(as_json(done.execution_id, done.judged) | opinions)
    elif flags.markdown:
        print(markdown(done.judged), *map(review_markdown, results), sep="\n", end="")
    else:
        show_review(console(), done.execution_id, done.judged, results)
    return int(not done.passes)
