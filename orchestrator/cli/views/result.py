"""A finished execution of any kind, for a person."""

import shlex
from collections.abc import Sequence
from typing import TYPE_CHECKING

from rich.console import Console, RenderableType
from rich.text import Text

from orchestrator.cli.views.change import BASES, extent, size
from orchestrator.cli.views.check import show_check
from orchestrator.cli.views.diff import show_diff
from orchestrator.cli.views.flag_names import with_flag_names
from orchestrator.cli.views.terminal import (
    STYLES,
    dollars,
    duration,
    labelled,
    note,
    short_id,
    state,
    text,
    warn,
)
from orchestrator.domain.changes import GateResult
from orchestrator.domain.consultations import ConsultResult, Perspective
from orchestrator.domain.lines import Advice
from orchestrator.domain.preflight import CheckResult
from orchestrator.domain.results import ExpertResult, FailureType, Result, Status
from orchestrator.domain.verdicts import (
    RUN_NAMES,
    ChangedAssertion,
    GateReport,
    GateRun,
    Verdict,
)
from orchestrator.support.text import clamp, first_few, one_line

if TYPE_CHECKING:
    from orchestrator.council.apply import ApplyReply

_LISTED = 8
_FAILURES_SHOWN = 3
_FILES_LISTED = 50
_COMMAND_CHARACTERS = 60
_TO_READ_LISTED = 20


def show_result(console: Console, execution_id: str, result: Result, *, applied: bool) -> None:
    if isinstance(result, ExpertResult):
        files = first_few(result.files_changed or (), _FILES_LISTED)
        rows = [("Files", text("\n".join(files)))] if files else []
        if command := next_command(result, applied=applied):
            rows.append(("Next", text(command, "bold")))
        if evidence := evidence_rows(result):
            console.print(labelled(evidence))
            console.print()
        show_report(console, result)
        console.print(labelled([cost_row([result]), *rows]))
    elif isinstance(result, ConsultResult):
        for perspective in result.perspectives:
            show_perspective(console, perspective)
        show_consult_totals(result)
    elif isinstance(result, GateResult):
        show_change(console, execution_id, result)
    elif isinstance(result, CheckResult):
        show_check(console, result)
    else:
        console.print(state(result.status), text(result.summary))


def show_change(console: Console, execution_id: str, result: GateResult) -> None:
    """The verdict comes last, where a long output leaves the terminal."""
    gate = result.gate
    if gate is None:
        console.print(text(result.summary), soft_wrap=True)
        if not result.files_changed:
            console.print("To judge commits, name where they began: `--against main`.", style="dim")
        return
    for failure in (result.failures or ())[:_FAILURES_SHOWN]:
        console.print(text(failure.name, "bold red"), soft_wrap=True)
        console.print(text(failure.output), "", sep="\n", soft_wrap=True)
    rows = [("Change", text(f"{result.change}: {extent(result)}")), *verdict_rows(gate)]
    if result.provisioning and result.provisioning.status == "failed":
        rows.append(("Install", text(result.provisioning.detail, "red")))
    if step := _next_step(execution_id, gate, result.status):
        rows.append(("Next", text(step, "bold")))
    console.print(labelled(rows))


def show_review(
    console: Console, execution_id: str, judged: GateResult, reviews: Sequence[ExpertResult]
) -> None:
    for review in reviews:
        show_report(console, review)
    show_change(console, execution_id, judged)
    if reviews:
        opinions = [
            Text.assemble(state(each.judgement), text(f"  by {each.model}")) for each in reviews
        ]
        console.print(labelled([("Judgement", Text("\n").join(opinions)), cost_row(reviews)]))


def _next_step(execution_id: str, gate: GateReport, status: Status) -> str | None:
    if status is Status.SUCCESS:
        marking = f"expert-council diff {short_id(execution_id)}  # marks each line"
        return marking if gate.to_read else None
    if gate.verdict is Verdict.FAILED:
        return f"expert-council shell {short_id(execution_id)}  # to see it fail"
    if gate.verdict is Verdict.UNVERIFIED:
        return "expert-council check  # shows what can be installed and tested"
    if gate.verdict is not Verdict.NEEDS_REVIEW:
        return "That is under the minimum. Add a test that needs the change, or name a check."
    paths = dict.fromkeys(each.path for each in gate.changed_assertions or ())
    flags = " ".join(f"--may-change {shlex.quote(path)}" for path in paths)
    return f"If those tests are meant to change, run it again with {flags}" if paths else None


def show_perspective(console: Console, perspective: Perspective) -> None:
    spent = perspective.telemetry
    facts = (
        f"({duration(spent.duration_s * 1000)}, {_cost(spent.cost_usd, spent.tokens_estimated)})"
    )
    style = "bold" if perspective.status == "ok" else "bold red"
    console.print(text(perspective.label, style), text(facts, "dim"))
    console.print(text(perspective.analysis.strip()))
    if perspective.citations and (missing := perspective.citations.missing):
        console.print(text(f"Cites what does not exist: {', '.join(missing)}", "yellow"))
    for warning in perspective.warnings or ():
        console.print(text(warning, "yellow"))
    console.print()


def show_consult_totals(result: ConsultResult) -> None:
    for warning in result.warnings or ():
        warn(warning)
    totals, total = result.consensus, result.cost_usd
    cost = "" if total is None else f" for {_cost(total, totals.tokens_estimated)}"
    note(f"{totals.models_succeeded} of {totals.models_queried} answered{cost}.")


def _cost(amount: float | None, is_estimated: bool | None) -> str:
    return dollars(amount) + (" (estimated)" if amount and is_estimated else "")


def show_report(console: Console, result: ExpertResult) -> None:
    metadata = result.execution_metadata
    attempts = f", {metadata.attempts} attempts" if metadata.attempts > 1 else ""
    outcome: list[str | None] = [result.gate.verdict if result.gate else result.judgement]
    if result.status is not Status.SUCCESS or not any(outcome):
        outcome.append(result.status)
    console.print(
        text(result.role, "bold"),
        Text(", ").join(state(word) for word in outcome if word),
        text(f"({result.model}{attempts}, {duration(metadata.duration_ms)})", "dim"),
    )
    notes = [
        (" ", text(attributed_summary(result))),
        *(("-", text(finding)) for finding in result.findings or ()),
        *(("-", text(f"Note: {with_flag_names(risk)}", "yellow")) for risk in result.risks or ()),
    ]
    if result.recommended_next_action:
        notes.append(("-", text(f"Advice: {with_flag_names(result.recommended_next_action)}")))
    for each in metadata.attempt_history or ():
        if metadata.attempts > 1 and each.status is not Status.SUCCESS:
            said = f"Attempt {each.attempt}, {each.model}: {with_flag_names(each.summary)}"
            notes.append(("-", text(said, "dim")))
        if each.last_steps:
            steps = (step.tool if step.ok else f"{step.tool} (failed)" for step in each.last_steps)
            notes.append((" ", text(f"Last steps: {', '.join(steps)}", "dim")))
    console.print(labelled(notes, gap=1))
    console.print()


def attributed_summary(result: ExpertResult) -> str:
    if result.summary_by:
        return f"The model says: {result.summary}"
    return with_flag_names(result.summary)


def verdict_rows(gate: GateReport) -> list[tuple[str, RenderableType]]:
    verdict = text(gate.verdict, f"bold {STYLES[gate.verdict]}")
    rows: list[tuple[str, RenderableType]] = [
        ("Verdict", Text.assemble(verdict, "  ", text(with_flag_names(gate.reason))))
    ]
    if gate.basis in BASES:
        rows.append(("Basis", text(f"{gate.basis}: {BASES[gate.basis]}")))
    if gate.acceptance:
        rows.append(("Acceptance", text(gate.acceptance)))
    parts = [part or "." for part in gate.parts or ()]
    for label, names, style in (
        ("Fixed", gate.fixed, "green"),
        ("Broken", [test for test in gate.broken if test not in gate.still_failing], "red"),
        ("New, red", gate.new_failing or (), "cyan"),
        ("Red before", [t for t in gate.still_failing if t not in (gate.new_failing or ())], "dim"),
        ("Flaky", gate.flaky, "yellow"),
        ("Look at", gate.flags, "yellow"),
        ("Parts tested", parts if parts != ["."] else (), "dim"),
        ("Not tested", gate.untested or (), "yellow"),
    ):
        if names:
            rows.append((label, text("\n".join(first_few(names, _LISTED)), style)))
    rows += [("Changed test", _before_and_after(each)) for each in gate.changed_assertions or ()]
    rows += _line_rows(gate)
    if gate.runs:
        runs = [f"{_run_label(run, gate.runs)}: {counts(run)}" for run in gate.runs]
        rows.append(("Runs", text("\n".join(runs), "dim")))
    if gate.log_path and gate.verdict in (Verdict.FAILED, Verdict.UNVERIFIED):
        rows.append(("Log", text(gate.log_path, "dim")))
    return rows


def _line_rows(gate: GateReport) -> list[tuple[str, RenderableType]]:
    rows: list[tuple[str, RenderableType]] = []
    if gate.advice and gate.advice is not Advice.REJECT:  # the verdict has said so
        advice = Text.assemble(text(gate.advice, "bold"), "  ", gate.advice_in_words)
        rows.append(("Advice", advice))
    if gate.has_measured_lines:
        rows.append(("Lines", text(gate.lines)))
    for heading, items in gate.line_findings().items():
        rows.append((heading, text("\n".join(first_few(items, _TO_READ_LISTED)))))
    if any(each.is_for_lack_of_time for each in gate.to_read or ()):
        rows.append(("", text("To measure more lines, raise line_evidence.budget_ms.", "dim")))
    return rows


def _before_and_after(change: ChangedAssertion) -> Text:
    return Text("\n").join(
        [
            text(f"{change.path}:{change.line}"),
            *(text(f"- {row}", "red") for row in change.before.splitlines()),
            *(text(f"+ {row}", "green") for row in change.after.splitlines()),
        ]
    )


def _run_label(run: GateRun, runs: Sequence[GateRun]) -> str:
    """With the command, where the name alone does not say what ran."""
    side = run.name.removesuffix(" lint")
    label = RUN_NAMES.get(side, side)
    if side != run.name or sum(other.name == run.name for other in runs) > 1:
        return f"{label} ({clamp(one_line(run.command), _COMMAND_CHARACTERS)})"
    return label


def counts(run: GateRun) -> str:
    tallied = {"passed": run.passed, "failed": run.failed + run.errors, "skipped": run.skipped}
    said = [f"{count} {outcome}" for outcome, count in tallied.items() if count]
    return ", ".join(said) or f"exit code {run.exit_code}"


def cost_row(results: Sequence[ExpertResult]) -> tuple[str, RenderableType]:
    usages = [usage for result in results if (usage := result.execution_metadata.usage)]
    costs = [usage.estimated_cost for usage in usages if usage.estimated_cost is not None]
    tokens = sum(usage.input_tokens + usage.output_tokens for usage in usages)
    unpriced = any(usage.input_tokens and usage.estimated_cost is None for usage in usages)
    price = f"{'at least ' if unpriced else ''}{dollars(sum(costs))}" if costs else "unknown price"
    mark = " (estimated)" if any(usage.tokens_estimated for usage in usages) else ""
    if cached := sum(usage.cache_read_tokens for usage in usages):
        prompts = max(sum(usage.input_tokens for usage in usages), cached)
        mark += f", {cached / prompts:.0%} of the input cached"
    spent = f"{price}, {tokens:,} tokens{mark}" if tokens else price if any(costs) else "nothing"
    return "Cost", text(spent)


def next_command(result: ExpertResult, *, applied: bool, rejected: bool = False) -> str | None:
    shown = short_id(result.execution_metadata.execution_id)
    if result.patch_path is None:
        return None
    if applied:
        return f"expert-council apply {shown} --undo  # if you change your mind"
    if result.gate and result.gate.verdict is Verdict.FAILED:
        return f"expert-council shell {shown}  # to see it fail"
    if _needs_force(result):
        return f"expert-council apply {shown} --force  # once you have read it"
    if result.gate and result.gate.new_failing:
        return f'expert-council run "Make the new test pass" --based-on {shown}  # to approve it'
    if rejected:
        return f"expert-council diff {shown}  # to weigh the rejection yourself"
    return f"expert-council apply {shown}"


def _needs_force(result: ExpertResult) -> bool:
    if result.gate is None or result.status is Status.SUCCESS:
        return False
    is_below_minimum = result.execution_metadata.failure_type is FailureType.TEST_FAILURE
    return is_below_minimum or result.gate.verdict in (Verdict.NEEDS_REVIEW, Verdict.UNVERIFIED)


def applied_rows(reply: "ApplyReply") -> list[tuple[str, RenderableType]]:
    said = "\n".join(filter(None, [with_flag_names(reply.message or ""), ", ".join(reply.files)]))
    rows: list[tuple[str, RenderableType]] = [
        (reply.status.capitalize(), text(said, STYLES.get(reply.status, "")))
    ]
    if reply.to_rebase:
        others = [short_id(e) for e in reply.execution_ids or () if e != reply.to_rebase]
        commands = [f"expert-council apply {' '.join(others)}"] if others else []
        commands.append(f"expert-council rebase {short_id(reply.to_rebase)}")
        rows.append(("Next", text("\n".join(commands), "bold")))
    return rows


def show_outcome(
    console: Console,
    results: Sequence[ExpertResult],
    patch: bytes | None,
    gate: GateReport | None,
    closing: Sequence[tuple[str, RenderableType]],
) -> None:
    for result in results:
        show_report(console, result)
    if patch:
        show_diff(console, patch, gate)
        console.print()
    console.print(labelled(closing))


def evidence_rows(
    result: ExpertResult, judges: Sequence[ExpertResult] = ()
) -> list[tuple[str, RenderableType]]:
    """The verdict, then the judgements of the same patch, then what the verdict rests on."""
    rows = verdict_rows(result.gate) if result.gate else []
    if result.patch_path and not result.gate:
        rows.append(("Verdict", text("None yet; `apply` tests the patch first.", "yellow")))
    rows[1:1] = [
        ("Judgement", Text.assemble(state(judge.judgement), text(f"  by the {judge.role}")))
        for judge in (result, *judges)
        if judge.judgement
    ]
    if since := result.since_parent:
        command = f"expert-council diff {short_id(result.execution_metadata.execution_id)}"
        said = f"{size(since.diff_stat)}; see `{command} --since-parent`"
        rows.append((f"Since {short_id(since.based_on)}", text(said)))
    install = result.execution_metadata.provisioning
    if install and install.status == "failed":
        rows.append(("Install", text(install.detail, "red")))
    return rows
