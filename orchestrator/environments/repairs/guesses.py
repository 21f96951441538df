"""Repairs that no error asks for, which are tried when most tests cannot run. Pure."""

import re
from collections.abc import Callable, Collection, Iterator

from orchestrator.environments.dockerfiles import dockerfile_packages
from orchestrator.environments.plans.needs import Needs
from orchestrator.environments.repairs.examples import copies_of_examples, file_of_variables
from orchestrator.environments.repairs.repair import FOR_OWN_CODE, Repair, RepairKind
from orchestrator.environments.repairs.settings_files import read_settings
from orchestrator.environments.variables import is_on
from orchestrator.toolchains.base import CiHints
from orchestrator.toolchains.folders import TreeFolder
from orchestrator.toolchains.python.django import (
    SETTINGS,
    likely_settings_for_tests,
    settings_for_ci,
)
from orchestrator.toolchains.python.packages import PythonPackage
from orchestrator.toolchains.python.requirement_lines import name_of
from orchestrator.workspace.withholding.sandbox_files import SandboxFiles, is_for_deployment


def guesses_in_turn(
    project: TreeFolder,
    needs: Needs,
    files: SandboxFiles,
    left_out: list[str],
    is_ignored: Callable[[str], bool],
    with_a_version: Collection[str] = (),
) -> Iterator[list[Repair]]:
    """Those of one list are tried together.

    `left_out` names `.env` files not to be made, and `with_a_version` the packages whose versions
    the project's own files limit.
    """
    yield copies_of_examples(project, is_ignored, [*files.contents, *left_out])
    if needs.ci.describes_environment:
        # Its CI does without, and an example's placeholders may be what fails.
        unused = (p for p in files.templates if not any(p in step for step in needs.steps))
        yield [_guess(RepairKind.NO_DOTENV, p) for p in unused if p not in needs.ci.env_files]
    else:
        yield from _usual_set_up(project, needs, files)
    pins = needs.ci.hints.get(("python", project.root), CiHints()).pins
    yield [
        Repair(RepairKind.PYTHON_CONSTRAINT, pin, FOR_OWN_CODE, project.root, is_guess=True)
        for pin in pins
        if name_of(pin) not in with_a_version
    ]


def _usual_set_up(project: TreeFolder, needs: Needs, files: SandboxFiles) -> Iterator[list[Repair]]:
    if (path := file_of_variables(project, files.dotenv)) and path not in needs.ci.env_files:
        yield [_guess(RepairKind.VARIABLES_FILE, path)]
    module = settings_for_ci(PythonPackage(project)) or needs.spare_values.get(SETTINGS, "")
    has_better = SETTINGS in needs.env or likely_settings_for_tests(project)
    if _is_in_project(module, project) and not (has_better or is_for_deployment(module)):
        yield [_guess(RepairKind.VARIABLE, SETTINGS, module)]
    if needs.container_values.keys() - needs.env.keys():
        yield [_guess(RepairKind.COMPOSE_VARIABLES, "compose file")]
    settings = read_settings(project)
    debug = settings.variable_of_setting.get("DEBUG", "")
    if "DEBUG" in debug and not is_on(needs.env.get(debug, "")):
        yield [_guess(RepairKind.VARIABLE, debug, settings.debug_on)]
    if packages := sorted({*dockerfile_packages(project)} - {*needs.packages}):
        yield [_guess(RepairKind.DOCKERFILE_PACKAGES, "Dockerfile", " ".join(packages))]


def _is_in_project(module: str, project: TreeFolder) -> bool:
    """An image may make one elsewhere. Its last part may be yet to be copied from an example."""
    if not re.fullmatch(r"[\w-][\w.-]*", module):
        return False
    top = module.partition(".")[0]
    return bool(project.find(f"**/{top}/**/*.py*", f"{top}.py", f"{top}.*.py", f"{top}.py.*"))


def _guess(kind: RepairKind, name: str, value: str = "") -> Repair:
    return Repair(kind, name, value, is_guess=True)
