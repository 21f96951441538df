"""Makes Django's own runner report each test, under the id that pytest would give it.

Python loads this as it starts, if the gate wants a report. It does nothing until that runner is.
"""

from __future__ import annotations

import importlib.util
import os
import sys
from typing import Any

RUNNER = "django.test.runner"


class RunnerFinder:
    """Changes the runner's module once it has been imported."""

    def find_spec(self, name: str, path: Any = None, target: Any = None) -> Any:
        if name != RUNNER:
            return None
        sys.meta_path.remove(self)
        spec: Any = importlib.util.find_spec(name)
        if spec:
            execute = spec.loader.exec_module

            def execute_and_hook(module: Any) -> None:
                execute(module)
                hook(module.DiscoverRunner)

            spec.loader.exec_module = execute_and_hook
        return spec


def hook(runner: Any) -> None:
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


sys.meta_path.insert(0, RunnerFinder())
