"""Putting a baseline into the form that `check` shows. Blocks."""

from orchestrator.domain.preflight import Preflight, Problem, RunningService
from orchestrator.domain.verdicts import Verdict
from orchestrator.environments.inferred import inferred_keys
from orchestrator.environments.project_environments import ProjectEnvironments
from orchestrator.environments.repairs.repair import in_project_file
from orchestrator.environments.services.service import KINDS, Service
from orchestrator.gate.preflight.django_settings import completing_settings
from orchestrator.gate.preflight.files import missing_files, uncopied_examples
from orchestrator.gate.preflight.problems import guessed_variables, problems_of
from orchestrator.gate.preflight.readiness import has_no_tests, readiness_of
from orchestrator.gate.preflight.unrun_tests import tests_of_other_projects, unrun_tests
from orchestrator.gate.report import gaps_of, printable_ids, summaries
from orchestrator.gate.runs.errors import errors_of
from orchestrator.gate.runs.test_runner import RunSpec
from orchestrator.gate.verdict.decision import decide
from orchestrator.gate.verdict.evidence import Evidence, Run
from orchestrator.gate.verdict.findings import cause_of, gist, names


def preflight_report(spec: RunSpec, run: Run, environments: ProjectEnvironments) -> Preflight:
    store, snapshot = environments.store, environments.snapshot
    errors = list(errors_of(spec, run, environments))
    environment, plan = spec.environment, spec.environment.project_plan
    failure = environment.install_failure
    decision = decide(
        Evidence(
            baseline=run,
            original=run,
            base_install_failure=failure,
            patched_install_failure=failure,
        )
    )
    tree = store.view(snapshot.tree)
    parts = tuple(readiness_of(spec, run, errors, tree))
    # A project without tests takes nothing away from one that has them.
    unready = [part for part in parts if not part.ready and not has_no_tests(part)]
    reasons = [f"{part.name}: {part.cause}" for part in unready]
    if decision.verdict is Verdict.UNVERIFIED and (len(parts) < 2 or not reasons):
        # For a failed install, or files that do not load, the part has the cause without the trace.
        is_unloaded = not run.foreign and any(each.case and each.case.group for each in errors)
        reasons = reasons if (failure or is_unloaded) and reasons else [decision.reason]
    reasons += environment.service_errors
    if (output := run.build_failures.get("prepare")) is not None:
        reasons = [f"`prepare` in .expert-council.yaml fails: {gist(output) or 'no output'}"]
    problems = problems_of(
        spec, run, errors, environments.earlier_day(environment) if errors else None
    )
    problems += completing_settings(errors, plan, tree)
    problems += missing_files(store, snapshot, environment)
    if all(map(has_no_tests, parts)) and plan.file.test is None:
        problems += tests_of_other_projects(plan, tree)
    unrun = list(unrun_tests(plan, run, tree))
    if reasons and not (problems or unrun):
        remedy = in_project_file("test", "the command that runs your tests")
        remedy = "Shorten `python_skip_tests`." if plan.file.python_skip_tests else remedy
        problems = [Problem(cause=reasons[0], remedy=remedy)]
    if len(unready) > len(environment.install_errors) and not plan.file.prepare:
        problems += uncopied_examples(environment, tree)
    # A made-up value may well be what the other errors come from.
    guessed = list(guessed_variables(environment, errors))
    problems = [*guessed, *problems] if unready else [*problems, *guessed]
    problems += unrun
    red = sum(part.failed for part in parts)
    remarks = f" Those that already fail ({red:,}) count against no patch." if red else ""
    if missing := environment.missing_for_tests:
        remarks += f" Until {names(missing)} can be installed, a patch gets `needs-review` at best."
    return Preflight(
        ok=not reasons,
        reason=" ".join(reasons) or f"The tests run on the project's own code.{remarks}",
        parts=parts,
        problems=tuple(problems),
        toolchains=tuple(f"{p.name} ({p.plan.manager}) in {p.root or '.'}" for p in plan.parts),
        ci_jobs=printable_ids(plan.needs.ci.jobs),
        services=tuple(map(_running, environment.services)),
        repairs=printable_ids(dict.fromkeys(map(str, environment.repairs))),
        stand_ins=printable_ids(sorted(environment.files.contents)[:50]),
        image=environment.spec.image,
        provisioning=environment.report,
        loads_from=dict(run.modules),
        runs=tuple(summaries({"baseline": run})),
        failing=printable_ids(decision.still_failing),
        flaky=printable_ids(sorted(run.inconsistent)),
        risks=(
            *environment.risks,
            *plan.skip_remarks,
            *gaps_of(run, run),
            *(
                f"`{name}` fails and names no line: {cause_of(lint.output)}"
                for name, lint in run.lints.items()
                if lint.exit_code and not any(lint.findings)
            ),
        ),
        inferred=inferred_keys(environment, failed_steps=run.build_failures),
    )


def _running(service: Service) -> RunningService:
    return RunningService(
        name=service.kind,
        version=service.offered_version,
        asked_version=service.version or None,
        hosts=("localhost", *service.hosts),
        ports=(KINDS[service.kind].port, *service.ports),
    )
