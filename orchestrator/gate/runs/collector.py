"""Gathering the evidence on one patch: which trees are run, in which order."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from pathlib import PurePosixPath

from anyio.abc import TaskGroup

from orchestrator.domain.events import Notify
from orchestrator.domain.test_results import End, Outcome
from orchestrator.domain.trees import Change, TreeId
from orchestrator.domain.verdicts import Verdict
from orchestrator.environments.environment import Environment
from orchestrator.gate.files.hidden import HiddenFiles
from orchestrator.gate.files.split import PatchSplit
from orchestrator.gate.runs.acceptance import AcceptanceCheck
from orchestrator.gate.runs.baselines import Baselines
from orchestrator.gate.runs.confirmation import Side, changed_since, confirm
from orchestrator.gate.runs.early_word import tell_early
from orchestrator.gate.runs.errors import tests_behind
from orchestrator.gate.runs.head_start import HeadStart, duration_ms, may_have_lacked_room
from orchestrator.gate.runs.many_broken import confirmed_among, sample_of_broken, with_repeats
from orchestrator.gate.runs.narrow_lint import narrowed
from orchestrator.gate.runs.tampering import only_hooks, tampered
from orchestrator.gate.runs.terms import Again, Selection
from orchestrator.gate.runs.test_runner import RunSpec, TestRunner, patience_after
from orchestrator.gate.verdict.acceptance import ACCEPTANCE
from orchestrator.gate.verdict.comparison import compare
from orchestrator.gate.verdict.decision import decide
from orchestrator.gate.verdict.evidence import Evidence, Reports, Run
from orchestrator.gate.verdict.ids import matching
from orchestrator.support.background import side_tasks
from orchestrator.support.threads import off_loop

_LONG_SUITE_MS = 20_000
"""From here on, running the `mustPass` tests first is worth a container."""
_WORTH_A_CONTAINER_MS = 5_000
"""Of suites or linters: below this, starting a container beside them takes more than it saves."""
_CORES_FOR_FOUR_RUNS = 4


@dataclass(slots=True, kw_only=True)
class EvidenceCollector:
    """Runs what one verdict needs and no more, and keeps each run for the log."""

    test_runner: TestRunner
    baselines: Baselines
    on_base: RunSpec
    environment: Environment
    """With the patch's dependencies."""
    split: PatchSplit
    changes: Sequence[Change]
    hidden: HiddenFiles
    acceptance: AcceptanceCheck | None
    start: TreeId
    """What the expert began from: the base, or for a follow-up its parent's patch."""
    notify: Notify
    cores: int
    """With 1, no run begins before the last has ended."""
    runs: dict[str, Run] = field(default_factory=dict)

    async def gather(self, evidence: Evidence) -> Evidence:
        if await _has_failed(replace(evidence, must_pass=())):
            return replace(evidence, must_pass=())
        if self.acceptance:
            evidence = await self._run_acceptance(evidence, self.acceptance)
            if await _has_failed(replace(evidence, must_pass=())):
                return replace(evidence, must_pass=())
        if (
            self.on_base.suites
            or self.on_base.linters
            or self.environment.project_plan.file.prepare
        ):
            async with side_tasks() as tasks:
                evidence = await self._run_suites(evidence, tasks)
        evidence = replace(
            evidence,
            tampered=await off_loop(self._tampered, evidence),
            unloaded_tests=await off_loop(self._unloaded_tests, evidence.original),
        )
        # This run only decides among the verdicts that are accepted.
        open_verdicts = (Verdict.NO_REGRESSION, Verdict.UNVERIFIED)
        if (await off_loop(decide, evidence)).verdict in open_verdicts:
            evidence = replace(evidence, own_on_base=await self._run_without_the_change(evidence))
        return evidence

    def _unloaded_tests(self, run: Run) -> dict[str, int]:
        tree = self.split.store.view(self.split.base)
        unloaded = (case for case in run.cases.values() if case.group and case.outcome.red)
        return {case.id: tests_behind(case, tree) for case in unloaded}

    async def _run_acceptance(self, evidence: Evidence, check: AcceptanceCheck) -> Evidence:
        self.notify("Running the acceptance check")
        runs = await check.run(evidence, self.environment, self.split, self.start)
        if not runs.unrun_files:
            made = {
                "acceptance on base": runs.before,
                "acceptance": runs.after,
                "acceptance with own tests": runs.own,
                "acceptance with own tests on base": runs.own_on_base,
            }
            self.runs |= {name: run for name, run in made.items() if run}
        return replace(evidence, acceptance=runs)

    async def _run_suites(self, evidence: Evidence, tasks: TaskGroup) -> Evidence:
        frozen = await self._tree(tests=self.split.base, code=self.split.patched)
        whole = await off_loop(self.hidden.for_suites, self.split.patched)
        begun = None
        if self.cores > 1 and not await self.baselines.at_hand(self._on_base):
            begun = HeadStart(tasks, self.test_runner, self._on_patch(self._on_base, frozen))
        may_sample = frozen == whole or not _edits_existing_tests(evidence)
        self.notify(f"Running the tests {'with and ' if begun else ''}without the patch")
        base = Side(self._on_base, await self.baselines.run(self._on_base))
        if may_sample and (failed := await self._fail_on_first_pass(evidence, base, frozen, begun)):
            return failed if frozen == whole else await _without_unknown_must_pass(failed)
        base = await self._usable(base, evidence.must_pass, begun)
        spec = self._on_patch(base.spec, frozen, base.run)
        may_fail_early = frozen == whole and not begun
        if may_fail_early and (early := await self._fail_early(evidence, base.run, spec)):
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
                return failed if frozen == whole else await _without_unknown_must_pass(failed)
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
        )
        if frozen == whole:
            return evidence
        if await self._breaks_a_frozen_test(evidence):
            return await _without_unknown_must_pass(evidence)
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
            self.runs |= {"baseline": base.run, "original": original.run}
        return failed

    async def _fail_on(
        self, sample: Selection, evidence: Evidence, base: Side, original: Side
    ) -> Evidence | None:
        """None unless the tests that the sample confirms fail the patch by themselves."""
        self.notify("Repeating a sample of the broken tests")
        confirmed = await confirmed_among(sample, self.test_runner, base, original)
        seen = replace(evidence, baseline=base.run, original=original.run, flaky=base.run.flaky)
        unconfirmed = {*base.run.cases, *original.run.cases, *original.run.reports} - confirmed
        alone = replace(seen, flaky=seen.flaky | unconfirmed, must_pass=())
        is_failed = confirmed - seen.flaky and await _has_failed(alone) and await _has_failed(seen)
        return seen if is_failed else None

    async def _run_at_once(
        self, tasks: TaskGroup, spec: RunSpec, whole: TreeId, baseline: Run
    ) -> tuple[HeadStart, HeadStart | None]:
        """The original tests and the patch's own. Both have paused when it returns."""
        runner, as_applied = self.test_runner, replace(spec, tree=whole)
        original = HeadStart(tasks, runner, spec)
        own = HeadStart(tasks, runner, as_applied) if whole != spec.tree else None
        async with side_tasks() as beside:
            beside.start_soon(tell_early, runner, as_applied, baseline, self.changes, self.notify)
            await original.pause()
        if own:
            await own.pause()
        return original, own

    @property
    def _on_base(self) -> RunSpec:
        return replace(self.on_base, lints_apart=self.cores >= _CORES_FOR_FOUR_RUNS)

    def _on_patch(self, on_base: RunSpec, tree: TreeId, baseline: Run | None = None) -> RunSpec:
        spec = replace(on_base, environment=self.environment, tree=tree)
        if baseline is None:
            return spec
        lint_ms = sum(lint.duration_ms for lint in baseline.lints.values())
        is_slow = min(lint_ms, duration_ms(baseline)) >= _WORTH_A_CONTAINER_MS / 2
        is_same_install = self.environment.spec == on_base.environment.spec
        return replace(
            spec,
            linters=[narrowed(j, baseline.lints.get(j.name), self.changes) for j in spec.linters],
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
            spec = replace(spec, first=await off_loop(self._related, must_pass))
        if beside and is_in_doubt:
            await beside.drop()
            await self.baselines.forget(spec)
        if run.is_cut_off or is_in_doubt:
            run = await self.baselines.run(spec)
        self.runs["baseline"] = run
        return Side(spec, run)

    async def _fail_early(
        self, evidence: Evidence, baseline: Run, spec: RunSpec
    ) -> Evidence | None:
        """Runs the files of the `mustPass` tests alone, and says so if a red one stays red."""
        if duration_ms(baseline) < _LONG_SUITE_MS:
            return None
        cases = baseline.cases
        wanted = await off_loop(lambda: [matching(given, cases) for given in evidence.must_pass])
        files = {cases[test].file for tests in wanted for test in tests}
        if not wanted or not all(wanted) or None in files:
            return None
        kept = {
            suite: replace(report, cases=chosen)
            for suite, report in baseline.reports.items()
            if (chosen := {t: case for t, case in report.cases.items() if case.file in files})
        }
        self.notify("Running the mustPass tests")
        only = {suite: list(report.cases) for suite, report in kept.items()}
        run = await self.test_runner.run(replace(spec, only=only, linters=()))
        before = replace(baseline, reports=kept, lints={})
        diff = await off_loop(compare, kept, run.reports)
        stays_red = any(test in diff.still_failing for tests in wanted for test in tests)
        early = replace(evidence, baseline=before, original=run, flaky=baseline.flaky)
        # Anything else that changed has not been confirmed, so it must not be blamed.
        if not stays_red or diff.changed - diff.fixed.keys() or not await _has_failed(early):
            return None
        self.runs["mustPass"] = run
        return early

    async def _run(
        self, spec: RunSpec, again: Again, earlier: Run, name: str, begun: HeadStart | None
    ) -> Side:
        run = await (
            begun.finish(spec, again, earlier) if begun else self.test_runner.run(spec, again)
        )
        self.runs[name] = run = await self._with_the_rest(spec, earlier, run)
        return Side(spec, run)

    async def _with_the_rest(self, spec: RunSpec, earlier: Run, run: Run) -> Run:
        """Runs by themselves the tests that time cut off, if `earlier` had time for them all."""
        only = {
            suite: [test for test in before.cases if not report.find(test)]
            for suite, report in run.reports.items()
            if report.end is End.INTERRUPTED
            and (before := earlier.reports[suite]).end is End.COMPLETE
            and not any(
                c.outcome.red for c in compare({suite: before}, {suite: report}).broken.values()
            )
        }
        if not any(only.values()):
            return run
        self.notify("Running the tests that did not fit the time")

        def again(reports: Reports) -> Selection:
            changed = changed_since(earlier.reports)(reports)
            return {suite: {*tests} & {*only[suite]} for suite, tests in changed.items()}

        rest = await self.test_runner.run(replace(spec, only=only, linters=()), again)
        reports = dict(run.reports)
        for suite, report in rest.reports.items():
            # It stays cut off: tests that the patch added may be among those left out.
            reports[suite] = replace(reports[suite], cases={**reports[suite].cases, **report.cases})
        return replace(
            run,
            reports=reports,
            inconsistent=run.inconsistent | rest.inconsistent,
            flaky=run.flaky | rest.flaky,
        )

    async def _breaks_a_frozen_test(self, evidence: Evidence) -> bool:
        """Whether the verdict is `failed`, whatever the patch's new tests would show."""
        if _edits_existing_tests(evidence):
            return False
        diff = await off_loop(compare, evidence.baseline.reports, evidence.original.reports)
        tests = {test for test, case in diff.broken.items() if not case.exit_only}
        return bool(tests - evidence.flaky) and not evidence.original.foreign

    async def _run_without_the_change(self, evidence: Evidence) -> Run | None:
        """The tests that could show this change: its own, and for a follow-up, those it fixed."""
        last, edits = evidence.last, self.split.edits
        diff = await off_loop(compare, evidence.baseline.reports, evidence.original.reports)
        changed = {*diff.broken, *(diff.fixed if evidence.is_follow_up else ())}
        files = edits.tests | edits.added if evidence.own else frozenset()
        known = evidence.baseline.cases
        only = {
            suite: [
                test
                for test, case in report.cases.items()
                if case.outcome is Outcome.PASSED
                if test in changed
                or (evidence.own and test not in known)
                or (case.file in files if case.file else files)
            ]
            for suite, report in last.reports.items()
        }
        if not any(only.values()):
            return None
        self.notify("Running the patch's own tests without its change")
        tree = await self._tree(tests=self.split.patched, code=self.start)
        spec = RunSpec(
            self.environment,
            tree,
            self.on_base.suites,
            only=only,
            patience_s=patience_after(last),
            repeats_failures=False,
        )
        self.runs["own on base"] = run = await self.test_runner.run(
            spec, changed_since(last.reports)
        )
        return run

    def _tampered(self, evidence: Evidence) -> frozenset[str]:
        kinds, pairs = self.hidden.kinds, [(evidence.baseline, evidence.original)]
        if own := evidence.own:  # a build may make files of its own from the new tests
            pairs += [(evidence.baseline, replace(own, planted=only_hooks(kinds, own.planted)))]
        found = tampered(kinds, pairs)
        if runs := evidence.acceptance:
            command = [kinds.project_plan.own_command(runs.command)] if runs.command else []
            given = [*runs.files, *kinds.scripts_of(command)]
            if tampered(kinds, [(runs.before, runs.after)], given) - found:
                return found | {f"those of the {ACCEPTANCE}"}  # their names may be hidden
        return found

    async def _tree(self, *, tests: TreeId, code: TreeId) -> TreeId:
        return await off_loop(lambda: self.hidden.for_suites(self.split.with_tests_of(tests, code)))

    def _related(self, must_pass: Sequence[str]) -> list[str]:
        """Test files named after a changed file or by the caller, or changed themselves."""
        stems = {PurePosixPath(change.path).stem.strip("_").lower() for change in self.changes}
        named = [test.partition("::")[0] for test in must_pass]
        return sorted(
            path
            for path in self.split.store.view(self.split.patched).paths
            if any(stem and stem in PurePosixPath(path).stem.lower() for stem in stems)
            or any(path.endswith(file) for file in named)
            if self.hidden.kinds.is_test(path)
        )


def _edits_existing_tests(evidence: Evidence) -> bool:
    """Or what they run with, so that the patch's own tests may account for a broken one."""
    edits = evidence.edits
    return bool(edits.tests or edits.runner or edits.inline or edits.adds_helpers)


async def _without_unknown_must_pass(evidence: Evidence) -> Evidence:
    """They may be among the patch's new tests, which no longer matter once it has failed."""
    known = evidence.original.cases
    found = await off_loop(lambda: [g for g in evidence.must_pass if matching(g, known)])
    return replace(evidence, must_pass=tuple(found))


async def _has_failed(evidence: Evidence) -> bool:
    return (await off_loop(decide, evidence)).verdict is Verdict.FAILED
