"""What a comparison relies on when time cuts off the runs that are to confirm it."""

import pytest

from orchestrator.domain.test_results import End
from orchestrator.gate.runs.confirmation import Side, confirm
from orchestrator.gate.runs.test_runner import RunSpec
from orchestrator.gate.verdict.evidence import Run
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
            [cut("+a +t"), run("+t"), cut("+a +t"), cut("+a +t")],
            [cut("+a -t", inconsistent=T), cut("+a +t")],
            "needs-review",
            id="a test that fails once in a suite that is too long",
        ),
        pytest.param(
            [run("+a +t"), run("-t"), cut("+a -t"), cut("+a -t")],
            [run("+a -t")],
            "needs-review",
            id="a baseline that is out of date, and no whole run to replace it",
        ),
        pytest.param(
            [run("+a !c", End.CRASHED), run("+c +t"), cut("+a"), run("+a +c +t")],
            [run("+a +c +t")] * 3,
            "no-regression",
            id="a test behind a crash that does not come again",
        ),
        pytest.param(
            [run("+a +t"), run("~t"), cut("+a"), run("+a", End.CRASHED)],
            [run("+a -t")] * 3,
            "failed",
            id="a broken test that no whole run of the base gets to",
        ),
        pytest.param(
            [run("+a +t"), run("~t"), run("+a +t"), run("+a +t")],
            [run("+a -t"), run("+a ~t"), run("+a", End.CRASHED)],
            "failed",
            id="a broken test that is then skipped or missing, and never passes",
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


@pytest.mark.anyio
async def test_a_fix_that_is_not_confirmed_excuses_no_test_of_that_id_in_another_suite():
    def both(one, other):
        return Run({"one": one.reports["suite"], "other": other.reports["suite"]})

    baseline, original = both(run("+a -t"), run("+a +t")), both(run("+a +t"), run("+a -t"))
    runs = Runs(base=[both(cut(""), run("+t"))])
    base, patched = RunSpec(None, "base", ()), RunSpec(None, "patched", ())

    seen = await confirm(runs, runs, Side(base, baseline), Side(patched, original), is_stored=False)

    assert decision(seen.baseline, original, flaky=seen.flaky).verdict == "failed"
