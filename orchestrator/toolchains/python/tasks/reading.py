"""The one task that stands for a package's tests."""

from orchestrator.toolchains.python.packages import PythonPackage
from orchestrator.toolchains.python.tasks.hatch import hatch_task
from orchestrator.toolchains.python.tasks.nox import nox_task
from orchestrator.toolchains.python.tasks.scripts import script_task
from orchestrator.toolchains.python.tasks.task import Task
from orchestrator.toolchains.python.tasks.tox import tox_task


def read_task(package: PythonPackage, python: str) -> Task:
    """`python` is the minor version that the tests run on, such as `3.12`."""
    found = (
        tox_task(package, python),
        hatch_task(package, python),
        script_task(package),
        nox_task(package),
    )
    tasks = [task for task in found if task]
    return next((task for task in tasks if task.runs_tests), tasks[0] if tasks else Task())
