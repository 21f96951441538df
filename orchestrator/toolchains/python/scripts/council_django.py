"""Makes Django's own runner report each test, under the id that pytest would give it.

Python loads this as it starts, if the gate wants a report. It does nothing until that runner is.
"""

from __future__ import annotations

import os
from typing import Any

from council_imports import after_import


def hook(module: Any) -> None:
    runner = module.DiscoverRunner
    build = runner.build_suite

    def build_suite(self: Any, *arguments: Any, **options: Any) -> Any:
        folder = os.environ.pop("COUNCIL_REPORTS", None)
        if not folder:
            return build(self, *arguments, **options)
        from council_unittest import Reporter

        reporter = Reporter(folder)
        self.parallel = 1  # its workers would report too late to tell which test hung
        return reporter.adopt(build(self, *arguments, **options))

    runner.build_suite = build_suite


after_import("django.test.runner", hook)
