"""Running the project's suites without the patch, with its code, and with its own tests."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace

from anyio.abc import TaskGroup

from orchestrator.domain.events import Notify
from orchestrator.domain.trees import TreeId
from orchestrator.gate.runs.baselines import Baselines
from orchestrator.gate.runs.confirmation import Side, changed_since, confirm
from orchestrator.gate.runs.cut_off import with_the_rest
from orchestrator.gate.runs.early_failures import (
    breaks_a_frozen_test,
    edits_existing_tests,
    failed_by_must_pass,
    failed_by_sample,
    without_unknown_must_pass,
)
from orchestrator.gate.runs.early_word import tell_early
from orchestrator.gate.runs.head_start import HeadStart, duration_ms, may_have_lacked_room
from orchestrator.gate.runs.many_broken import sample_of_broken, with_repeats
from orchestrator.gate.runs.narrow_lint import narrowed
from orchestrator.gate.runs.patch_under_test import PatchUnderTest
from orchestrator.gate.runs.terms import Again, Selection
from orchestrator.gate.runs.test_runner import RunSpec, TestRunner, patience_after
from orchestrator.gate.verdict.comparison import compare
from orchestrator.gate.verdict.evidence import Evidence, Reports, Run
from orchestrator.support.background import side_tasks
from orchestrator.support.threads import off_loop

_WORTH_A_CONTAINER_MS = 5_000
"""Of suites or linters: below this, starting a container beside them takes more than it saves."""
_CORES_FOR_FOUR_RUNS = 4


@dataclass(frozen=True, slots=True, kw_only=True)
class SuiteRuns:
    """Decides which of those runs overlap, and which are no longer needed."""

    test_runner: TestRunner
    baselines: Baselines
    patch: PatchUnderTest
    notify: Notify
    cores: int
    """With 1, no run begins before the last has ended."""
    runs: dict[str, Run] = field(default_factory=dict)
    """By their names in the log."""

    async def run(self, evidence: Evidence, tasks: TaskGroup) -> Evidence:
        frozen = await self.patch.tree(tests=self.patch.split.base, code=self.patch.split.patched)
        whole = await off_loop(self.patch.hidden.for_suites, self.patch.split.patched)
        begun = None
        if self.cores > 1 and not await self.baselines.at_hand(self._on_base):
            begun = HeadStart(tasks, self.test_runner, self._on_patch(self._on_base, frozen))
        may_sample = frozen == whole or not edits_existing_tests(evidence)
        self.notify(f"Running the tests {'with and ' if begun else ''}without the patch")
        base = Side(self._on_base, await self.baselines.run(self._on_base))
        if may_sample and (failed := await self._fail_on_first_pass(evidence, base, frozen, begun)):
            return failed if frozen == whole else await without_unknown_must_pass(failed)
        base = await self._usable(base, evidence.must_pass, begun)
        spec = self._on_patch(base.spec, frozen, base.run)
        if frozen == whole and not begun:
            early = await failed_by_must_pass(
                self.test_runner, evidence, base.run, spec, self.notify
            )
            if early:
                self.runs["mustPass"] = early.original
                return early
        self.notify("Running the existing tests on the patch")
        # A test may have been red on the base only because the other side took its time.
        is_long = duration_ms(base.run) >= _WORTH_A_CONTAINER_MS
        is_stored = self.baselines.is_stored(base.spec) or bool(begun and is_long)
        own = None
        if is_long and self.cores > 1 and not begun:
            begun, own = await self._run_at_once(tasks, spec, whole, base.run)
        again = changed_since(base.run.reports)

        def sample_of(reports: Reports) -> Selection:
            return sample_of_broken(base.run.reports, reports) if may_sample else {}

        def unless_sampled(reports: Reports) -> Selection:
            return {} if sample_of(reports) else again(reports)

        original = await self._run(spec, unless_sampled, base.run, "original", begun)
        if sample := await off_loop(sample_of, original.run.reports):
            if failed := await self._fail_on(sample, evidence, base, original):
                return failed if frozen == whole else await without_unknown_must_pass(failed)
            changed = await off_loop(again, original.run.reports)
            original = await with_repeats(changed, self.test_runner, original)
            self.runs["original"] = original.run
        seen = await confirm(self.test_runner, self.baselines, base, original, is_stored=is_stored)
        self.runs["baseline"] = seen.baseline
        evidence = replace(
            evidence,
            baseline=seen.baseline,
            original=original.run,
            flaky=seen.flaky,
            newly_flaky=seen.newly_flaky,
            unconfirmed=seen.unconfirmed,
        )
        if frozen == whole:
            return evidence
        if await breaks_a_frozen_test(evidence):
            return await without_unknown_must_pass(evidence)
        base = replace(base, run=seen.baseline)
        return await self._run_own_tests(evidence, base, original, whole, own)

    async def _fail_on_first_pass(
        self, evidence: Evidence, base: Side, tree: TreeId, begun: HeadStart | None
    ) -> Evidence | None:
        """A suite that did not fit its time runs twice more, unless its start fails the patch."""
        if not (begun and base.run.is_cut_off and (run := await begun.first_pass())):
            return None
        original = Side(self._on_patch(base.spec, tree, base.run), run)
        sample = await off_loop(sample_of_broken, base.run.reports, original.run.reports)
        failed = await self._fail_on(sample, evidence, base, original) if sample else None
        if failed:
            self.runs.update(baseline=base.run, original=original.run)
        return failed

    async def _fail_on(
        self, sample: Selection, evidence: Evidence, base: Side, original: Side
    ) -> Evidence | None:
        self.notify("Repeating a sample of the broken tests")
        return await failed_by_sample(sample, self.test_runner, evidence, base, original)

    async def _run_at_once(
        self, tasks: TaskGroup, spec: RunSpec, whole: TreeId, baseline: Run
    ) -> tuple[HeadStart, HeadStart | None]:
        """The original tests and the patch's own. Both have paused when it returns."""
        runner, as_applied = self.test_runner, replace(spec, tree=whole)
        original = HeadStart(tasks, runner, spec)
        own = HeadStart(tasks, runner, as_applied) if whole != spec.tree else None
        async with side_tasks() as beside:
            beside.start_soon(
                tell_early, runner, as_applied, baseline, self.patch.changes, self.notify
            )
            await original.pause()
        if own:
            await own.pause()
        return original, own

    @property
    def _on_base(self) -> RunSpec:
        return replace(self.patch.on_base, lints_apart=self.cores >= _CORES_FOR_FOUR_RUNS)

    def _on_patch(self, on_base: RunSpec, tree: TreeId, baseline: Run | None = None) -> RunSpec:
        spec = replace(on_base, environment=self.patch.environment, tree=tree)
        if baseline is None:
            return spec
        lint_ms = sum(lint.duration_ms for lint in baseline.lints.values())
        is_slow = min(lint_ms, duration_ms(baseline)) >= _WORTH_A_CONTAINER_MS / 2
        is_same_install = self.patch.environment.spec == on_base.environment.spec
        return replace(
            spec,
            linters=[
                narrowed(j, baseline.lints.get(j.name), self.patch.changes) for j in spec.linters
            ],
            patience_s=patience_after(baseline),
            lints_apart=self.cores > 1 and is_slow,
            type_cache=self.baselines.type_cache(on_base, baseline) if is_same_install else None,
        )

    async def _run_own_tests(
        self, evidence: Evidence, base: Side, original: Side, tree: TreeId, begun: HeadStart | None
    ) -> Evidence:
        self.notify("Running the patch's own tests")
        spec = replace(original.spec, tree=tree)
        # Where the original tests no longer load, only the base can say what has changed.
        since_original = changed_since(original.run.reports, new_too=True)

        def again(reports: Reports) -> Selection:
            broken = compare(base.run.reports, reports).broken
            return {
                suite: {*tests, *(test for test in broken if test in reports[suite].cases)}
                for suite, tests in since_original(reports).items()
            }

        own = await self._run(spec, again, original.run, "own", begun)
        flaky = own.run.flaky
        newly_flaky = {test for test in flaky if not base.run.find(test)}
        if broken := (await off_loop(compare, base.run.reports, own.run.reports)).broken:
            seen = await confirm(self.test_runner, self.baselines, base, own, is_stored=False)
            # The frozen tests were compared with the earlier baseline, so that one stays.
            flaky = seen.flaky | seen.now_failing(broken, base.run)
            newly_flaky |= seen.newly_flaky
        return replace(
            evidence,
            own=own.run,
            flaky=evidence.flaky | flaky,
            newly_flaky=evidence.newly_flaky | (newly_flaky - evidence.flaky),
        )

    async def _usable(self, base: Side, must_pass: Sequence[str], beside: HeadStart | None) -> Side:
        """The baseline, which is made anew if it was cut off or is in doubt."""
        spec, run = base.spec, base.run
        # A test that was red only beside the other side would excuse a patch that breaks it.
        is_in_doubt = beside and (
            run.is_cut_off or may_have_lacked_room(run) or run.inconsistent - run.flaky
        )
        if run.is_cut_off:
            spec = replace(spec, first=await off_loop(self.patch.related_tests, must_pass))
        if beside and is_in_doubt:
            await beside.drop()
            await self.baselines.forget(spec)
        if run.is_cut_off or is_in_doubt:
            run = await self.baselines.run(spec)
        self.runs["baseline"] = run
        return Side(spec, run)

    async def _run(
        self, spec: RunSpec, again: Again, earlier: Run, name: str, begun: HeadStart | None
    ) -> Side:
        run = await (
            begun.finish(spec, again, earlier) if begun else self.test_runner.run(spec, again)
        )
        run = await with_the_rest(self.test_runner, Side(spec, run), earlier, self.notify)
        self.runs[name] = run
        return Side(spec, run)
