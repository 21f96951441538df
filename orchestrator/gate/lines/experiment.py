"""The runs of line evidence on one patch, in the order in which they are worth their time."""

from collections import defaultdict
from collections.abc import AsyncIterator, Iterator, Mapping, Sequence
from contextlib import asynccontextmanager
from dataclasses import replace
from functools import cache, partial

import psutil

from orchestrator.domain.lines import LineState
from orchestrator.domain.test_results import Outcome
from orchestrator.domain.trees import TreeId
from orchestrator.environments.plans.project_plan import Job
from orchestrator.gate.lines.assertions import asserts_nothing
from orchestrator.gate.lines.budget import Budget
from orchestrator.gate.lines.existing_code import existing_sources, targets_reached
from orchestrator.gate.lines.judged import Judged
from orchestrator.gate.lines.known_tests import KnownTests
from orchestrator.gate.lines.order import Step, is_short, plan_steps
from orchestrator.gate.lines.patch_lines import PatchLines
from orchestrator.gate.lines.rules import Place
from orchestrator.gate.lines.search import Covered, Search
from orchestrator.gate.lines.session import LineSession
from orchestrator.gate.lines.statements import ChangedStatement
from orchestrator.gate.lines.switches import Switches
from orchestrator.gate.lines.targets import (
    NOT_MEASURABLE,
    NOT_RUN,
    ONLY_RUN,
    OUT_OF_TIME,
    Finding,
    Target,
    target_of,
)
from orchestrator.gate.lines.trials import Trials
from orchestrator.gate.lines.workers import Workers
from orchestrator.gate.runs.test_runner import IN_A_CHECK
from orchestrator.gate.verdict.ids import function_of
from orchestrator.support.background import side_tasks
from orchestrator.support.threads import off_loop
from orchestrator.toolchains.coverage.catalogue import TOOLS
from orchestrator.toolchains.coverage.tool import Coverage, CoverageTool, Wanted
from orchestrator.toolchains.folders import TreeFolder, within

_UNSTEADY = Finding(LineState.UNKNOWN, "not measured: not every test ran with coverage")
_MOST_CONTAINERS = 4
_COMPILER_CORES = 2
_SAMPLE_S = 0.1


class Experiment:
    """Its findings can be read however `run` has ended."""

    def __init__(self, judged: Judged, patch: PatchLines, known: KnownTests) -> None:
        self.patch = patch
        self.cut_short: Finding | None = OUT_OF_TIME
        """Why a statement that no test was seen to run may yet be run by one."""
        self.passing_without_the_change: set[str] = set()
        self._reading, self._start, self._known = judged.reading, judged.start, known
        self._cores = judged.cores
        self._plan = plan = judged.reading.before.project_plan
        command = judged.checks.acceptance_command
        own = [plan.own_command(command)] if command else []
        checks = [replace(job, env={**job.env, **IN_A_CHECK}) for job in own]
        self._jobs = [*checks, *plan.suites]
        self._handed_in: Coverage = {}
        self._existing: list[Target] = []
        # A header shares the undoing of a statement below it.
        self._targets = {
            (source.path, _undoing(statement)): target_of(source.path, statement)
            for source in patch.sources
            for statement in source.statements
        }

    @property
    def only_adds_tests(self) -> bool:
        changes_source = any(each.statements or each.other_lines for each in self.patch.sources)
        return bool(self._known.new) and not changes_source

    async def run(self, budget: Budget) -> None:
        hidden = self._reading.hidden
        targets = await off_loop(self._measurable)
        has_work = targets or self._known.new or (self._plan.file.coverage and self.patch.sources)
        if not has_work or not any(self._known.passing.values()):
            self.cut_short = None
            return
        tree = await off_loop(hidden.lay_over, self._reading.split.patched)
        folder = TreeFolder(hidden.store.view(tree))
        wanted = _lines_of(targets)
        if self.only_adds_tests:
            wanted = await off_loop(existing_sources, folder, hidden, list(self.patch.tests))
        # What a step makes of the source would not follow the number that selects a variant.
        shared = () if self._reading.after.builds_source else targets
        switches = await off_loop(Switches, folder, shared)
        opening = partial(self._open, tree, self._tools(folder, wanted), switches, budget)
        containers = await self._containers(targets)
        async with opening() as first, side_tasks() as tasks:
            workers = Workers(first)
            for _ in range(1, containers):
                tasks.start_soon(workers.join, opening)
            search = Search(
                first=first,
                workers=workers,
                switches=switches,
                known=self._known,
                budget=budget,
                may_test=self._may_test,
            )
            if self.only_adds_tests:
                await self._find_newly_held(search, wanted)
                return
            if self._plan.file.coverage:
                limit_s = budget.left_s * (0.5 if targets else 0.95)
                self._handed_in = await first.session.handed_in(self._all_lines(), limit_s)
            await self._find_held(search, targets, wanted)

    def changed_lines(self) -> Iterator[tuple[Place, Finding]]:
        for source in self.patch.sources:
            for statement in source.statements:
                finding = self._finding(source.path, statement)
                not_run = self._targets[source.path, _undoing(statement)].lines_not_run
                for line in statement.lines:
                    own = (self.cut_short or NOT_RUN) if line in not_run else finding
                    yield (source.path, line), own
            counted = self._handed_in.get(source.path, {})
            for line in source.other_lines:
                finding = ONLY_RUN if counted.get(line) else NOT_RUN
                yield (source.path, line), finding if line in counted else NOT_MEASURABLE

    def deletions(self) -> Iterator[tuple[Place, Finding]]:
        for source in self.patch.sources:
            for each in (each for each in source.statements if not each.lines):
                yield (source.path, each.next_line), self._finding(source.path, each)

    def newly_held(self) -> Iterator[tuple[Place, Finding]]:
        for target in self._existing if self.cut_short is None else ():
            finding = target.finding(self._known.own, None)
            if finding.own_tests and target.untried <= self._known.own and not target.is_unclear:
                yield from (((target.path, line), finding) for line in target.statement.lines)

    def _finding(self, path: str, statement: ChangedStatement) -> Finding:
        target = self._targets[path, _undoing(statement)]
        if not (target.variants or target.is_counted):
            return NOT_MEASURABLE
        if not target.is_counted and (scopes := target.scopes(self._handed_in)) is not None:
            target = replace(target, is_counted=True, is_run=bool(scopes))
            return target.finding(self._known.own, None)
        return target.finding(self._known.own, self.cut_short)

    async def _containers(self, targets: Sequence[Target]) -> int:
        """On a busy machine a further one would only slow the first."""
        most = min(self._cores, _MOST_CONTAINERS)
        most = most if self.only_adds_tests else min(most, len(targets))
        if most <= 1:
            return 1
        busy = await off_loop(psutil.cpu_percent, _SAMPLE_S) / 100
        is_compiled = any(job.compiles for job in self._plan.suites)
        return min(most, round(self._cores * (1 - busy)) // (_COMPILER_CORES if is_compiled else 1))

    @asynccontextmanager
    async def _open(
        self, tree: TreeId, tools: Sequence[CoverageTool], switches: Switches, budget: Budget
    ) -> AsyncIterator[Trials]:
        store, environment = self._reading.hidden.store, self._reading.after
        async with store.leased(tree, "gate") as worktree, environment.open(worktree) as prepared:
            folder = TreeFolder(store.view(tree))
            session = LineSession(environment, prepared.sandbox, folder, tools)
            await session.install_tools()
            yield Trials(
                session=session,
                switches=switches,
                known=self._known,
                budget=budget,
                asserts_nothing=cache(partial(asserts_nothing, store, tree)),
            )

    async def _find_held(self, search: Search, targets: Sequence[Target], wanted: Wanted) -> None:
        steps = await off_loop(plan_steps, self._jobs, self._known, wanted, search.budget.seconds)
        await self._try_shared_build(search, steps, targets)
        seen, has_tried_own, is_complete = list[Covered](), False, True
        for step in steps:
            unheld = [each for each in targets if not each.holders and each.variants]
            if seen:  # another test may yet take a branch
                needs_coverage = any(each.lines_not_run for each in targets)
            else:
                own = self._known.own
                needs_coverage = any(t.statement.branches or t.holders <= own for t in targets)
            if not unheld and not needs_coverage:
                break
            seen.append(covered := await search.cover(step, wanted))
            await off_loop(search.note, covered, targets)
            is_complete &= covered.is_complete or not step.is_whole
            if step.is_whole and step.job is self._last_job():
                self.cut_short = None if is_complete else _UNSTEADY
            await search.undo(covered, unheld)
            if not has_tried_own and not self._known.new.isdisjoint(covered.passed):
                has_tried_own = True
                await self._run_without_the_change(search)
        if not has_tried_own:
            await self._run_without_the_change(search)
        await self._try_other_tests(search, seen, targets)

    async def _try_shared_build(
        self, search: Search, steps: Sequence[Step], targets: Sequence[Target]
    ) -> None:
        """With the first suite that is compiled, if its tests take little time."""
        step = next((each for each in steps if each.job.compiles), None)
        if step and is_short(step.job, self._known, search.budget.seconds):
            shared = (each for each in targets if not search.needs_build(each))
            if tested := [each for each in shared if self._may_test(step.job, each.path)]:
                tested.sort(key=lambda each: not each.statement.lines)
                await search.undo_without_coverage(step, tested)

    async def _try_other_tests(
        self, search: Search, seen: Sequence[Covered], targets: Sequence[Target]
    ) -> None:
        """So that a test of the patch's own is listed only if a line depends on it."""
        own, listed = self._known.own, set[str]()
        for target in targets:
            for covered in seen:
                if target.holders and target.holders <= own and not target.holders <= listed:
                    await search.try_others(covered, target)
            listed |= target.holders if target.holders <= own else set()

    async def _find_newly_held(self, search: Search, wanted: Wanted) -> None:
        known, tree = self._known, search.first.session.tree
        jobs = [job for job in self._plan.suites if known.passing.get(job.name)]
        own = [
            await search.cover(Step(job, tests, is_whole=False), wanted)
            for job in jobs
            if (tests := known.passing[job.name] & known.own)
        ]
        self._existing = targets = await off_loop(targets_reached, tree, [c.coverage for c in own])
        wanted = _lines_of(targets)
        others = [
            await search.cover(Step(job, tests, is_whole=False), wanted, is_shared=False)
            for job in (jobs if targets else ())
            if (tests := known.passing[job.name] - known.own)
        ]
        for covered in (*own, *others):
            await off_loop(search.note, covered, targets)
        if not all(covered.is_complete for covered in others):
            return
        self.cut_short = None
        # What no old test runs needs one run to settle, and is the likeliest to be news.
        targets.sort(key=lambda target: len(target.reaching - known.own))
        alone = [target for target in targets if target.reaching <= known.own]
        for group in (alone, *([target] for target in targets[len(alone) :])):
            for covered in own:
                await search.undo(covered, group)
            for covered in others:
                for target in (
                    each for each in group if each.holders and each.holders <= known.own
                ):
                    await search.try_others(covered, target)

    async def _run_without_the_change(self, search: Search) -> None:
        """Names the new tests that pass on the old code."""
        known, files = self._known, await off_loop(self._old_code)
        remaining = set(known.new - known.flaky) if files else set()
        for job in reversed(self._jobs):
            if tests := remaining & known.passing.get(job.name, frozenset()):
                remaining -= tests
                report = await search.first.session.run(job, tests, files, search.budget.left_s / 2)
                cases = {test: report.cases.get(test) for test in tests}
                passed = {t for t, c in cases.items() if c and c.outcome is Outcome.PASSED}
                named = {function_of(t) for t in passed if not report.cases[t].exit_only}
                self.passing_without_the_change |= named - {*map(function_of, tests - passed)}

    def _old_code(self) -> Mapping[str, bytes | None]:
        split, hidden = self._reading.split, self._reading.hidden
        old = hidden.lay_over(split.with_tests_of(split.patched, self._start))
        changes = split.store.changes(hidden.lay_over(split.patched), old)
        view = split.store.view(old)
        return {change.path: view.read(change.path) for change in changes if not change.symlink}

    def _measurable(self) -> list[Target]:
        """Each variant gets the caller's tests, where those share a file with the source."""
        hidden = self._reading.hidden
        for target in self._targets.values():
            if target.path in hidden.files:
                variants = (hidden.over(target.path, each) for each in target.variants)
                target.variants = [each for each in variants if each != hidden.files[target.path]]
        return [target for target in self._targets.values() if target.variants]

    def _tools(self, tree: TreeFolder, wanted: Wanted) -> list[CoverageTool]:
        parts = self._reading.after.project_plan.parts
        return [
            tool(
                tree=tree,
                scratches=[part.scratch for part in parts if part.name == name],
                is_test=self._reading.hidden.kinds.is_test,
                is_built=self._reading.after.builds_source,
            )
            for name, tool in TOOLS.items()
            if any(part.name == name for part in parts)
            if any(path.endswith(tool.suffixes) for path in wanted)
        ]

    def _may_test(self, job: Job, path: str) -> bool:
        return job not in self._plan.suites or any(
            job in self._plan.suites_of(part)
            for part in self._plan.parts
            if part.name in TOOLS and path.endswith(TOOLS[part.name].suffixes)
            if within(path, part.root)
        )

    def _last_job(self) -> Job:
        return [job for job in self._jobs if self._known.passing.get(job.name)][-1]

    def _all_lines(self) -> Wanted:
        reached = _lines_of(list(self._targets.values()))
        return {
            source.path: {*source.other_lines, *reached.get(source.path, ())}
            for source in self.patch.sources
        }


def _undoing(statement: ChangedStatement) -> ChangedStatement:
    return replace(statement, lines=())


def _lines_of(targets: Sequence[Target]) -> Wanted:
    lines: dict[str, set[int]] = defaultdict(set)
    for target in targets:
        lines[target.path].update(target.reach)
    return dict(lines)
