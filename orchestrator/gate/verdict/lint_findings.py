"""Which of a linter's findings a patch has brought. Pure."""

import re
from collections import Counter
from collections.abc import Mapping

from orchestrator.gate.verdict.evidence import Lint

_POSITION = re.compile(r"(:\d+)+\b|\(\d+(, ?\d+)?\)|\bline \d+")


def new_findings(before: Mapping[str, Lint], after: Mapping[str, Lint]) -> dict[str, list[str]]:
    """By linter. Findings are compared without their line numbers, which any edit moves."""
    news = {}
    for name in (name for name in after if name in before):
        if before[name].crashed:
            continue
        covers = after[name].covers
        known = Counter(_POSITION.sub("", each) for each in before[name].findings if covers(each))
        fresh = []
        for finding in filter(covers, after[name].findings):
            known[_POSITION.sub("", finding)] -= 1
            fresh += [finding] if known[_POSITION.sub("", finding)] < 0 else []
        fresh = _without_moved(fresh, known)
        if fresh and after[name].exit_code:
            news[name] = fresh
    return news


def _without_moved(fresh: list[str], known: Counter[str]) -> list[str]:
    """A finding that left one file and turns up in another came along with its code."""
    gone = Counter(text.partition(" ")[2] for text in (+known).elements())
    kept = []
    for finding in fresh:
        message = _POSITION.sub("", finding).partition(" ")[2]
        gone[message] -= 1
        kept += [finding] if gone[message] < 0 else []
    return kept
