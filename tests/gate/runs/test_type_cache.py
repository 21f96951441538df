"""mypy's cache of the base, in a patch's container."""

import os

import pytest

from orchestrator.domain.requests import Checks
from tests.support.gates import open_gate
from tests.support.projects import make_repository

pytestmark = [pytest.mark.anyio, pytest.mark.docker]

# It gives every file the second that it had on the base, as two worktrees may have by chance.
SETTINGS = "prepare: touch -d 2020-01-01 *.py\ntest: false\ntypecheck: sh mypy.sh\n"
PROJECT = {
    ".expert-council.yaml": SETTINGS,
    "requirements.txt": "mypy\n",
    "mypy.sh": '[ ! -d "$MYPY_CACHE_DIR" ] || echo From the cache.\nmypy shop.py\n',
    "price.py": "def price() -> int:\n    raise OSError\n",
    "shop.py": "from price import price\n\ntotal: int = price()\n",
}


async def test_a_patch_starts_from_the_bases_cache_and_cannot_hide_behind_it(tmp_path):
    async with open_gate(make_repository(tmp_path / "p", PROJECT)) as judge:
        await judge.gate.baseline(Checks())
        (archive,) = (judge.paths.data / "baselines").glob("*.tgz")
        kept = os.stat(archive)

        harmless = await judge.judge({"price.py": PROJECT["price.py"] + "# Soon.\n"})
        assert harmless.verdict != "failed" and "From the cache." in judge.log.read_text()

        same_size = await judge.judge({"price.py": PROJECT["price.py"].replace("int", "str")})
        assert same_size.verdict == "failed" and "shop.py:3" in same_size.feedback
    assert os.stat(archive).st_mtime_ns == kept.st_mtime_ns
