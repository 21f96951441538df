"""The install of an earlier day's releases, where uv cannot use one of them."""

import importlib
from pathlib import Path

from orchestrator.toolchains.python.scripts import council_partial

ERRORS = {
    "--only-binary=channels": "error: Failed to build `channels==0.9`",
    "--exclude-newer-package=twisted=9999-01-01": "Because twisted>=17.1.0 has a non-PEP\n"
    "      625-compliant source distribution filename and daphne depends on twisted>=17.1",
}


def test_only_the_package_whose_archives_uv_refuses_comes_from_a_later_day(monkeypatch):
    monkeypatch.syspath_prepend(Path(council_partial.__file__).parent)
    dated = importlib.import_module("council_dated")

    def attempt(lines, barred, options):
        assert (lines, options[0]) == (["channels"], "--exclude-newer=2020-04-15T23:59:59Z")
        return next((error for option, error in ERRORS.items() if option not in options), None)

    assert dated.install("2020-04-15", ["channels"], attempt) == ["twisted"]
