"""Makes Django's runner and `python -m unittest` report each test, with pytest's kind of id.

Python loads this as it starts, if the gate wants a report. It does nothing until such a runner is.
"""

from __future__ import annotations

import os
import sys
from typing import Any

from council_imports import after_import


def take_reporter() -> Any:
    """None in a runner that a test starts."""
    folder = os.environ.pop("COUNCIL_REPORTS", None)
    if not folder:
        return None
    from council_unittest import Reporter

    return Reporter(folder)


def hook_django(module: Any) -> None:
    runner = module.DiscoverRunner
    build = runner.build_suite

    def build_suite(self: Any, *arguments: Any, **options: Any) -> Any:
        reporter = take_reporter()
        if not reporter:
            return build(self, *arguments, **options)
        self.parallel = 1  # its workers would report too late to tell which test hung
        labels = (arguments[0] if arguments else options.get("test_labels")) or ()
        return reporter.adopt(build(self, *arguments, **options), labels)

    runner.build_suite = build_suite


def hook_unittest(module: Any) -> None:
    program = module.TestProgram
    run = program.runTests

    def run_tests(self: Any) -> Any:
        # A script that calls `unittest.main` may do more, which only its exit status tells.
        started = getattr(sys.modules["__main__"], "__spec__", None)
        reporter = started and started.name == "unittest.__main__" and take_reporter()
        if reporter:
            reporter.adopt(self.test, getattr(self, "testNames", None) or ())
        folder = os.environ.pop("COUNCIL_REPORTS", None)  # hidden from a runner that a test starts
        try:
            return run(self)
        finally:
            os.environ.update({"COUNCIL_REPORTS": folder} if folder else {})

    program.runTests = run_tests


after_import("django.test.runner", hook_django)
after_import("unittest.main", hook_unittest)
