"""The commands that the gate ran, before and after the patch, each with its output."""

import re
from dataclasses import dataclass

from orchestrator.domain.verdicts import RUN_NAMES, GateReport, GateRun
from orchestrator.support.text import clamp_tail

_LONGEST_OUTPUT = 50_000
# `printable` has replaced the escape character of each colour code in the log.
_COLOUR = re.compile("\ufffd\\[[0-9;]*m")
_HEADING = re.compile(r"\n\n(?:=== ([a-zA-Z ]+: build .*|.* \(status .*\))|--- (.*))\n")


@dataclass(frozen=True, slots=True)
class TestRun:
    """One command on one side."""

    run: GateRun
    label: str
    output: str | None
    """None if the log is gone."""


@dataclass(frozen=True, slots=True)
class TestRuns:
    """All that the gate ran for one verdict."""

    before: list[TestRun]
    after: list[TestRun]
    failures: list[tuple[str, str]]
    """The name and the output of each test or step that decided the verdict."""


def read_test_runs(gate: GateReport, log: str) -> TestRuns:
    """`log` is what `gate/report.py` wrote: the failures, and then a section for each run."""
    log = _COLOUR.sub("", log)
    sections: dict[GateRun, tuple[int, int]] = {}
    position = 0
    for run in gate.runs:
        heading = f"\n\n=== {run.name.removesuffix(' lint')}: {run.command} (status "
        if (start := log.find(heading, position)) >= 0:
            position = log.find("\n", start + len(heading)) + 1 or len(log)
            sections[run] = (start, position)
    starts = [*(start for start, _ in sections.values()), len(log)]
    outputs = {
        run: log[body:end]
        for (run, (_, body)), end in zip(sections.items(), starts[1:], strict=True)
    }
    found = TestRuns([], [], _failures(log[: starts[0]]))
    for run in gate.runs:
        side = run.name.removesuffix(" lint")
        label = RUN_NAMES.get(side, side) + (" (lint)" if side != run.name else "")
        output = _shortened(outputs[run]) if run in outputs else None
        is_before = side == "baseline" or side.endswith("on base")
        (found.before if is_before else found.after).append(TestRun(run, label, output))
    return found


def _failures(start_of_log: str) -> list[tuple[str, str]]:
    parts = _HEADING.split(start_of_log)[1:]
    return [
        (step or test, _shortened(output))
        for step, test, output in zip(parts[::3], parts[1::3], parts[2::3], strict=True)
    ]


def _shortened(output: str) -> str:
    return clamp_tail(output.strip("\n"), _LONGEST_OUTPUT)
