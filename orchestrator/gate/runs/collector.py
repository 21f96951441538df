"""Gathering the evidence on one patch: which trees are run, in which order."""

from dataclasses import dataclass, field, replace

from orchestrator.domain.events import Notify
from orchestrator.domain.test_results import Outcome
from orchestrator.domain.verdicts import Verdict
from orchestrator.gate.runs.acceptance import AcceptanceCheck
from orchestrator.gate.runs.baselines import Baselines
from orchestrator.gate.runs.confirmation import changed_since
from orchestrator.gate.runs.early_failures import has_failed
from orchestrator.gate.runs.errors import tests_behind
from orchestrator.gate.runs.patch_under_test import PatchUnderTest
from orchestrator.gate.runs.suite_runs import SuiteRuns
from orchestrator.gate.runs.tampering import only_hooks, tampered
from orchestrator.gate.runs.test_runner import RunSpec, TestRunner, patience_after
from orchestrator.gate.verdict.acceptance import ACCEPTANCE
from orchestrator.gate.verdict.comparison import compare
from orchestrator.gate.verdict.decision import decide
from orchestrator.gate.verdict.evidence import Evidence, Run
from orchestrator.support.background import side_tasks
from orchestrator.support.threads import off_loop


@dataclass(slots=True, kw_only=True)
class EvidenceCollector:
    """Runs what one verdict needs and no more, and keeps each run for the log."""

    test_runner: TestRunner
    baselines: Baselines
    patch: PatchUnderTest
    acceptance: AcceptanceCheck | None
    notify: Notify
    cores: int
    """With 1, no run begins before the last has ended."""
    runs: dict[str, Run] = field(default_factory=dict)

    async def gather(self, evidence: Evidence) -> Evidence:
        if await has_failed(replace(evidence, must_pass=())):
            return replace(evidence, must_pass=())
        if self.acceptance:
            evidence = await self._run_acceptance(evidence, self.acceptance)
            if await has_failed(replace(evidence, must_pass=())):
                return replace(evidence, must_pass=())
        on_base, project_plan = self.patch.on_base, self.patch.environment.project_plan
        if on_base.suites or on_base.linters or project_plan.file.prepare:
            evidence = await self._run_suites(evidence)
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
        tree = self.patch.split.store.view(self.patch.split.base)
        unloaded = (case for case in run.cases.values() if case.group and case.outcome.red)
        return {case.id: tests_behind(case, tree) for case in unloaded}

    async def _run_acceptance(self, evidence: Evidence, check: AcceptanceCheck) -> Evidence:
        self.notify("Running the acceptance check")
        runs = await check.run(evidence, self.patch.environment, self.patch.split, self.patch.start)
        if not runs.unrun_files:
            made = {
                "acceptance on base": runs.before,
                "acceptance": runs.after,
                "acceptance with own tests": runs.own,
                "acceptance with own tests on base": runs.own_on_base,
            }
            self.runs |= {name: run for name, run in made.items() if run}
        return replace(evidence, acceptance=runs)

    async def _run_suites(self, evidence: Evidence) -> Evidence:
        suites = SuiteRuns(
            test_runner=self.test_runner,
            baselines=self.baselines,
            patch=self.patch,
            notify=self.notify,
            cores=self.cores,
        )
        async with side_tasks() as tasks:
            evidence = await suites.run(evidence, tasks)
        self.runs |= suites.runs
        return evidence

    async def _run_without_the_change(self, evidence: Evidence) -> Run | None:
        """The tests that could show this change: its own, and for a follow-up, those it fixed."""
        last, edits = evidence.last, self.patch.split.edits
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
        tree = await self.patch.tree(tests=self.patch.split.patched, code=self.patch.start)
        spec = RunSpec(
            self.patch.environment,
            tree,
            self.patch.on_base.suites,
            only=only,
            patience_s=patience_after(last),
            repeats_failures=False,
        )
        self.runs["own on base"] = run = await self.test_runner.run(
            spec, changed_since(last.reports)
        )
        return run

    def _tampered(self, evidence: Evidence) -> frozenset[str]:
        kinds, pairs = self.patch.hidden.kinds, [(evidence.baseline, evidence.original)]
        if own := evidence.own:  # a build may make files of its own from the new tests
            pairs += [(evidence.baseline, replace(own, planted=only_hooks(kinds, own.planted)))]
        found = tampered(kinds, pairs)
        if runs := evidence.acceptance:
            command = [kinds.project_plan.own_command(runs.command)] if runs.command else []
            given = [*runs.files, *kinds.scripts_of(command)]
            if tampered(kinds, [(runs.before, runs.after)], given) - found:
                return found | {f"those of the {ACCEPTANCE}"}  # their names may be hidden
        return found
