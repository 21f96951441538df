"""Generated projects and patches, on the pure rules. Their runs are worked out, not made."""

import random
from collections import Counter
from dataclasses import replace

from orchestrator.domain.test_results import Case, End, Outcome, SuiteReport
from orchestrator.domain.verdicts import Verdict
from orchestrator.gate.verdict.decision import decide
from orchestrator.gate.verdict.evidence import AcceptanceRuns, Edits, Evidence, Run
from tests.support import generated

RESULTS = {"right": 1, "wrong": 0, "gives 2": 2}


def file_of(unit):
    return f"test_{unit.name if unit.kind in ('unloaded', 'neighbour') else 'shop'}.py"


def cases_of(tree, unit, chance):
    file = file_of(unit)
    if unit.code == "missing":
        return [Case(file, Outcome.ERROR, file, "ImportError: cannot import name", group=True)]
    cases = []
    if unit.kind == "unloaded":
        cases.append(Case(f"{file}::test_beside_{unit.name}", Outcome.PASSED, file))
    for n in tree.parameters if unit.kind == "parametrised" else [None]:
        result = int(n != 2) if unit.code == "wrong for 2" else RESULTS.get(unit.code)
        passes = unit.expects is None or (unit.called == unit.function and result == unit.expects)
        passes = passes and (unit.kind != "flaky" or chance.random() < 0.5)
        test = f"{file}::{unit.test}" + (f"[{n}]" if n else "")
        cases.append(
            Case(test, Outcome.PASSED if passes else Outcome.FAILED, file, "assert 0 == 1")
        )
    return cases


def run_of(tree, chance, units=None):
    cases, end = [], End.COMPLETE
    for unit in tree.units if units is None else units:
        cases += cases_of(tree, unit, chance)
        if unit.code in ("hangs", "crashes") and unit.expects is not None:
            end = End.INTERRUPTED if unit.code == "hangs" else End.CRASHED
            break
    status = int(any(case.outcome.red for case in cases))
    return Run({"suite": replace(SuiteReport.of(cases), end=end, exit_code=status)})


def evidence_of(task, chance):
    base, patched = task.base, task.patched
    frozen, own_on_base = patched.with_tests_of(base), base.with_tests_of(patched)
    has_own = frozen != patched
    flaky = frozenset(f"{file_of(unit)}::{unit.test}" for unit in base.of_kind("flaky"))
    edited = {file_of(a) for a, b in zip(frozen.units, patched.units, strict=True) if a != b}

    def check_on(tree):
        chosen = [unit for unit in tree.units if unit.name == task.target.name]
        if task.check == "hidden file":
            chosen = [replace(chosen[0], expects=1)]
            tree = replace(tree, parameters=(2,))
        return run_of(tree, chance, None if task.check == "whole suite" else chosen)

    acceptance = AcceptanceRuns(
        before=check_on(base),
        after=check_on(frozen),
        own=check_on(patched) if has_own else None,
        own_on_base=check_on(own_on_base),
        flaky=flaky,
        command={"one test": f"run -k {task.target.test}", "whole suite": "run"}.get(task.check),
        files=frozenset({file_of(task.target)} if task.check == "hidden file" else ()),
    )
    return Evidence(
        baseline=run_of(base, chance),
        original=run_of(frozen, chance),
        own=run_of(patched, chance) if has_own else None,
        own_on_base=run_of(own_on_base, chance),
        edits=Edits(tests=frozenset(edited)),
        flaky=flaky,
        acceptance=None if task.check in ("none", "mustPass") else acceptance,
        must_pass=(task.target.test,) if task.check == "mustPass" else (),
        may_change=task.may_change,
    )


def test_no_verdict_is_wrong():
    verdicts, wrong = Counter(), []
    for seed in range(3_000):
        task = generated.task(generated.project(seed), seed)
        decision = decide(evidence_of(task, random.Random(seed)))
        verdicts[decision.verdict] += 1
        if fault := task.what_is_wrong_with(decision.verdict):
            wrong.append(f"{seed}: {fault}: {task}: {decision.reason}")
    assert not wrong, f"{len(wrong)} wrong:\n" + "\n".join(wrong[:10])
    assert set(verdicts) >= set(Verdict) - {Verdict.UNVERIFIED}, "every project has tests that run"
