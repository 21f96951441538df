"""What a comparison relies on when time cuts off the runs that are to confirm it."""

import pytest

from orchestrator.domain.test_results import End
from orchestrator.gate.runs.confirmation import Side, confirm
from orchestrator.gate.runs.test_runner import RunSpec
from tests.support.evidence import decision, run

T = frozenset({"t.py::t"})


def cut(tests, **more):
    return run(tests, End.INTERRUPTED, **more)


class Runs:
    """Gives each side's further runs in turn: on the base the chosen tests, and then whole runs."""

    def __init__(self, **by_tree):
        self.by_tree = by_tree

    async def run(self, spec, again=None):
        return self.by_tree[spec.tree].pop(0)

    async def forget(self, spec):
        pass


@pytest.mark.anyio
@pytest.mark.parametrize(
    ("on_base", "with_patch", "verdict"),
    [
        pytest.param(
            [run("+a -t"), run("-t")], [run("+a +t")], "proven", id="a fix that is confirmed"
        ),
        pytest.param(
            [run("+a -t"), cut("")], [run("+a +t")], "no-regression", id="a fix that is not run"
        ),
        pytest.param(
            [run("+a -t"), run("+t"), cut("+a"), cut("+a")],
            [run("+a +t")] * 3,
            "no-regression",
            id="a fix whose test passes alone, and is in no whole run",
        ),
        pytest.param(
            [run("+a +t"), run("-t"), cut("+a"), run("+a +t")],
            [run("+a -t")] * 3,
            "failed",
            id="a broken test that one whole run of the base does not get to",
        ),
        pytest.param(
            [run("+a +t"), run("-t"), cut("+a"), run("+a -t")],
            [run("+a -t")] * 3,
            "no-regression",
            id="one that fails in the other",
        ),
        pytest.param(
            [run("+a +t"), run("~t"), run("+a +t"), run("+a +t")],
            [run("+a -t", inconsistent=T), cut("+a"), cut("+a")],
            "failed",
            id="a broken test that is skipped alone",
        ),
        pytest.param(
            [run("+a +t"), run("+t"), run("+a +t"), run("+a +t")],
            [cut("+a -t", inconsistent=T), cut("+a -t"), cut("+a")],
            "failed",
            id="a broken test that one whole run confirms",
        ),
        pytest.param(
            [run("+a +t"), run("-t"), cut("+a -t"), cut("+a -t")],
            [run("+a -t")],
            "no-regression",
            id="a baseline that is out of date",
        ),
    ],
)
async def test_a_test_without_a_result_neither_proves_nor_excuses(on_base, with_patch, verdict):
    (baseline, *base_runs), (original, *patched_runs) = on_base, with_patch
    runs = Runs(base=base_runs, patched=patched_runs)
    base, patched = RunSpec(None, "base", ()), RunSpec(None, "patched", ())

    seen = await confirm(runs, runs, Side(base, baseline), Side(patched, original), is_stored=False)

    decided = decision(seen.baseline, original, flaky=seen.flaky, newly_flaky=seen.newly_flaky)
    assert decided.verdict == verdict
