"""Line evidence on real runs. A line of a patched file ends in the state that it should get."""

import re

from tests.support.gates import open_gate, shared_project

AMPLE = {"line_evidence": {"budget_ms": 300_000}}
"""So that no result depends on how busy the machine is."""


async def measured(tmp_path_factory, base, patch, settings=AMPLE, **checks):
    async with open_gate(shared_project(tmp_path_factory, base), settings) as judge:
        return await judge.measure(patch, **checks)


def expected_states(files):
    return {
        (path, number): mark[1]
        for path, text in files.items()
        for number, line in enumerate(text.split("\n"), 1)
        if (mark := re.search(r"(?:#|//) (held|run|not-run|unknown)$", line))
    }


def states(ranges):
    return {(each.path, line): each.state for each in ranges for line in _numbers(each)}


def listed(report):
    return {(each.path, line): each.why for each in report.to_read for line in _numbers(each)}


def assert_marked(report, files):
    """Every changed source line has the state written beside it, and is listed unless held."""
    expected = expected_states(files)
    assert states(report.marked_lines) == expected, report.to_read
    unheld = {place for place, state in expected.items() if state != "held"}
    assert listed(report).keys() & expected.keys() == unheld


def _numbers(lines):
    return range(lines.start, lines.end + 1)
