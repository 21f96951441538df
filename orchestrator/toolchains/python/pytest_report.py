"""Reading what `scripts/council_pytest.py` wrote."""

import json
from collections import Counter

from orchestrator.domain.test_results import Case, Outcome, SuiteReport
from orchestrator.toolchains.junit import Output

_HANG_S = 5


def parse_pytest(output: Output) -> SuiteReport | None:
    if "pytest.jsonl" not in output.files:
        return None
    cases: list[Case] = []
    counts: Counter[str] = Counter()
    running: dict[str, float] = {}
    for line in output.files["pytest.jsonl"].splitlines():
        try:
            event = json.loads(line)
            counts[event["event"]] += 1
            if event["event"] == "start":
                running[str(event["id"])] = float(event["at"])
            elif event["event"] == "case":
                test = str(event["id"])
                outcome, detail = Outcome(event["outcome"]), str(event["detail"])
                cases.append(Case(test, outcome, _file(test), detail, bool(event["group"])))
                running.pop(test, None)
        except (ValueError, KeyError, TypeError):  # the last line of a run that was killed
            continue
    for test, started in running.items():
        # At a timeout some test is always running. It is to blame only if it took the time.
        hung = output.duration_ms / 1000 - started > max(started, _HANG_S)
        if hung or not output.timed_out:
            cases.append(Case(test, Outcome.ERROR, _file(test), "The test never ended."))
    return SuiteReport.of(cases, finished=counts["open"] == counts["close"] > 0 == counts["cut"])


def _file(test: str) -> str:
    return test.partition("::")[0]
