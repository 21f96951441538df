"""The gate: it trusts only what it ran itself, in a fresh container, from the patch alone."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from orchestrator.config.paths import Paths
from orchestrator.config.settings import GateSettings
from orchestrator.domain.events import Notify
from orchestrator.domain.requests import Checks
from orchestrator.domain.results import Preflight
from orchestrator.domain.test_results import End
from orchestrator.domain.trees import Omission, TreeId
from orchestrator.domain.verdicts import GateReport, Verdict
from orchestrator.environments.environment import Environment
from orchestrator.environments.provisioner import ProjectEnvironments
from orchestrator.gate.flags import disallowed_paths, patch_flags
from orchestrator.gate.placeholders import swaps_code_for_placeholder
from orchestrator.gate.report import feedback, log_text, summaries
from orchestrator.gate.runs.baselines import Baselines
from orchestrator.gate.runs.collector import EvidenceCollector
from orchestrator.gate.runs.patch_split import split_patch
from orchestrator.gate.runs.test_runner import RunSpec, TestRunner
from orchestrator.gate.verdict.comparison import compare
from orchestrator.gate.verdict.decision import ACCEPTANCE, Decision, decide, listing
from orchestrator.gate.verdict.evidence import Acceptance, Evidence, Run
from orchestrator.gate.verdict.facts import failing_blindly, gist
from orchestrator.support.text import clamp, one_line
from orchestrator.support.threads import off_loop
from orchestrator.toolchains.folders import within


class Gate:
    """Judges any number of patches to one snapshot, at once if need be."""

    def __init__(
        self, settings: GateSettings, paths: Paths, environments: ProjectEnvironments
    ) -> None:
        self._lint = settings.lint
        self._environments = environments
        self._store, self._snapshot = environments.store, environments.snapshot
        self._subfolder = environments.subfolder
        self._test_runner = TestRunner(self._store, settings.timeout_ms / 1000)
        self._baselines = Baselines(paths.data / "baselines", self._test_runner)

    async def baseline(self, notify: Notify) -> None:
        await self._baseline(await self._environments.provision(self._snapshot.tree, notify=notify))

    async def judge(
        self,
        patched: TreeId,
        checks: Checks,
        log_path: Path,
        notify: Notify,
        *,
        lost: Sequence[Omission] = (),
    ) -> GateReport:
        collector = await self._collector(patched, checks, notify)
        before, after = collector.on_base.environment, collector.environment
        evidence = Evidence(
            edits=collector.split.edits,
            disallowed_paths=disallowed_paths(
                collector.changes, checks.allowed_paths, self._subfolder
            ),
            lost=tuple(map(str, lost)),
            placeholders=await off_loop(self._placeholders, collector),
            uninstalled=tuple(
                change.path
                for change in collector.changes
                if any(within(change.path, root) for root in before.failed_parts)
            ),
            base_install_failure=_install_failure(before),
            patched_install_failure=_install_failure(after),
        )
        if decide(evidence).verdict is not Verdict.FAILED:
            evidence = await collector.gather(replace(evidence, must_pass=checks.must_pass))
        decision = await off_loop(decide, evidence)
        decision = _without_dependencies(decision, after.not_installed)
        await off_loop(_write, log_path, log_text(decision, collector.runs))
        shown = (
            collector.accepted.after if collector.accepted and not checks.acceptance_files else None
        )
        flaky = [ACCEPTANCE] if evidence.acceptance is Acceptance.FLAKY else []
        flags = patch_flags(collector.changes, evidence, before.project_plan, after.project_plan)
        flags += [risk for risk in after.risks if risk not in before.risks]
        return GateReport(
            verdict=decision.verdict,
            reason=decision.reason,
            fixed=_printable(decision.fixed),
            broken=_printable(list(decision.broken)),
            still_failing=_printable(decision.still_failing),
            flaky=_printable([*flaky, *sorted(evidence.flaky)]),
            flags=(*flags, *_gaps(evidence.baseline, evidence.original)),
            runs=tuple(summaries(collector.runs)),
            log_path=str(log_path),
            environment_broken=decision.environment_broken or None,
            feedback=feedback(decision, evidence.own or evidence.original, shown),
        )

    async def preflight(self, notify: Notify) -> Preflight:
        environment = await self._environments.provision(self._snapshot.tree, notify=notify)
        notify("Running the tests")
        run = await self._baseline(environment)
        failure = _install_failure(environment)
        decision = await off_loop(decide, Evidence(run, run, base_install_failure=failure))
        problem = decision.reason if decision.verdict is Verdict.UNVERIFIED else None
        if (output := run.build_failures.get("prepare")) is not None:
            problem = f"`prepare` in .expert-council.yaml fails: {gist(output) or 'no output'}"
        return Preflight(
            ok=problem is None,
            reason=problem or "The tests run on the project's own code.",
            toolchains=tuple(
                f"{part.name} ({part.plan.manager}) in {part.root or '.'}"
                for part in environment.project_plan.parts
            ),
            image=environment.spec.image,
            provisioning=environment.report,
            loads_from=dict(run.modules),
            runs=tuple(summaries([("baseline", run)])),
            failing=_printable(decision.still_failing),
            flaky=_printable(sorted(run.inconsistent)),
            risks=(*environment.risks, *_gaps(run, run)),
        )

    async def passes_tests_of(self, patched: TreeId, other: TreeId) -> bool:
        """Whether `patched` passes the tests that the patch `other` added or changed."""
        theirs = await self._collector(other, Checks(), lambda _: None)
        edits = theirs.split.edits
        if not edits.tests and not edits.added:
            return True
        tree = await off_loop(theirs.split.with_tests_of, other, patched)
        ours = await self._collector(tree, Checks(), lambda _: None)
        baseline = await self._baselines.run(ours.on_base)
        run = await self._test_runner.run(RunSpec(ours.environment, tree, ours.on_base.suites))
        difference = await off_loop(compare, baseline.reports, run.reports)
        crashed = any(report.end is End.CRASHED for report in run.reports.values())
        return not (crashed or difference.new_failing or difference.broken)

    async def _collector(
        self, patched: TreeId, checks: Checks, notify: Notify
    ) -> EvidenceCollector:
        store, base = self._store, self._snapshot.tree
        changes = await off_loop(store.changes, base, patched)
        outside = [change.path for change in changes if not within(change.path, self._subfolder)]
        before = await self._environments.provision(base, touched=outside, notify=notify)
        after = await self._environments.provision(patched, touched=outside, notify=notify)
        command = checks.acceptance_command
        job = before.project_plan.own_command(command) if command else None
        split = await off_loop(split_patch, store, base, patched, changes, before.project_plan, job)
        on_base = self._run_spec(before)
        return EvidenceCollector(
            test_runner=self._test_runner,
            baselines=self._baselines,
            on_base=on_base,
            environment=after,
            split=split,
            changes=changes,
            checks=checks,
            acceptance=job,
            notify=notify,
        )

    def _placeholders(self, collector: EvidenceCollector) -> tuple[str, ...]:
        before, after = map(self._store.view, (self._snapshot.tree, collector.split.patched))
        return tuple(
            path
            for path in (c.path for c in collector.changes if c.added_lines and c.removed_lines > 1)
            if swaps_code_for_placeholder(before.read(path) or b"", after.read(path) or b"")
        )

    def _run_spec(self, environment: Environment) -> RunSpec:
        project_plan = environment.project_plan
        linters = project_plan.linters if self._lint else ()
        return RunSpec(environment, self._snapshot.tree, project_plan.suites, linters)

    async def _baseline(self, environment: Environment) -> Run:
        run_spec = self._run_spec(environment)
        return await self._baselines.run(run_spec) if run_spec.suites or run_spec.linters else Run()


def _without_dependencies(decision: Decision, missing: Sequence[str]) -> Decision:
    """The tests ran on other packages than the patch asks for, so they cannot speak for it."""
    if not missing:
        return decision
    reason = f"install_dependencies did not allow installing {listing(missing)}."
    if decision.verdict in (Verdict.FAILED, Verdict.NEEDS_REVIEW):
        return replace(decision, reason=f"{decision.reason} {reason}")
    reason = f"A person should look, since {reason} Without that: {decision.reason}"
    return replace(decision, verdict=Verdict.NEEDS_REVIEW, reason=reason)


def _install_failure(environment: Environment) -> str | None:
    return environment.report.detail if environment.report.status == "failed" else None


def _gaps(baseline: Run, patched: Run) -> list[str]:
    """What the verdict does not cover."""
    reports = [*baseline.reports.items(), *patched.reports.items()]
    gaps = {
        "out of time, so not every test ran": {n for n, r in reports if r.end is End.INTERRUPTED},
        "already crashes on the base": {
            name for name, report in baseline.reports.items() if report.end is End.CRASHED
        },
        "already fails on the base, naming no test": (
            failing_blindly(baseline).keys() & failing_blindly(patched).keys()
        ),
        "already fails to build on the base": set(baseline.build_failures),
        "gave no result": {
            name for run in (baseline, patched) for name, lint in run.lints.items() if lint.crashed
        },
    }
    return [f"{gap}: {listing(sorted(names))}" for gap, names in gaps.items() if names]


def _printable(tests: Sequence[str]) -> tuple[str, ...]:
    return tuple(clamp(one_line(test), 300) for test in tests)


def _write(path: Path, text: str) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(text, encoding="utf-8")
