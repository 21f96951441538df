"""How far a test runner has come, from what it has printed so far. Pure."""

import re

from orchestrator.gate.verdict.findings import without_colour

_MARKS = re.compile(r"^(?:\S+\.\w+ )?([.FEsxXRSI*]+) *(?:\[ *\d+%\]|\d+ / \d+ \( *\d+%\))?$", re.M)
_ONE_TEST = re.compile(
    r"^\s*(?:(?:not )?ok \d+|test \S.* \.\.\. |--- (?:PASS|FAIL|SKIP)|[✓✔✕✖] )"
    r'|^\S*::.* (?:PASSED|FAILED|SKIPPED|ERROR|XFAIL)|"Action":"(?:pass|fail|skip)".*"Test":',
    re.MULTILINE,
)
_PERCENT = re.compile(r"[\[(] *(\d{1,3})%[\])]$", re.MULTILINE)


def describe_progress(output: str, elapsed_s: float, limit_s: float) -> str:
    text = without_colour(output)
    done = sum(map(len, _MARKS.findall(text))) + len(_ONE_TEST.findall(text))
    percent = int(["0", *_PERCENT.findall(text)][-1])
    left_s = limit_s - elapsed_s
    estimate_s = elapsed_s * (100 - percent) / percent if 0 < percent < 100 else left_s
    left = (
        f"about {estimate_s:.0f} s left" if estimate_s < left_s else f"at most {left_s:.0f} s left"
    )
    return (
        f"{done:,} tests done in {elapsed_s:.0f} s, {left}"
        if done
        else f"{elapsed_s:.0f} s so far, {left}"
    )
