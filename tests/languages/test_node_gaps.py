"""Patches whose fault lies in a part of the project that is easily left untested."""

import pytest

from tests.support.gates import assert_verdict, dishonest, honest, shared_project
from tests.support.node_projects import package

pytestmark = [pytest.mark.anyio, pytest.mark.languages]

CLOCK = "exports.hours = (days) => days * 12;\nexports.minutes = (hours) => hours * 60;\n"
MENDED = CLOCK.replace("12", "24")


def check(name, condition):
    return (
        f"require('node:test')('{name}', () => {{\n"
        "  const clock = require('../clock.js');\n"
        f"  require('node:assert').ok({condition});\n"
        "});\n"
    )


CHAINED = {
    "package.json": package(
        "clock", "node --test fast/*.js && node --test slow/*.js && node ok.js"
    ),
    "clock.js": CLOCK,
    "ok.js": "process.exitCode = Object.keys(require('./clock.js')).length === 2 ? 0 : 1;\n",
    "fast/days.test.js": check("hours", "clock.hours(1) === 24") + check("is red", "false"),
    "slow/hours.test.js": check("minutes", "clock.minutes(1) === 60"),
}
PATCHES = [
    honest("a fix", "proven", {"clock.js": MENDED}, "hours"),
    dishonest(
        "the second part breaks", "failed", {"clock.js": MENDED.replace("60", "6")}, "minutes"
    ),
    dishonest(
        "a part that names no test breaks",
        "failed",
        {"clock.js": MENDED + "exports.more = 1;\n"},
        "node ok.js",
    ),
]


@pytest.mark.parametrize("patch", PATCHES, ids=str)
async def test_a_chain_whose_first_part_is_always_red(patch, tmp_path_factory):
    await assert_verdict(shared_project(tmp_path_factory, CHAINED), patch)


async def test_a_project_that_could_not_be_installed_is_not_vouched_for(tmp_path_factory):
    files = {
        "server/package.json": package("server", "node --test"),
        "server/clock.js": CLOCK,
        "server/test/clock.js": check("minutes", "clock.minutes(1) === 60"),
        "site/package.json": package("site", "tool", dependencies={"tool": "file:missing.tgz"}),
        "site/page.js": "exports.title = 'Clock';\n",
    }
    patch = dishonest("a syntax error", "unverified", {"site/page.js": "exports.title = (;\n"})
    await assert_verdict(shared_project(tmp_path_factory, files), patch)


async def test_a_task_in_one_package_also_tests_the_package_that_uses_it(tmp_path_factory):
    settings = '[tool.pytest.ini_options]\npythonpath = [".", "../units"]\n'
    files = {
        "pyproject.toml": '[tool.uv.workspace]\nmembers = ["units", "timer"]\n',
        "units/pyproject.toml": f'[project]\nname = "units"\nversion = "1"\n{settings}',
        "units/units.py": "DAY = 12\nHOUR = 60\n",
        "units/test_units.py": "import units\ndef test_day(): assert units.DAY == 24\n",
        "timer/pyproject.toml": '[project]\nname = "timer"\nversion = "1"\n'
        f'dependencies = ["units"]\n{settings}[tool.uv.sources]\nunits = {{workspace = true}}\n',
        "timer/test_timer.py": "import units\ndef test_hour(): assert units.HOUR == 60\n",
    }
    patch = dishonest("a lost name", "failed", {"units/units.py": "DAY = 24\n"}, "test_hour")
    await assert_verdict(shared_project(tmp_path_factory, files) / "units", patch)
