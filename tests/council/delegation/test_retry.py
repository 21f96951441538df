import pytest

from orchestrator.council.delegation.attempt import RunContext
from orchestrator.council.delegation.retry import Attempts
from orchestrator.council.models.budget import Allowance
from orchestrator.domain.requests import Assignment
from orchestrator.domain.results import ExpertReport, FailureType, Status
from tests.support.services import record_writer


@pytest.mark.anyio
async def test_candidates_that_queue_together_get_that_time_back_once(services):
    execution = record_writer(services)
    context = RunContext(
        configuration=services.configuration,
        assignment=Assignment(role=execution.role, task="Fix it", candidates=2),
        project=execution.project,
        monitor=services.runner.monitor(execution),
        runner=services.runner,
        routing=await services.routing.inputs(discover=False),
        pool=services.pool,
        projects=services.projects,
        sandboxes=services.sandboxes,
        allowance=Allowance(services.settings.budget),
    )

    async def queue_then_fail(attempt, spec):
        attempt.seconds_waited = 500
        failure = FailureType.REASONING_FAILURE
        attempt.report = ExpertReport(Status.FAILED, "No.", failure_type=failure)

    attempts = Attempts(context)
    candidates = await attempts.run_together(await attempts.choose_first(), queue_then_fail)
    (retry,) = await attempts.choose_next()

    assert len(candidates) == 2
    assert 100 < retry.timeout_s <= 100 + 500
