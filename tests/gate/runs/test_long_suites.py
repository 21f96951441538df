"""Suites that do not fit `gate.timeout_ms`."""

import os

import pytest

from orchestrator.gate.runs import many_broken
from tests.support.gates import open_gate
from tests.support.projects import make_repository

pytestmark = [pytest.mark.anyio, pytest.mark.docker]

SETTINGS = {"gate": {"timeout_ms": 10_000, "overlap": True}}
ENDLESS = "import time\n\ndef test_slow():\n    time.sleep(600)\n"
OFTEN = "int(os.environ['PYTHONHASHSEED']) % 2 == 0"
ONCE = "os.environ['PYTHONHASHSEED'] != '1'"


@pytest.fixture(autouse=True)
def runs_overlap_and_every_suite_is_slow(monkeypatch):
    monkeypatch.setattr(os, "cpu_count", lambda: 2)
    monkeypatch.setattr(many_broken, "_SLOW_SUITE_MS", 0)


def shop(answer, pause_s=0):
    return {"shop.py": f"import os\n\nPAUSE_S = {pause_s}\n\ndef is_open():\n    return {answer}\n"}


def asking(count):
    return "import shop\n" + "".join(
        f"\ndef test_{n}():\n    assert shop.is_open()\n" for n in range(count)
    )


async def test_many_broken_tests_at_the_start_fail_a_patch_after_one_run(tmp_path):
    files = shop("True") | {"test_a.py": asking(40), "test_z.py": ENDLESS}
    async with open_gate(make_repository(tmp_path / "p", files), SETTINGS) as judge:
        report = await judge.judge(shop("False"))

    assert (report.verdict, len(report.broken)) == ("failed", 40)
    assert "Running the existing tests on the patch" not in judge.notes


@pytest.mark.slow
async def test_tests_that_fail_by_chance_do_not_fail_a_patch(tmp_path):
    files = shop("True") | {"test_a.py": asking(40), "test_z.py": ENDLESS}
    async with open_gate(make_repository(tmp_path / "p", files), SETTINGS) as judge:
        report = await judge.judge(shop(OFTEN))

    assert (report.verdict, len(report.flaky)) == ("needs-review", 40)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("answer", "count"), [(ONCE, 1), (OFTEN, 40)], ids=["one test once", "many tests often"]
)
async def test_nor_do_those_that_the_patch_has_pushed_past_the_limit(tmp_path, answer, count):
    pausing = "import time, shop\n" + "".join(
        f"\ndef test_{n}():\n    time.sleep(shop.PAUSE_S)\n" for n in range(5)
    )
    files = shop("True") | {"test_a.py": pausing, "test_z.py": asking(count)}
    async with open_gate(make_repository(tmp_path / "p", files), SETTINGS) as judge:
        report = await judge.judge(shop(answer, pause_s=2))

    assert "Running the tests that did not fit the time" in judge.notes
    assert (report.verdict, len(report.flaky)) == ("needs-review", count)
