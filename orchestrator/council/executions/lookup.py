"""Finding executions in their true state, and waiting for them, whichever process runs them."""

import time
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

import anyio

from orchestrator.council.executions import recovery
from orchestrator.council.executions.monitor import POLL_SECONDS
from orchestrator.council.executions.runner import Runner, bare_result, describe_fault
from orchestrator.council.projects import Projects
from orchestrator.domain.errors import UsageError
from orchestrator.domain.executions import Execution
from orchestrator.domain.interactions import PendingInteraction
from orchestrator.domain.results import Status
from orchestrator.domain.tool_arguments import WaitCall
from orchestrator.domain.wire import Wire
from orchestrator.store.executions import Executions
from orchestrator.store.owners import Owners
from orchestrator.support.threads import off_loop, off_loop_quick

_CHOICES = 5
_Ending = Literal["completed", "interaction", "not-found"]


class ExecutionReply(Wire):
    """A short answer about one execution."""

    execution_id: str
    status: str
    message: str | None = None


class OpenQuestion(PendingInteraction):
    """A question, with the execution that asks it."""

    execution_id: str


class WaitReply(Wire):
    """Why a wait ended, and where each execution stands."""

    status: _Ending | Literal["timed-out"]
    mode: str
    completed: tuple[str, ...]
    running: tuple[str, ...]
    not_found: tuple[str, ...]
    waited_ms: int
    pending_interactions: tuple[OpenQuestion, ...] | None
    message: str | None


@dataclass(frozen=True, slots=True)
class Lookup:
    """Whoever notices that an execution's owner has died closes that execution."""

    executions: Executions
    owners: Owners
    runner: Runner
    projects: Projects

    async def find(self, given: str) -> Execution | None:
        """By its id, or a unique start of it."""
        execution, is_orphan = await off_loop_quick(self._read, given)
        if execution and is_orphan:
            await self._close(execution)
        elif execution and recovery.awaits_its_patch(execution):
            await off_loop(recovery.save_leftovers, execution, self.projects)
        else:
            return execution
        return await off_loop_quick(self.executions.get, execution.id)

    async def require(self, given: str) -> Execution:
        if execution := await self.find(given):
            return execution
        raise UsageError(await self.why_not_found(given))

    async def why_not_found(self, given: str) -> str:
        known = [*await self.running(), *await self.recent(_CHOICES)][:_CHOICES]
        latest = f"the latest are {', '.join(execution.id for execution in known)}"
        return f"There is no execution {given!r}; {latest if known else 'there is none yet'}."

    async def not_found(self, given: str) -> ExecutionReply:
        message = await self.why_not_found(given)
        return ExecutionReply(execution_id=given, status="not-found", message=message)

    async def running(self) -> list[Execution]:
        def read() -> tuple[list[Execution], set[str]]:
            found = self.executions.running()
            return found, set(filter(self.owners.is_alive, {each.owner for each in found}))

        found, alive = await off_loop_quick(read)
        for execution in found:
            if execution.owner not in alive:
                await self._close(execution)
        return [execution for execution in found if execution.owner in alive]

    async def recent(self, limit: int) -> list[Execution]:
        return await off_loop_quick(self.executions.recent, limit)

    async def until_finished(self, execution_id: str) -> Execution:
        while True:
            changed = self.runner.next_change()
            if (execution := await self.require(execution_id)).result:
                return execution
            with anyio.move_on_after(POLL_SECONDS):
                await changed.wait()

    async def wait(self, call: WaitCall) -> WaitReply:
        began = time.monotonic()
        while True:
            changed = self.runner.next_change()  # before the reads, so that none is missed
            found = {given: await self.find(given) for given in call.execution_ids}
            known = [execution for execution in found.values() if execution]
            ending = _ending(known, call.mode)
            waited_ms = round((time.monotonic() - began) * 1000)
            if ending or waited_ms >= call.timeout_ms:
                break
            with anyio.move_on_after(min(POLL_SECONDS, (call.timeout_ms - waited_ms) / 1000)):
                await changed.wait()
        missing = tuple(given for given, execution in found.items() if execution is None)
        questions = tuple(
            OpenQuestion(execution_id=execution.id, **dict(question))
            for execution in known
            if (question := execution.open_question)
        )
        return WaitReply(
            status=ending or "timed-out",
            mode=call.mode,
            completed=tuple(execution.id for execution in known if execution.result),
            running=tuple(execution.id for execution in known if not execution.result),
            not_found=missing,
            waited_ms=waited_ms,
            pending_interactions=questions or None,
            message=await self.why_not_found(missing[0]) if missing else None,
        )

    def _read(self, given: str) -> tuple[Execution | None, bool]:
        """With whether it is still running although its owner is dead."""
        execution = self.executions.get(given)
        if execution is None and given:
            prefix = given if given.startswith("exec_") else f"exec_{given}"
            matches = self.executions.ids_starting_with(prefix, _CHOICES)
            if len(matches) > 1:
                raise UsageError(f"{given!r} could be {' or '.join(matches)}; give more of the id.")
            execution = self.executions.get(matches[0]) if matches else None
        if execution is None or execution.result:
            return execution, False
        return execution, not self.owners.is_alive(execution.owner)

    async def _close(self, orphan: Execution) -> None:
        """Once claimed it must get a result, since nobody else will take it from a live owner."""
        with anyio.CancelScope(shield=True):
            if not await off_loop_quick(self.executions.claim, orphan, self.owners.me):
                return
            try:
                latest = await off_loop_quick(self.executions.get, orphan.id)
                orphan = latest or orphan
                result = await off_loop(recovery.interrupted_result, orphan, self.projects)
            except Exception as error:
                result = bare_result(orphan, Status.FAILED, describe_fault(error))
            await self.runner.finish(self.runner.monitor(orphan), result)


def _ending(executions: Sequence[Execution], mode: str) -> _Ending | None:
    if not executions:
        return "not-found"
    if any(execution.open_question for execution in executions):
        return "interaction"
    finished = [execution.result is not None for execution in executions]
    return "completed" if (any if mode == "any" else all)(finished) else None
