"""Which runs that went on beside another are made again by themselves."""

import pytest

from orchestrator.domain.test_results import SuiteReport
from orchestrator.gate.runs.head_start import may_have_lacked_room
from orchestrator.gate.verdict.evidence import Lint, Run


@pytest.mark.parametrize(
    ("run", "is_made_again"),
    [
        (Run({"a": SuiteReport(exit_code=137)}), True),
        (Run({"a": SuiteReport(exit_code=101, output="rustc (signal: 9, SIGKILL: kill)")}), True),
        (Run(lints={"mypy": Lint(exit_code=124, findings=())}), True),
        (Run({"a": SuiteReport(exit_code=1, output="assert 1 == 2")}), False),
        (Run({"a": SuiteReport(output="test_out_of_memory: MemoryError, as expected")}), False),
    ],
)
def test_a_run_that_may_have_lacked_room_is_not_trusted(run, is_made_again):
    assert may_have_lacked_room(run) is is_made_again
