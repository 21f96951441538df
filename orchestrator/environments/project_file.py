"""A repository's `.expert-council.yaml`. It sets only what happens inside the sandbox."""

from pathlib import Path
from typing import Annotated, Any

from pydantic import BeforeValidator, Field, StringConstraints

from orchestrator.config.documents import parse_document, read_document, validate
from orchestrator.domain.trees import TreeView
from orchestrator.domain.wire import Section

NAMES = (".expert-council.yaml", ".expert-council.yml")


def _as_text(value: Any) -> Any:
    return str(value).lower() if isinstance(value, bool) else value


def _as_list(value: Any) -> Any:
    return [_as_text(item) for item in (value if isinstance(value, list) else [value])]


def _as_words(value: Any) -> Any:
    return value.replace(",", " ").split() if isinstance(value, str) else value


def _as_commands(value: Any) -> Any:
    is_off = value is not None and str(value).lower() in ("", "false", "off", "no", "none")
    return [] if is_off else _as_list(value)


_Text = Annotated[str, StringConstraints(pattern=r"^[^\x00]*$"), BeforeValidator(_as_text)]
_Words = Annotated[tuple[_Text, ...], BeforeValidator(_as_words)]
_Commands = Annotated[tuple[_Text, ...], BeforeValidator(_as_commands)]
_Variable = Annotated[str, StringConstraints(pattern=r"^[A-Za-z_][A-Za-z0-9_]*$")]


class ProjectFile(Section):
    """Where a key can be None, that means `as detected`, and an empty list means `none`."""

    toolchain: _Words = Field((), description="The toolchains to use, or `none`.")
    packages: _Words = Field((), description="System packages to add to the image.")
    setup: _Commands = Field((), description="Runs once with the network, after the install.")
    prepare: _Commands = Field((), description="Runs offline in each new container.")
    env: dict[_Variable, _Text] = Field(default_factory=dict, description="Variables to set.")
    carry: Annotated[tuple[_Text, ...], BeforeValidator(_as_list)] = Field(
        (), description="Ignored files to bring along. Secret files never are."
    )
    test: _Commands | None = Field(None, description="The test commands.")
    typecheck: _Commands | None = Field(None, description="The type check, or `false`.")
    lint: _Commands | None = Field(None, description="The linter, or `false`.")


def project_file(tree: TreeView) -> ProjectFile:
    for name in NAMES:
        if (content := tree.read(name)) is not None:
            return validate(ProjectFile, parse_document(content, name), name)
    return ProjectFile()


def carry_patterns(root: Path) -> tuple[str, ...]:
    """Read from disk, since the snapshot depends on it."""
    for path in (root / name for name in NAMES):
        if path.is_file() and not path.is_symlink():
            return validate(ProjectFile, read_document(path), str(path)).carry
    return ()
