"""The remedy for a Django project that expects everyone to write some settings by hand. Blocks."""

import posixpath
import re
import shlex
from collections.abc import Iterator, Sequence

from orchestrator.domain.preflight import Problem
from orchestrator.domain.trees import TreeView
from orchestrator.environments.plans.project_plan import ProjectPlan
from orchestrator.environments.repairs.repair import in_project_file
from orchestrator.gate.runs.errors import Error
from orchestrator.toolchains.folders import TreeFolder, join
from orchestrator.toolchains.python.django import SETTINGS
from orchestrator.toolchains.python.packages import PythonPackage

_INCOMPLETE = re.compile(r"SECRET_KEY setting must not be empty|Please supply the ENGINE")
_MODULE = "sandbox_settings"
_ADDED = (
    "SECRET_KEY = globals().get('SECRET_KEY') or 'only for tests'",
    "SQLITE = {'default': {'ENGINE': 'django.db.backends.sqlite3', 'NAME': '/tmp/db.sqlite3'}}",
    "DATABASES = globals().get('DATABASES') or SQLITE",
)


def completing_settings(
    errors: Sequence[Error], plan: ProjectPlan, tree: TreeView
) -> Iterator[Problem]:
    """No repair, since only the user knows whether SQLite can stand in for their database."""
    failing = {error.source for error in errors if _INCOMPLETE.search(error.text)}
    for part in plan.parts:
        if failing.isdisjoint(job.name for job in plan.suites_of(part)):
            continue
        module = {**part.plan.env, **plan.needs.env, **plan.file.env}.get(SETTINGS, "")
        script = PythonPackage(TreeFolder(tree).into(part.root)).manage_script
        if script and module != _MODULE and all(map(str.isidentifier, module.split("."))):
            path = join(part.root, posixpath.dirname(script), f"{_MODULE}.py")
            yield _problem(module, path)
            return  # one variable cannot name the settings of two projects


def _problem(module: str, path: str) -> Problem:
    lines = " ".join(f'"{line}"' for line in (f"from {module} import *", *_ADDED))
    step = f"printf '%s\\n' {lines} >{shlex.quote(f'./{path}')}"
    return Problem(
        cause=f"Django's settings in {module} lack a secret key or a database.",
        remedy=(
            f"If you have settings of your own, name their module in {SETTINGS}, under `env`. "
            "Or add a made-up key and SQLite, in the sandbox only, with the next two keys.\n"
            f"{in_project_file('prepare', [step])}\n{in_project_file('env', {SETTINGS: _MODULE})}"
        ),
    )
