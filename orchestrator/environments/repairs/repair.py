"""One thing that is added to an environment because the base's tests failed without it."""

import json
from dataclasses import dataclass, field
from enum import StrEnum

from orchestrator.environments.services.service import Service

BEFORE_A_KEY = "add or extend this key: "
"""In a remedy. The rest of the line can be pasted into the project's file."""
OR_LATER = "or later"
FOR_OWN_CODE = "for its own code"
FOR_TESTS = "for the tests"


class RepairKind(StrEnum):
    """What is added."""

    SYSTEM_PACKAGE = "system package"
    DOCKERFILE_PACKAGES = "system packages of the"
    PYTHON_PACKAGE = "Python package"
    PYTHON_CONSTRAINT = "Python constraint"
    PYTHON_OVERRIDE = "the project's own version of"
    PYTHON_DATE = "Python packages as of"
    PYTHON_VERSION = "Python version"
    IMPORT_PATH = "import path"
    SERVICE = "service"
    FOLDER = "folder"
    WRITABLE = "writable folder"
    LINKS = "links to the project in"
    FILE = "empty file"
    VARIABLE = "variable"
    VARIABLES_FILE = "variables from"
    COMPOSE_VARIABLES = "variables of the"
    NO_ADDRESS = "no variable that points to"
    NO_DOTENV = "no example in place of"
    STEP = "step"


@dataclass(frozen=True, slots=True)
class Repair:
    """What to add."""

    kind: RepairKind
    name: str
    value: str = ""
    """A variable's value. For a Python package, the module that it is added for.

    For a Python version, `OR_LATER` if it is the earliest that will do, and not the latest. For a
    Dockerfile's packages, their names with spaces between them. For a day or a constraint,
    `FOR_OWN_CODE` if the project's own code may be what fails on later releases. For a system
    package, `FOR_TESTS` if no install has missed it.
    """
    root: str = ""
    """The project that gets a Python package or an import path, or that links lead to."""
    service: Service | None = None
    is_guess: bool = field(default=False, compare=False)
    """Whether it may well not help, so that it is kept only if most tests then pass."""

    @property
    def may_be_the_task(self) -> bool:
        """Whether a patch could supply it, so that a caller's check may be red for its lack."""
        if self.service:
            return self.service.needs_no_password or self.service.needs_password
        return self.kind is not RepairKind.SYSTEM_PACKAGE

    @property
    def hides_a_fault(self) -> bool:
        """Whether it works around a fault of the project's code, which a patch may put right."""
        is_older = self.kind in (RepairKind.PYTHON_DATE, RepairKind.PYTHON_CONSTRAINT)
        return is_older and self.value == FOR_OWN_CODE

    @property
    def is_only_for_tests(self) -> bool:
        return self.kind is RepairKind.SYSTEM_PACKAGE and self.value == FOR_TESTS

    def __str__(self) -> str:
        return f"{self.kind} {self.name}"


@dataclass(frozen=True, slots=True)
class Cause:
    """Why tests or an install fail, and what to do about it."""

    text: str
    remedy: str
    repair: Repair | None = None
    is_environment: bool = True
    """False where the project's own code or tests may be at fault."""
    is_out_of_reach: bool = False
    """Whether they need what no sandbox has, so that leaving them out is a remedy."""


def in_project_file(key: str, value: object) -> str:
    """A remedy that can be pasted."""
    return f"In .expert-council.yaml, {BEFORE_A_KEY}{key}: {json.dumps(value)}"
