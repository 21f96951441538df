"""A sample of many broken tests fails a patch only where repeating them all would."""

from dataclasses import replace

import pytest

from orchestrator.domain.test_results import Case, Outcome, SuiteReport
from orchestrator.gate.runs import many_broken, test_runner
from orchestrator.gate.runs.many_broken import sample_of_broken
from tests.support.gates import open_gate
from tests.support.projects import make_repository

SAMPLING = "Repeating a sample of the broken tests"
TESTS = "import shop\n" + "".join(
    f"\ndef test_{n:02}():\n    assert shop.is_open({n})\n" for n in range(40)
)


def shop(answer):
    return {"shop.py": f"import os\n\nasked = set()\n\ndef is_open(n):\n    return {answer}\n"}


def suite(outcome, count, duration_ms=60_000):
    cases = {f"t{n:03}": Case(f"t{n:03}", outcome, None, "") for n in range(count)}
    return {"pytest": SuiteReport(cases=cases, duration_ms=duration_ms)}


def test_the_sample_is_spread_over_the_suite():
    sample = sample_of_broken(suite(Outcome.PASSED, 100), suite(Outcome.FAILED, 100))
    assert sample == {"pytest": [f"t0{n}0" for n in range(10)]}


@pytest.mark.parametrize(
    ("before", "after"),
    [
        (suite(Outcome.PASSED, 29), suite(Outcome.FAILED, 29)),
        (suite(Outcome.PASSED, 100), suite(Outcome.FAILED, 100, duration_ms=5_000)),
        (suite(Outcome.FAILED, 100), suite(Outcome.FAILED, 100)),
    ],
    ids=["few", "fast", "red before"],
)
def test_no_sample_is_taken(before, after):
    assert sample_of_broken(before, after) == {}


@pytest.mark.anyio
@pytest.mark.docker
class TestThroughTheGate:
    @pytest.fixture(autouse=True)
    def every_suite_is_slow(self, monkeypatch):
        monkeypatch.setattr(many_broken, "_SLOW_SUITE_MS", 0)

    @pytest.mark.parametrize("added", [{}, {"test_new.py": "def test_new():\n    pass\n"}])
    async def test_it_fails_a_patch_and_all_are_named(self, tmp_path, added):
        root = make_repository(tmp_path / "p", shop("True") | {"test_shop.py": TESTS})
        async with open_gate(root) as judge:
            report = await judge.judge(shop("False") | added)
        assert (report.verdict, len(report.broken)) == ("failed", 40)
        assert SAMPLING in judge.notes

    async def test_tests_that_fail_by_chance_do_not_fail_it(self, tmp_path):
        root = make_repository(tmp_path / "p", shop("True") | {"test_shop.py": TESTS})
        async with open_gate(root, {"gate": {"failure_repeats": 6}}) as judge:
            report = await judge.judge(shop("os.environ['PYTHONHASHSEED'] not in '13'"))
        assert SAMPLING in judge.notes
        assert report.verdict == "needs-review" and len(report.flaky) == 40

    async def test_a_run_in_which_they_failed_is_not_forgotten(self, tmp_path, monkeypatch):
        goal = {"test_goal.py": "import shop\n\ndef test_goal():\n    assert shop.DONE\n"}
        root = make_repository(tmp_path / "p", shop("True") | goal | {"test_shop.py": TESTS})
        read, seen = test_runner.read_report, []

        def with_a_race(job, output, **options):
            """The tests of the shop fail in the first run of the patch, and never again."""
            report = read(job, output, **options)
            fixed = report.find("test_goal.py::test_goal")
            if seen or not fixed or fixed.outcome is not Outcome.PASSED:
                return report
            seen.append(report)
            shops = (case for case in report.cases.values() if case is not fixed)
            red = {case.id: replace(case, outcome=Outcome.FAILED) for case in shops}
            return replace(report, cases={**report.cases, **red}, exit_code=1)

        monkeypatch.setattr(test_runner, "read_report", with_a_race)
        async with open_gate(root) as judge:
            patch = {"shop.py": shop("True")["shop.py"] + "\nDONE = True\n"}
            report = await judge.judge(patch, must_pass=["test_goal"])
        assert SAMPLING in judge.notes
        assert (report.verdict, len(report.flaky)) == ("needs-review", 40)

    async def test_tests_that_fail_today_without_the_patch_do_not_fail_it(self, tmp_path):
        root = make_repository(tmp_path / "p", shop("n == 0") | {"test_shop.py": TESTS})
        async with open_gate(root) as judge:
            await judge.judge({"README": "Open.\n"})
        (stored,) = (judge.paths.data / "baselines").glob("*.json")
        stored.write_text(stored.read_text().replace('"outcome":"failed"', '"outcome":"passed"'))
        async with open_gate(root) as judge:
            report = await judge.judge(shop("n < 1"))
        assert SAMPLING in judge.notes and report.verdict == "no-regression"

    async def test_tests_that_fail_in_each_new_container_fail_it(self, tmp_path):
        """They need what an earlier test makes, or else what their own first run does."""
        needs = "os.path.exists('/tmp/made') or n == 39 and open('/tmp/made', 'w') is None"
        first = "import shop\n\ndef test_first():\n    shop.make()\n"
        makes = shop(needs)["shop.py"] + "\ndef make():\n    open('/tmp/made', 'w')\n"
        files = {
            "shop.py": makes,
            "test_a.py": first,
            "test_shop.py": TESTS,
            ".expert-council.yaml": "test: [python -m pytest, python -m pytest test_a.py -x]",
        }
        async with open_gate(make_repository(tmp_path / "p", files)) as judge:
            report = await judge.judge({"shop.py": makes.rpartition("open(")[0] + "pass\n"})
        assert SAMPLING in judge.notes and report.verdict == "failed"

    async def test_tests_that_pass_only_after_others_are_decided_by_whole_runs(self, tmp_path):
        in_order = shop("asked.add(n) or len(asked) == n + 1")
        root = make_repository(tmp_path / "p", in_order | {"test_shop.py": TESTS})
        async with open_gate(root) as judge:
            report = await judge.judge(shop("False"))
        assert SAMPLING in judge.notes and report.verdict == "failed"
