"""An image with its installs, from which containers for any tree of the project start."""

import posixpath
import re
import shlex
from collections.abc import AsyncIterator, Awaitable, Callable, Mapping, Sequence
from contextlib import asynccontextmanager
from dataclasses import dataclass, field, replace

from orchestrator.domain.results import Provisioning
from orchestrator.domain.tools import WORKSPACE, Sandbox
from orchestrator.environments.project_plan import SCRATCH, ProjectPlan, Subproject, all_of
from orchestrator.sandbox.container import Container
from orchestrator.sandbox.docker.engine import Engine
from orchestrator.sandbox.spec import ContainerSpec, Volume
from orchestrator.support.text import clamp_tail
from orchestrator.workspace.worktree import Worktree

_CHUNK = 30_000  # characters: four bytes each must fit in one variable


@dataclass(frozen=True, slots=True)
class PreparedSandbox:
    """A running container, after the project's steps to prepare it."""

    sandbox: Container
    build_failures: dict[str, str]
    """The output of each step that failed, by the step's name."""


@dataclass(frozen=True, slots=True, kw_only=True)
class Environment:
    """An image and its installed dependencies."""

    engine: Engine
    spec: ContainerSpec
    project_plan: ProjectPlan
    report: Provisioning
    risks: tuple[str, ...]
    timeout_s: float
    failed_installs: tuple[str, ...] = ()
    """The `deps` of each sub-project whose install failed."""
    version_gaps: tuple[str, ...] = ()
    """A sentence for each language whose wanted version is not in the image."""
    not_installed: tuple[str, ...] = ()
    """What the patch asks for, and `install_dependencies` did not allow."""
    missing_packages: Mapping[str, str] = field(default_factory=dict)
    """The error of each of the base's requirements that the install had to leave out."""
    stale_inputs: tuple[str, ...] = ()
    """Files of the patch from whose old content the project's hooks made part of the install."""

    @property
    def install_failure(self) -> str | None:
        return self.report.detail if self.report.status == "failed" else None

    @property
    def advice(self) -> str:
        """For the expert's prompt."""
        lines = ["There is no network."]
        if self.report.status == "ready":
            lines.append(
                "The dependencies are installed and read-only; do not install any by hand."
            )
        elif self.report.status == "failed":
            lines.append("The dependencies could not be installed, so tests may not run.")
        lines += [f"This could not be installed: {line}" for line in self.missing_packages]
        lines += [f"Run the tests with: {job.name}" for job in self.project_plan.suites]
        lines += [f"Add no new findings to: {job.name}" for job in self.project_plan.linters]
        return "\n".join(lines)

    @asynccontextmanager
    async def open(
        self,
        worktree: Worktree,
        before_preparing: Callable[[Sandbox], Awaitable[None]] | None = None,
    ) -> AsyncIterator[PreparedSandbox]:
        """The one way to get a container in which the project is ready to run."""
        async with self.engine.open(self.spec, worktree) as sandbox:
            if before_preparing:
                await before_preparing(sandbox)
            await put_helpers(sandbox, self.project_plan.parts)
            failures = {}
            for name, command in self._steps().items():
                result = await sandbox.run(command, self.timeout_s)
                if result.exit_code or result.timed_out:
                    failures[name] = clamp_tail(result.output, 3_000)
            yield PreparedSandbox(sandbox, failures)

    def line(self, command: str, folder: str, env: Mapping[str, str]) -> str:
        """A plan's command. The variables in `.expert-council.yaml` are left as they are."""
        own = self.project_plan.file.env
        return shell_line(command, folder, {n: v for n, v in env.items() if n not in own})

    def _steps(self) -> dict[str, str]:
        steps = {
            f"{part.name} in {part.root or '.'}": self.line(prepare, part.root, part.plan.env)
            for part in self.project_plan.parts
            if (prepare := part.plan.prepare)
        }
        own = self.project_plan.file.prepare
        return steps | ({"prepare": all_of(own)} if own else {})


def container_env(parts: Sequence[Subproject], own: Mapping[str, str]) -> dict[str, str]:
    """Where two disagree the user wins, then the first part. PATH gets the entries of all."""
    env = {"PATH": "$PATH"}
    for layer in (*(part.plan.env for part in reversed(parts)), own):
        for name, value in layer.items():
            pieces = re.split(rf"\$(?:{name}\b|\{{{name}\}})", value)
            env[name] = env.get(name, "").join(pieces).strip(":") if pieces[1:] else value
    return env


def with_install(spec: ContainerSpec, volume: Volume, also_at: Sequence[str]) -> ContainerSpec:
    places = [volume, *(replace(volume, target=target) for target in also_at)]
    inside = [place for place in places if place.target.startswith(f"{WORKSPACE}/")]
    outside = [place for place in places if place not in inside]
    return replace(spec, volumes=(*spec.volumes, *outside), in_tree=(*spec.in_tree, *inside))


def shell_line(command: str, folder: str, env: Mapping[str, str]) -> str:
    lines = [f"cd {shlex.quote(f'./{folder}')} || exit 126"] if folder else []
    for name, value in env.items():
        own = value.removesuffix(f":${name}")
        rest = f'"${{{name}:+:${name}}}"' if own != value else ""
        lines.append(f"export {name}={shlex.quote(own)}{rest}")
    # On one line, so that the shell's errors count lines as the command's author would.
    return "; ".join((*lines, command))


async def put(sandbox: Sandbox, path: str, text: str) -> None:
    """Writes a file outside the tree."""
    start = 'mkdir -p "${FILE%/*}" && printf %s "$TEXT" >"$FILE"'
    for at in range(0, len(text) or 1, _CHUNK):
        command = 'printf %s "$TEXT" >>"$FILE"' if at else start
        await sandbox.run(command, 60, {"FILE": path, "TEXT": text[at : at + _CHUNK]})


async def put_helpers(sandbox: Sandbox, parts: Sequence[Subproject]) -> None:
    for part in parts:
        await sandbox.run(_writing_helpers([part]), 60)


def _writing_helpers(parts: Sequence[Subproject]) -> str:
    files = {f"{p.scratch}/{name}": text for p in parts for name, text in p.plan.helpers.items()}
    folders = {SCRATCH, *(part.scratch for part in parts), *map(posixpath.dirname, files)}
    writes = (f"printf %s {shlex.quote(text)} >{shlex.quote(path)}" for path, text in files.items())
    return "\n".join((shlex.join(["mkdir", "-p", *sorted(folders)]), *writes))
