"""The rules for a patch that is only to add a test which shows its task undone. Pure."""

import re
from collections.abc import Iterator

from orchestrator.domain.sandbox_limits import needs_what_no_sandbox_has
from orchestrator.domain.test_results import Case
from orchestrator.domain.verdicts import Verdict
from orchestrator.gate.verdict.facts import Facts
from orchestrator.gate.verdict.findings import Finding, cause_of, details_of, named

# In the words of Python, JavaScript, Rust and Go.
_MISSING_NAME = re.compile(
    r"(?:cannot import name|No module named|has no attribute|Cannot find module|export named"
    r"|unresolved import|cannot find \w+|undefined:) ['`\"]?([\w./:-]+)"
)
_MISTAKE = re.compile(
    r"(?:Syntax|Indentation|Tab|Name|UnboundLocal|Reference)Error\b|fixture '.*' not found"
)
_UNCONDITIONAL = re.compile(r"^>\s+assert (False|0)\s*(,|$)", re.MULTILINE)


def red_tests(facts: Facts) -> dict[str, Case]:
    """Those that the patch adds, or that it changes with the caller's leave."""
    changed = {test: case for test, case in facts.final.broken.items() if test in facts.permitted}
    cases = facts.final.new_failing | facts.final.failing_without_baseline | changed
    return {test: case for test, case in cases.items() if not case.exit_only}


def failing_test_findings(facts: Facts, red: dict[str, Case]) -> Iterator[Finding]:
    evidence = facts.evidence
    # The fix will be judged by the tests as this patch leaves them.
    edited = {*evidence.changed_assertions, *evidence.edits.runner} - evidence.edits.permitted
    edited -= {case.file for test, case in facts.base_cases.items() if test in facts.permitted}
    if edited:
        sentence = (
            "It also changes existing tests, or how they run: {}. mayChangeTests permits that."
        )
        yield Finding(Verdict.NEEDS_REVIEW, sentence, named(sorted(edited)), earns_one_retry=True)
    if evidence.changed_code:
        sentence = "It was to add only a test, and also changes {}."
        yield Finding(Verdict.FAILED, sentence, named(evidence.changed_code))
    elif facts.unusable or not any(not case.exit_only for case in facts.last.cases.values()):
        why = facts.unusable or "No runner names its tests here, so none can be seen to fail."
        yield Finding(Verdict.UNVERIFIED, why, is_hopeless=True)
    elif not red:
        yield Finding(Verdict.FAILED, "It adds no test that fails on the code as it is.")
    elif wrong := [case for case in red.values() if not _shows_the_task_undone(facts, case)]:
        sentence = (
            "These fail for a cause that doing the task would not remove: {}. A test must load, "
            "run, and then fail on what the code does or lacks."
        )
        yield Finding(Verdict.FAILED, sentence, details_of(wrong))


def _shows_the_task_undone(facts: Facts, case: Case) -> bool:
    cause = cause_of(case.detail)
    cannot_run = facts.is_environment_error(case) or needs_what_no_sandbox_has(case.detail)
    if cannot_run or _UNCONDITIONAL.search(case.detail):
        return False
    if not case.group:
        mistake = _MISTAKE.match(cause)  # unless it is the very bug that the task is about
        return not mistake or mistake[0].lower() in facts.evidence.task_words
    # It never ran, so only a name that the task is to add can excuse it.
    missing = _MISSING_NAME.search(cause)
    parts = re.findall(r"\w+", re.sub(r"\.[cm]?[jt]sx?$", "", missing[1])) if missing else []
    return bool(parts) and parts[-1].lower() in facts.evidence.task_words
