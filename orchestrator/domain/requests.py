"""What a caller asks for."""

from enum import StrEnum
from pathlib import PurePosixPath
from typing import Annotated, Literal, Self

from pydantic import AfterValidator, ConfigDict, Field, model_validator

from orchestrator.domain.roles import Role
from orchestrator.domain.wire import Wire

LONGEST_TASK = 100_000
MOST_TESTS_NAMED = 200
LONGEST_ACCEPTANCE_FILE = 1_000_000
REBASE_DEFAULTS = {
    "role": Role.WORKER,
    "task": "Carry the earlier patch onto the files as they are now.",
}
"""A rebase needs no role and no task of its own."""


def _storable(text: str) -> str:
    if "\0" in text:
        raise ValueError("it holds a NUL character; remove it")
    if text.encode(errors="ignore").decode() != text:
        raise ValueError("it is not valid Unicode; give it as UTF-8")
    return text


def _not_blank(text: str) -> str:
    if not text.strip():
        raise ValueError("it is blank; give some text")
    return text


def _inside_project(path: str) -> str:
    pure = PurePosixPath(path)
    parts = [part.lower() for part in pure.parts]
    if pure.is_absolute() or not parts or ".." in parts or ".git" in parts:
        raise ValueError("give a path relative to the repository root, without .. or .git")
    return str(pure)


Text = Annotated[str, AfterValidator(_storable), AfterValidator(_not_blank)]
TaskText = Annotated[Text, Field(max_length=LONGEST_TASK)]
PathText = Annotated[Text, Field(max_length=32_768)]
Ref = Annotated[Text, Field(max_length=1_000)]
Id = Annotated[str, Field(pattern=r"^[A-Za-z0-9_-]{1,200}$")]
TimeoutMs = Annotated[int, Field(ge=1_000, le=21_600_000)]
Goal = Literal["failing-test"]
"""What a writer is to make, if not the change that its task asks for."""


class CostPolicy(StrEnum):
    """What routing should save: money, time, or failed attempts."""

    ECONOMY = "economy"
    BALANCED = "balanced"
    SPEED = "speed"
    QUALITY = "quality"


class Request(Wire):
    """Input from a caller, where an unknown key is a mistake."""

    model_config = ConfigDict(extra="forbid")


class AcceptanceFile(Request):
    """A file of the caller's check, which the expert never sees."""

    path: Annotated[PathText, AfterValidator(_inside_project)]
    content: str = Field(max_length=LONGEST_ACCEPTANCE_FILE)


class Checks(Request):
    """The caller's definition of done."""

    acceptance_command: Annotated[Text, Field(max_length=10_000)] | None = Field(
        None, description="Fails now; must pass with the patch"
    )
    acceptance_files: tuple[AcceptanceFile, ...] = Field(
        (), max_length=50, description="For that command; hidden from the expert"
    )
    must_pass: tuple[Text, ...] = Field(
        (), max_length=MOST_TESTS_NAMED, description="Ids of existing tests"
    )
    may_change_tests: tuple[Text, ...] = Field(
        (), max_length=200, description="Ids or globs of tests meant to change"
    )
    allowed_paths: tuple[Text, ...] = Field(
        (), max_length=200, description="Globs; any other change fails"
    )

    @property
    def has_check(self) -> bool:
        return bool(self.acceptance_command or self.acceptance_files or self.must_pass)

    @property
    def named_tests(self) -> tuple[str, ...]:
        return (*self.must_pass, *(file.path for file in self.acceptance_files))

    def unstated(self, earlier: "Checks") -> dict[str, object]:
        """Those of `earlier`'s checks that these do not replace. Files go with their command."""
        stated = set(self.model_fields_set)
        if "acceptance_command" in stated:
            stated.add("acceptance_files")
        return {name: getattr(earlier, name) for name in Checks.model_fields if name not in stated}


REPORTS_HEADING = "What other experts have reported:"
"""In a task, it parts the caller's words from those of models."""


class Assignment(Checks):
    """One task for one expert."""

    role: Role = Field(description="The worker and debugger write")
    task: TaskText = Field(description="All that the expert is told")
    task_description: Annotated[Text, Field(max_length=500)] | None = None
    timeout_ms: TimeoutMs | None = Field(None, description="Per attempt; default by role")
    reasoning_level: Annotated[Text, Field(max_length=40)] | None = Field(
        None, description="low, medium or high; default by role"
    )
    council_id: Id | None = None
    workspace: PathText | None = Field(None, description="Default the open project")
    model: Annotated[Text, Field(max_length=200)] | None = Field(
        None, description="Pins a model; default routed"
    )
    base: Literal["working", "head"] = Field("working", description="Default working files")
    based_on: Id | None = Field(None, description="Execution to continue or review")
    against: Ref | None = Field(None, description="Ref: review your change since")
    rebase: bool = Field(False, description="Carry basedOn onto today's files")
    goal: Goal | None = Field(None, description="Write only a red test")
    candidates: int = Field(1, ge=1, le=4, description="1-4 models at once; default 1")
    max_cost_usd: float | None = Field(None, gt=0, allow_inf_nan=False)

    @property
    def callers_words(self) -> str:
        """Only these can name an ignored file for a reader."""
        return self.task.partition(REPORTS_HEADING)[0]

    @model_validator(mode="after")
    def _fits_together(self) -> Self:
        if self.rebase and not self.based_on:
            raise ValueError("`rebase` needs a patch to carry; name its execution in `basedOn`")
        if (self.rebase or self.goal) and not self.role.writes:
            raise ValueError(
                f"A {self.role} writes nothing; leave out `rebase` and `goal`, "
                "or use implementation-worker"
            )
        if self.against and self.role.writes:
            raise ValueError("`against` is for a role that reads; leave it out, or use reviewer")
        if self.against and (self.based_on or self.base == "head"):
            raise ValueError("`against` names the change to read; leave out `basedOn` and `base`")
        if self.goal and self.has_check:
            raise ValueError(
                "A failing test passes no check; keep acceptanceCommand, acceptanceFiles and "
                "mustPass for the task that is to make it pass"
            )
        return self
