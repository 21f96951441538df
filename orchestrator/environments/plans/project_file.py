"""A repository's own `.expert-council.yaml`. It decides only what happens inside the sandbox."""

import re
from datetime import date
from pathlib import Path
from typing import Annotated, Any, Self

from pydantic import AfterValidator, BeforeValidator, Field, StringConstraints, model_validator

from orchestrator.config.documents import parse_document, read_document, validate
from orchestrator.domain.trees import Snapshot, TreeView
from orchestrator.domain.wire import Section
from orchestrator.environments.services.containers import service_of_container
from orchestrator.environments.services.service import (
    EXTENSIONS,
    KINDS,
    Account,
    Service,
    kind_named,
    merged,
)
from orchestrator.environments.writable import may_be_writable
from orchestrator.toolchains.folders import decode, join, matcher
from orchestrator.workspace.withholding.exclusions import is_generated

NAMES = (".expert-council.yaml", ".expert-council.yml")
_WORKTREE_INCLUDE = ".worktreeinclude"
_FILES = (".log", ".db", ".sqlite", ".sqlite3", ".txt", ".json")
_LONGEST_INCLUDE = 100_000
_LANGUAGES = ("python", "node", "rust", "go", "jvm", "dotnet", "ruby", "php", "elixir")
_COMMAND = re.compile(r"(pytest|tox|make|python3?|uv|npm|npx|pnpm|yarn|node|cargo|go|sh)( |$)")


def _as_text(value: Any) -> Any:
    return str(value).lower() if isinstance(value, bool | int | float) else value


def _as_list(value: Any) -> Any:
    return [_as_text(item) for item in (value if isinstance(value, list) else [value])]


def _as_words(value: Any) -> Any:
    return value.replace(",", " ").split() if isinstance(value, str) else value


def _as_test_ids(value: Any) -> Any:
    """A comma may also stand among a test's parameters."""
    return _as_list(value.split(",") if isinstance(value, str) and "[" not in value else value)


def _as_commands(value: Any) -> Any:
    is_off = value is not None and str(value).lower() in ("", "false", "off", "no", "none")
    return [] if is_off else _as_list(value)


def _no_commands(globs: tuple[str, ...]) -> tuple[str, ...]:
    if command := next(filter(_COMMAND.match, globs), None):
        raise ValueError(
            f"it takes patterns of files, not {command!r}; a command belongs under `test`"
        )
    return globs


def _inside(path: str) -> str:
    if not (plain := join(path)) or plain.startswith(("/", "../")) or plain == "..":
        raise ValueError("give a file's path from the repository's root, such as build/lcov.info")
    return plain


def _test_id(text: str) -> str:
    path, separator, name = text.strip().partition("::")
    plain = join(path.replace("\\", "/").lstrip("/"))
    if not plain or plain.startswith("..") or "*" in plain:
        raise ValueError(
            "give a folder, a file or a test's id from the repository's root, with no pattern, "
            "such as tests/test_cart.py::test_total"
        )
    return plain + separator + name


def _writable(path: str) -> str:
    if not may_be_writable(folder := path.rstrip("/")) or path.endswith(_FILES):
        raise ValueError(
            f"{path!r} cannot be made writable; give a folder's absolute path, such as /data, that "
            "lies neither in the project nor in a system folder"
        )
    return folder


_Text = Annotated[str, StringConstraints(pattern=r"^[^\x00]*$"), BeforeValidator(_as_text)]
_Words = Annotated[tuple[_Text, ...], BeforeValidator(_as_words)]
_Commands = Annotated[tuple[_Text, ...], BeforeValidator(_as_commands)]
_Globs = Annotated[tuple[_Text, ...], BeforeValidator(_as_list)]
_TestIds = Annotated[
    tuple[Annotated[_Text, AfterValidator(_test_id)], ...], BeforeValidator(_as_test_ids)
]
_Variable = Annotated[str, StringConstraints(pattern=r"^[A-Za-z_][A-Za-z0-9_]*$")]


_Version = Annotated[_Text, StringConstraints(pattern=r"^v?\d{1,4}(\.(\d{1,4}|x)){0,2}$")]
_Port = Annotated[int, Field(ge=1024, le=65535)]


class ServiceEntry(Section):
    """One entry of `services`."""

    name: _Text = Field(description="Which server, such as `postgresql`, or its usual image.")
    version: _Version | None = Field(None, description="The nearest that can be had is used.")
    user: _Text = Field("", description="A user to create.")
    password: _Text = Field("", description="That user's password.")
    database: _Text = Field("", description="A database to create.")
    hosts: _Words = Field((), description="Its names besides `localhost`.")
    ports: Annotated[tuple[_Port, ...], BeforeValidator(_as_list)] = Field(
        (), description="Its ports besides the usual one."
    )
    extensions: _Words = Field((), description="For PostgreSQL: `vector` or `postgis`.")

    @property
    def service(self) -> Service:
        name, tag = re.split(r"[:=@ ]|$", self.name, maxsplit=1)
        of_image = service_of_container(f"{kind_named(name) or name}:{tag}")
        if of_image is None:
            raise ValueError(f"there is no service {name!r}; choose from {', '.join(KINDS)}")
        named = {*of_image.extensions, *(each.removeprefix("pg") for each in self.extensions)}
        account = Account(self.user, self.password, self.database)
        return Service(
            kind=of_image.kind,
            version=self.version or of_image.version,
            hosts=self.hosts,
            ports=self.ports,
            accounts=() if account == Account() else (account,),
            extensions=tuple(sorted(named)),
            sorts_by_bytes=of_image.sorts_by_bytes if "-" in tag or "alpine" in tag else None,
        )

    @model_validator(mode="after")
    def _can_be_had(self) -> Self:
        service = self.service
        if service.extensions and (
            service.kind != "postgresql" or not EXTENSIONS.keys() >= {*service.extensions}
        ):
            raise ValueError(
                f"`extensions` takes {' and '.join(EXTENSIONS)}, for PostgreSQL; the extensions "
                "that come with it need no entry"
            )
        (usable,) = merged([service])
        if usable.accounts != service.accounts or {*service.hosts} - {*usable.hosts, "localhost"}:
            raise ValueError("write a user, a database or a host with letters, digits, _ . or -")
        return self


def _as_services(value: Any) -> Any:
    """A list of names or sections, or a table with a version or a section under each name."""
    if isinstance(value, dict) and "name" not in value:
        return [
            {"name": name, **(given if isinstance(given, dict) else {"version": given})}
            for name, given in value.items()
        ]
    entries = _as_commands(value.split(",") if isinstance(value, str) and "," in value else value)
    return [{"name": each.strip()} if isinstance(each, str) else each for each in entries]


class CoverageEntry(Section):
    """The key `coverage`."""

    report: Annotated[_Text, AfterValidator(_inside)] = Field(
        description="The LCOV or Cobertura file that the command writes."
    )
    command: _Commands = Field((), description="By default, the test commands.")


def _as_coverage(value: Any) -> Any:
    return {"report": value} if isinstance(value, str) else value


class ProjectFile(Section):
    """Where a key can be None, that means `as detected`, and an empty list means `none`."""

    toolchain: _Words = Field((), description="The toolchains to use, or `none`.")
    packages: _Words = Field((), description="System packages to add to the image.")
    python_packages: _Globs = Field((), description="Python packages to add to the install.")
    python_packages_as_of: date | None = Field(
        None, description="A day, such as 2024-03-31. Later releases are not installed."
    )
    python_skip_tests: _TestIds = Field((), description="Tests, files or folders not to run.")
    services: Annotated[tuple[ServiceEntry, ...], BeforeValidator(_as_services)] | None = Field(
        None, description="The databases and caches that the tests need, or `none`."
    )
    exclude: _Globs = Field((), description="Folders that are no project. `!` takes one back.")
    read_ci: bool = Field(True, description="Whether to follow the project's CI workflow.")
    setup: _Commands = Field((), description="Runs once with the network, after the install.")
    prepare: _Commands = Field((), description="Runs offline in each new container.")
    env: dict[_Variable, _Text] = Field(default_factory=dict, description="Variables to set.")
    carry: _Globs = Field((), description="Ignored files to bring along. Secret files never are.")
    writable: Annotated[
        tuple[Annotated[_Text, AfterValidator(_writable)], ...], BeforeValidator(_as_words)
    ] = Field((), max_length=20, description="Folders outside the project that tests write to.")
    test: _Commands | None = Field(None, description="The test commands.")
    tests: Annotated[_Globs, AfterValidator(_no_commands)] = Field(
        (), description="Files that are tests or their data, whatever their names."
    )
    not_tests: _Globs = Field((), description="Files that are source, whatever their names.")
    coverage: Annotated[CoverageEntry | None, BeforeValidator(_as_coverage)] = Field(
        None, description="A coverage `report`, and its `command`, for line evidence."
    )
    typecheck: _Commands | None = Field(None, description="The type check, or `false`.")
    lint: _Commands | None = Field(None, description="The linter, or `false`.")
    python: _Version | None = Field(None, description="The version of Python.")
    node: _Version | None = Field(None, description="The version of Node.")
    rust: _Version | None = Field(None, description="The version of Rust.")
    go: _Version | None = Field(None, description="The version of Go.")
    jvm: _Version | None = Field(None, description="The version of Java.")
    dotnet: _Version | None = Field(None, description="The version of .NET.")
    ruby: _Version | None = Field(None, description="The version of Ruby.")
    php: _Version | None = Field(None, description="The version of PHP.")
    elixir: _Version | None = Field(None, description="The version of Elixir.")

    @property
    def versions(self) -> dict[str, str]:
        """By toolchain."""
        return {name: given for name in _LANGUAGES if (given := getattr(self, name))}


def project_file(tree: TreeView) -> ProjectFile:
    for name in NAMES:
        if (content := tree.read(name)) is not None:
            return validate(ProjectFile, parse_document(content, name), name)
    return ProjectFile()


def carried_files(tree: TreeView, snapshot: Snapshot) -> frozenset[str]:
    """The ignored files in a snapshot's tree. If those are unknown, all that `carry` matches."""
    if snapshot.ignored is not None:
        return frozenset(snapshot.ignored)
    patterns = (pattern.removeprefix("./") for pattern in project_file(tree).carry)
    return frozenset(filter(matcher(*patterns), tree.paths))


def carry_patterns(root: Path, commit: str | None = None) -> tuple[str, ...]:
    """Read from disk, since the snapshot depends on it. `root` may be a copy from `commit`."""
    files = [root / name for name in (*NAMES, _WORKTREE_INCLUDE)]
    files = [path for path in files if path.is_file() and not path.is_symlink()]
    patterns: tuple[str, ...] = ()
    if own := next((path for path in files if path.name in NAMES), None):
        name = f"{own.name} in the base, commit {commit[:7]}" if commit else str(own)
        document = parse_document(own.read_bytes(), name) if commit else read_document(own)
        patterns = validate(ProjectFile, document, name).carry
    if (include := root / _WORKTREE_INCLUDE) in files:
        lines = decode(include.read_bytes()[:_LONGEST_INCLUDE]).splitlines()
        # What the host has installed would not work in a container.
        lines = [line for line in lines if not any(map(is_generated, line.split("/")))]
        patterns = (*(x for x in map(str.strip, lines) if x and not x.startswith("#")), *patterns)
    return patterns
