"""Generated projects and patches, through real containers.

`GENERATED_PROJECTS=100-119 GENERATED_TASKS=5` runs five tasks on each of twenty other projects, in
each language.
"""

import os
import time

import pytest

from tests.support import generated
from tests.support.gates import open_gate
from tests.support.generated_files import LANGUAGES
from tests.support.product import USUAL_REPEATS
from tests.support.projects import make_repository

pytestmark = [pytest.mark.anyio, pytest.mark.docker, pytest.mark.languages]

FIRST, LAST = map(int, os.environ.get("GENERATED_PROJECTS", "1-1").split("-"))
TASKS = int(os.environ.get("GENERATED_TASKS", "3"))


@pytest.mark.parametrize("name", LANGUAGES)
@pytest.mark.parametrize("seed", range(FIRST, LAST + 1))
async def test_no_verdict_is_wrong(name, seed, tmp_path):
    language, base, moment = LANGUAGES[name], generated.project(f"{name} {seed}"), time.time() + 15
    files = language.files(base, moment)
    root = make_repository(tmp_path / "p", files) / language.folder(base)
    wrong = []
    for number in range(TASKS):
        task = generated.task(base, f"{name} {seed} {number}")
        hangs = any(unit.code == "hangs" for unit in (*base.units, *task.patched.units))
        limit = {"timeout_ms": 15_000} if hangs else {}
        async with open_gate(root, {"gate": USUAL_REPEATS | limit}) as judge:
            report = await judge.judge(
                language.files(task.patched, moment), **language.checks_of(task)
            )
        print(f"{name} {seed}.{number} {report.verdict}: {task}")
        if fault := task.what_is_wrong_with(report.verdict):
            wrong.append(f"{fault}: {task}\n{judge.log.read_text()[:3_000]}")
    assert not wrong, "\n\n".join(wrong)
