"""A delegation's attempts: which model goes first, and whether to accept, retry or escalate."""

import math
import time
from collections.abc import Awaitable, Callable, Sequence

import anyio

from orchestrator.council.delegation.attempt import AttemptSpec, RunContext
from orchestrator.council.delegation.grading import AttemptState, best, grade, what_went_wrong
from orchestrator.council.executions.runner import describe_fault
from orchestrator.council.models.selection import ModelSelector, learn_from
from orchestrator.domain.events import Event, EventKind
from orchestrator.domain.results import FailureType, Status
from orchestrator.domain.routing import Choice, Step
from orchestrator.support.threads import off_loop_quick

MakeAttempt = Callable[[AttemptState, AttemptSpec], Awaitable[None]]
HasSuccessCheck = Callable[[], Awaitable[bool]]
"""Whether the caller named a check that is red on the base. That may wait for the baseline."""

_TIMEOUT_GROWTH = 1.5
_SHORTEST_ATTEMPT_SECONDS = 1.0
# One loop may be the model's fault. A second points to the task, which any model would share.
_MOST_LOOPS = 2


async def _never() -> bool:
    return False


class Attempts:
    """The attempts made so far, and the choice of the next."""

    def __init__(self, context: RunContext) -> None:
        self.made: list[AttemptState] = []
        self.unavailable: list[str] = []
        """Models that these attempts got marked as out of service."""
        self._context, assignment = context, context.assignment
        self._selector = ModelSelector(context.routing, assignment, context.execution.session)
        self._timeout_s = (assignment.timeout_ms or assignment.role.default_timeout_ms) / 1000
        self._began = time.monotonic()
        self._seconds_waited = 0.0
        self._learned = 0
        self._choices_without_check: Sequence[Choice] = ()
        self._why_stopped: str | None = None

    async def choose_first(self, has_success_check: HasSuccessCheck = _never) -> list[AttemptSpec]:
        choose = self._selector.choose_models
        choices = await off_loop_quick(choose, has_success_check=False)
        if self._context.assignment.role.writes:
            with_check = await off_loop_quick(choose, has_success_check=True)
            # The expert need not wait for the baseline if it would not change the models.
            is_same = [c.model for c in with_check] == [c.model for c in choices]
            if is_same or await has_success_check():
                self._choices_without_check, choices = choices, with_check
        self._began = time.monotonic()
        return [AttemptSpec(choice=choice, timeout_s=self._next_timeout_s()) for choice in choices]

    async def run_together(
        self, specs: Sequence[AttemptSpec], make_attempt: MakeAttempt
    ) -> list[AttemptState]:
        """One attempt, or several candidates at once. One that passes the check stops the rest."""
        number, monitor = self.made[-1].number + 1 if self.made else 1, self._context.monitor
        candidates: list[AttemptState] = []

        async def run(spec: AttemptSpec) -> None:
            attempt = self._new_attempt(number, spec.choice.model.key)
            attempt.routing_reason = spec.choice.reason
            attempt.tally.nudges = max((tally.nudges for tally in monitor.tallies), default=0)
            monitor.tallies.append(attempt.tally)
            candidates.append(attempt)
            self.made.append(attempt)
            try:
                await make_attempt(attempt, spec)
            except Exception as error:
                attempt.fault = describe_fault(error)
            finally:
                self._end(attempt)
            if attempt.gate and attempt.gate.proves_the_task:
                race.cancel_scope.cancel()

        async with anyio.create_task_group() as race:
            for spec in specs:
                race.start_soon(run, spec)
        await anyio.lowlevel.checkpoint()
        self._seconds_waited += max(attempt.seconds_waited for attempt in candidates)
        return candidates

    async def choose_next(self, has_success_check: HasSuccessCheck = _never) -> list[AttemptSpec]:
        """Nothing, if the latest attempt is accepted or no other could do better."""
        candidates = [attempt for attempt in self.made if attempt.number == self.made[-1].number]
        latest = best(candidates)
        has_check = any(attempt.gate for attempt in candidates) and await has_success_check()
        if latest.gate and not has_check and latest.number == 1:
            reasons = {choice.model.key: choice.reason for choice in self._choices_without_check}
            latest.routing_reason = reasons.get(latest.model, latest.routing_reason)
        await self.learn(has_success_check=has_check)
        if latest.grade.final or latest.grade.status is Status.SUCCESS:
            return []
        is_last = latest.number >= self._context.settings.retry.max_attempts
        step = await off_loop_quick(
            self._selector.next_step,
            [attempt.grade for attempt in (*(a for a in self.made if a is not latest), latest)],
            has_success_check=is_last or await has_success_check(),
        )
        self._why_stopped = self._why_stop() if step.choice else step.reason
        if step.choice is None or self._why_stopped:
            return []
        if latest.grade.failure_type is FailureType.TIMEOUT:
            self._timeout_s *= _TIMEOUT_GROWTH
        return [self._spec_after(latest, step, step.choice)]

    async def learn(self, *, has_success_check: bool) -> None:
        """Tells routing of the attempts that it has not heard of."""
        context, unheard = self._context, self.made[self._learned :]
        self._learned = len(self.made)
        for attempt in unheard:
            with context.monitor.tolerating_store_errors():
                self.unavailable += await off_loop_quick(
                    learn_from,
                    context.routing,
                    context.execution.id,
                    context.assignment.role,
                    attempt.grade,
                    has_success_check=has_success_check,
                )

    def best(self) -> AttemptState:
        return best(self.made)

    def unstarted(self, fault: str | None) -> AttemptState:
        """Stands for an attempt in the result of a delegation that made none."""
        attempt = self._new_attempt(0, self._context.execution.progress.model or "")
        attempt.fault = fault
        attempt.grade = grade(attempt, self._context.settings.gate.min_verdict)
        return attempt

    def risks(self) -> list[str]:
        risks = [attempt.fault for attempt in self.made if attempt.fault]
        if self._why_stopped:
            risks.append(f"No further attempt: {self._why_stopped}")
        if self.unavailable:
            risks.append(f"Marked unavailable for now: {', '.join(sorted(set(self.unavailable)))}.")
        return risks

    def _new_attempt(self, number: int, model: str) -> AttemptState:
        return AttemptState(number=number, model=model, writes=self._context.assignment.role.writes)

    def _end(self, attempt: AttemptState) -> None:
        if attempt.started_at is not None:
            attempt.duration_ms = round((time.monotonic() - attempt.started_at) * 1000)
        graded = attempt.grade = grade(attempt, self._context.settings.gate.min_verdict)
        kind = EventKind.COMPLETED if graded.status is Status.SUCCESS else EventKind.FAILED
        fell_short = graded.status not in (Status.SUCCESS, Status.ABORTED)
        event = Event(
            EventKind.STOPPED if attempt.report.stopped_by_expert else kind,
            text=graded.verdict,
            status=graded.status,
            failure_type=graded.failure_type,
            duration_ms=attempt.duration_ms,
            reason=graded.explanation if fell_short else None,
        )
        self._context.monitor.emit(attempt.own(event))

    def _why_stop(self) -> str | None:
        if self._seconds_left() < _SHORTEST_ATTEMPT_SECONDS:
            return "maxTotalWallMs is used up."
        if len({attempt.number for attempt in self.made if attempt.report.looped}) >= _MOST_LOOPS:
            return f"{_MOST_LOOPS} attempts only repeated calls; make the task clearer or smaller."
        return self._context.allowance.why_used_up()

    def _spec_after(self, latest: AttemptState, step: Step, choice: Choice) -> AttemptSpec:
        resume = latest.patch if step.action == "retry" else None
        others = [attempt for attempt in self.made if attempt is not latest]
        told = [what_went_wrong(attempt) for attempt in (*others[-2:], latest)]
        if resume:
            told.append("The files hold the last attempt's changes; correct them.")
        elif latest.writes:
            told.append("Those changes were discarded; the files are as they were.")
        return AttemptSpec(
            choice=choice,
            timeout_s=self._next_timeout_s(),
            earlier_attempts=[*told, step.guidance or ""],
            resume=resume,
        )

    def _next_timeout_s(self) -> float:
        return min(self._timeout_s, self._seconds_left())

    def _seconds_left(self) -> float:
        ceiling_ms = self._context.settings.security.guardrails.max_total_wall_ms or math.inf
        return ceiling_ms / 1000 - (time.monotonic() - self._began - self._seconds_waited)
