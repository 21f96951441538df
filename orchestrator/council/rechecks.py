"""Testing a patch merged with the user's files, in a run that may outlast the call to apply."""

from collections.abc import Awaitable, Callable
from dataclasses import dataclass, field

import anyio
from anyio.abc import TaskGroup

from orchestrator.domain.trees import TreeId
from orchestrator.domain.verdicts import GateReport


@dataclass(slots=True)
class _Recheck:
    trees: tuple[TreeId, TreeId]
    scope: anyio.CancelScope = field(default_factory=anyio.CancelScope)
    ended: anyio.Event = field(default_factory=anyio.Event)
    outcome: GateReport | Exception | None = None


class Rechecks:
    """This process's rechecks, at most one for each execution."""

    def __init__(self, tasks: TaskGroup) -> None:
        self._tasks = tasks
        self._by_execution: dict[str, _Recheck] = {}

    async def join(
        self,
        execution_id: str,
        trees: tuple[TreeId, TreeId],
        judge: Callable[[], Awaitable[GateReport]],
        deadline: float,
    ) -> GateReport | None:
        """Waits for the run on those two trees, which it starts if need be. None: still running."""
        recheck = self._by_execution.get(execution_id)
        if recheck is None or recheck.trees != trees:
            self.cancel(execution_id)
            recheck = self._by_execution[execution_id] = _Recheck(trees)
            self._tasks.start_soon(_run, recheck, judge)
        if not recheck.ended.is_set():
            with anyio.CancelScope(deadline=deadline):
                await recheck.ended.wait()
        if recheck.outcome and self._by_execution.get(execution_id) is recheck:
            del self._by_execution[execution_id]
        if isinstance(recheck.outcome, Exception):
            raise recheck.outcome
        return recheck.outcome

    def cancel(self, execution_id: str) -> None:
        if recheck := self._by_execution.pop(execution_id, None):
            recheck.scope.cancel()


async def _run(recheck: _Recheck, judge: Callable[[], Awaitable[GateReport]]) -> None:
    try:
        with recheck.scope:
            recheck.outcome = await judge()
    except Exception as error:  # for whoever joins; it must not end the process's other tasks
        recheck.outcome = error
    finally:
        recheck.ended.set()
