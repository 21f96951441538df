"""Gathering the evidence on one patch: which trees are run, in which order."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from pathlib import PurePosixPath

from orchestrator.domain.events import Notify
from orchestrator.domain.requests import Checks
from orchestrator.domain.test_results import End, Outcome
from orchestrator.domain.trees import Change, TreeId
from orchestrator.domain.verdicts import Verdict
from orchestrator.environments.environment import Environment
from orchestrator.environments.project_plan import Job
from orchestrator.gate.runs.acceptance import Accepted, check_acceptance
from orchestrator.gate.runs.baselines import Baselines
from orchestrator.gate.runs.flakiness import changed_since, find_flaky, inconsistent_on_base
from orchestrator.gate.runs.patch_split import PatchSplit, scripts_of
from orchestrator.gate.runs.tampering import only_hooks, tampered
from orchestrator.gate.runs.test_runner import RunSpec, Selection, TestRunner
from orchestrator.gate.verdict.comparison import compare
from orchestrator.gate.verdict.decision import ACCEPTANCE, decide
from orchestrator.gate.verdict.evidence import Acceptance, Evidence, Reports, Run
from orchestrator.support.threads import off_loop
from orchestrator.toolchains.folders import TreeFolder, matcher, within

_LEAST_PATIENCE_S = 60
_SLOWDOWN = 10


@dataclass(slots=True, kw_only=True)
class EvidenceCollector:
    """Runs what one verdict needs, and keeps each run for the log."""

    test_runner: TestRunner
    baselines: Baselines
    on_base: RunSpec
    environment: Environment
    """With the patch's dependencies."""
    split: PatchSplit
    changes: Sequence[Change]
    checks: Checks
    acceptance: Job | None
    notify: Notify
    runs: list[tuple[str, Run]] = field(default_factory=list)
    accepted: Accepted | None = None

    async def gather(self, evidence: Evidence) -> Evidence:
        split = self.split
        restored = await self._mix(tests=split.base, code=split.patched)
        if (
            self.on_base.suites
            or self.on_base.linters
            or self.environment.project_plan.file.prepare
        ):
            evidence = await self._run_suites(evidence, restored)
        if self.checks.acceptance_command or self.checks.acceptance_files:
            self.accepted = await self._accept(restored)
            outcome = self.accepted.outcome if self.accepted else Acceptance.NOT_RUN
            evidence = replace(evidence, acceptance=outcome)
        altered = await off_loop(self._tampered, evidence)
        evidence = replace(evidence, tampered=altered)
        # This run can only raise the verdict to `self-tested`, so other verdicts skip it.
        undecided = (Verdict.NO_REGRESSION, Verdict.UNVERIFIED)
        if evidence.own and (await off_loop(decide, evidence)).verdict in undecided:
            evidence = replace(evidence, own_on_base=await self._own_on_base(evidence.own))
        return evidence

    def _tampered(self, evidence: Evidence) -> frozenset[str]:
        project_plan = self.environment.project_plan
        base = TreeFolder(self.split.store.view(self.split.base))
        pairs = [(evidence.baseline, evidence.original)]
        if own := evidence.own:  # a build may make files of its own from the new tests
            pairs += [
                (evidence.baseline, replace(own, planted=only_hooks(project_plan, own.planted)))
            ]
        found = tampered(project_plan, base, pairs)
        if self.accepted:
            given = [file.path for file in self.checks.acceptance_files]
            given += scripts_of(base, [self.acceptance] if self.acceptance else [])
            if (
                tampered(project_plan, base, [(self.accepted.before, self.accepted.after)], given)
                - found
            ):
                return found | {f"those of the {ACCEPTANCE}"}  # their names may be hidden
        return found

    async def _run_suites(self, evidence: Evidence, restored: TreeId) -> Evidence:
        self.notify("Running the tests without the patch")
        baseline = await self.baselines.run(self.on_base)
        if any(report.end is End.INTERRUPTED for report in baseline.reports.values()):
            self.on_base = replace(self.on_base, first=await off_loop(self._related))
            baseline = await self.baselines.run(self.on_base)
        self.runs.append(("baseline", baseline))
        run_spec = replace(
            self.on_base,
            environment=self.environment,
            tree=restored,
            patience_s=_patience(baseline),
        )
        self.notify("Running the existing tests on the patch")
        original = await self.test_runner.run(run_spec, changed_since(baseline.reports))
        original = await self._with_the_rest(run_spec, baseline, original)
        self.runs.append(("original", original))
        sides = [(run_spec, original), (self.on_base, baseline)]
        changed, own = compare(baseline.reports, original.reports).changed, None
        if restored != self.split.patched:
            self.notify("Running the patch's own tests")
            run_spec = replace(run_spec, tree=self.split.patched)
            own = await self.test_runner.run(
                run_spec, changed_since(original.reports, new_too=True)
            )
            own = await self._with_the_rest(run_spec, original, own)
            self.runs.append(("own", own))
            sides.insert(0, (run_spec, own))
            changed |= compare(original.reports, own.reports).changed | own.inconsistent
        inconsistent = await inconsistent_on_base(
            self.test_runner.run, self.on_base, baseline, original
        )
        inconsistent |= original.inconsistent | (own.inconsistent if own else frozenset())
        flaky = await find_flaky(self.test_runner.run, inconsistent & changed, sides, baseline)
        flaky |= inconsistent - changed
        return replace(evidence, baseline=baseline, original=original, own=own, flaky=flaky)

    async def _with_the_rest(self, run_spec: RunSpec, earlier: Run, run: Run) -> Run:
        """Runs by themselves the tests that time cut off, if `earlier` had time for them all."""
        only = {
            suite: [test for test in before.cases if not report.find(test)]
            for suite, report in run.reports.items()
            if report.end is End.INTERRUPTED
            and (before := earlier.reports[suite]).end is End.COMPLETE
        }
        if not any(only.values()):
            return run
        self.notify("Running the tests that did not fit the time")
        rest = await self.test_runner.run(replace(run_spec, only=only, linters=()))
        reports = dict(run.reports)
        for suite, report in rest.reports.items():
            # It stays cut off: tests that the patch added may be among those left out.
            reports[suite] = replace(reports[suite], cases={**reports[suite].cases, **report.cases})
        return replace(run, reports=reports)

    async def _own_on_base(self, own: Run) -> Run | None:
        edits = self.split.edits
        files = edits.tests | edits.added
        known = {test for report in self.runs[0][1].reports.values() for test in report.cases}
        only = {
            suite: [
                test
                for test, case in report.cases.items()
                if case.outcome is Outcome.PASSED
                and (test not in known or (case.file in files if case.file else files))
            ]
            for suite, report in own.reports.items()
        }
        if not any(only.values()):
            return None
        self.notify("Running the patch's own tests without its change")
        tree = await self._mix(tests=self.split.patched, code=self.split.base)
        run_spec = RunSpec(
            self.environment, tree, self.on_base.suites, only=only, patience_s=_patience(own)
        )
        run = await self.test_runner.run(run_spec, _failing_among(only))
        self.runs.append(("own on base", run))
        return run

    async def _accept(self, restored: TreeId) -> Accepted | None:
        files = {file.path: file.content.encode() for file in self.checks.acceptance_files}
        jobs, only = [self.acceptance] if self.acceptance else list(self.on_base.suites), None
        if not self.acceptance:  # without a command, the files are tests for the suites
            jobs = [j for j in jobs if j.suite and j.suite.reader and j.suite.reader.selects_files]
            only = {job.name: [path for path in files if within(path, job.folder)] for job in jobs}
            if not any(only.values()):
                return None

        async def run_spec(environment: Environment, tree: TreeId) -> RunSpec:
            edit = self.split.store.edit
            laid_over = await off_loop(lambda: edit(tree, write=files))
            return RunSpec(environment, laid_over, jobs, only=only)

        self.notify("Running the acceptance check")
        accepted = await check_acceptance(
            self.test_runner.run,
            self.baselines,
            await run_spec(self.on_base.environment, self.split.base),
            await run_spec(self.environment, restored),
        )
        self.runs += [("acceptance on base", accepted.before), ("acceptance", accepted.after)]
        return accepted

    async def _mix(self, *, tests: TreeId, code: TreeId) -> TreeId:
        return await off_loop(self.split.with_tests_of, tests, code)

    def _related(self) -> list[str]:
        """Test files named after a changed file or by the caller, or changed themselves."""
        stems = {PurePosixPath(change.path).stem.strip("_").lower() for change in self.changes}
        named = [test.partition("::")[0] for test in self.checks.must_pass]
        parts = self.environment.project_plan.parts
        is_test = matcher(*(pattern for part in parts for pattern in part.plan.layout.tests))
        return sorted(
            path
            for path in self.split.store.view(self.split.patched).paths
            if is_test(path)
            and (
                any(stem and stem in PurePosixPath(path).stem.lower() for stem in stems)
                or any(path.endswith(file) for file in named)
            )
        )


def _patience(run: Run) -> dict[str, float]:
    return {
        suite: _LEAST_PATIENCE_S + _SLOWDOWN * report.duration_ms / 1000
        for suite, report in run.reports.items()
        if report.end is End.COMPLETE
    }


def _failing_among(only: Selection) -> Callable[[Reports], Selection]:
    def select(reports: Reports) -> Selection:
        return {
            suite: [t for t in only[suite] if (case := report.cases.get(t)) and case.outcome.red]
            for suite, report in reports.items()
            if report.end is End.COMPLETE
        }

    return select
