"""An image with its installs, from which containers for any tree of the project start."""

import base64
import io
import posixpath
import re
import shlex
import tarfile
import time
from collections.abc import AsyncIterator, Awaitable, Callable, Mapping, Sequence
from contextlib import asynccontextmanager
from dataclasses import dataclass, field, replace
from types import MappingProxyType

from orchestrator.domain.errors import SandboxError
from orchestrator.domain.events import Notify
from orchestrator.domain.results import Provisioning
from orchestrator.domain.tools import WORKSPACE, Sandbox
from orchestrator.domain.trees import TreeId
from orchestrator.environments.plans.project_plan import SCRATCH, ProjectPlan, Subproject, all_of
from orchestrator.environments.repairs.repair import Repair
from orchestrator.environments.services.places import REMOVE_DATA
from orchestrator.environments.services.service import KINDS, Service
from orchestrator.environments.services.start_scripts import init_command, start_script
from orchestrator.sandbox.container import Container
from orchestrator.sandbox.engine import Engine
from orchestrator.sandbox.spec import ContainerSpec, Volume
from orchestrator.support.text import clamp_tail, one_line
from orchestrator.support.threads import off_loop
from orchestrator.toolchains.python.requirement_lines import is_other_tool
from orchestrator.workspace.withholding.sandbox_files import SandboxFiles
from orchestrator.workspace.worktrees.worktree import Worktree

_CHUNK = 30_000  # characters: four bytes each must fit in one variable
_START_S = 180
_FOUND_STEP_S = 180
_ARCHIVE = f"{SCRATCH}/files"
_NOTHING: Mapping[str, str] = MappingProxyType({})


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
    tree: TreeId
    """The tree whose manifests were installed."""
    project_plan: ProjectPlan
    report: Provisioning
    risks: tuple[str, ...]
    timeout_s: float
    install_errors: Mapping[str, str] = field(default_factory=dict)
    """By the `deps` of each sub-project whose install failed."""
    install_fallbacks: tuple[str, ...] = ()
    """What an install that went through had to do without, such as the locked versions."""
    version_gaps: tuple[str, ...] = ()
    """A sentence for each language whose wanted version is not in the image."""
    not_installed: tuple[str, ...] = ()
    """What the patch asks for, and `install_dependencies` did not allow."""
    missing_packages: Mapping[str, str] = field(default_factory=dict)
    """The error of each of the base's requirements that the install had to leave out."""
    stale_inputs: tuple[str, ...] = ()
    """Files of the patch from whose old content the project's hooks made part of the install."""
    services: tuple[Service, ...] = ()
    service_errors: tuple[str, ...] = ()
    """Why each other service that the tests need is missing."""
    package_error: str | None = None
    """Why the image lacks the system packages that were inferred."""
    files: SandboxFiles = field(default_factory=SandboxFiles)
    repairs: tuple[Repair, ...] = ()

    @property
    def install_failure(self) -> str | None:
        return self.report.detail if self.report.status == "failed" else None

    @property
    def missing_for_tests(self) -> tuple[str, ...]:
        """The missing packages that limit a verdict. Tools that no test uses do not."""
        return tuple(line for line in self.missing_packages if not is_other_tool(line))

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
        lines += [_describe(service) for service in self.services]
        lines += [f"Run the tests with: {job.name}" for job in self.project_plan.suites]
        lines += [f"Add no new findings to: {job.name}" for job in self.project_plan.linters]
        return "\n".join(lines)

    @asynccontextmanager
    async def open(
        self,
        worktree: Worktree,
        before_preparing: Callable[[Sandbox], Awaitable[None]] | None = None,
        notify: Notify | None = None,
    ) -> AsyncIterator[PreparedSandbox]:
        """The one way to get a container in which the project is ready to run."""
        async with self.engine.open(self.spec, worktree, notify) as sandbox:
            await _put_files(sandbox, self.files)
            for service in self.services:
                await self._start(sandbox, service)
            if before_preparing:
                await before_preparing(sandbox)
            await put_helpers(sandbox, self.project_plan.parts)
            failures = {}
            for name, command in self.steps.items():
                result = await sandbox.run(command, self.timeout_s)
                if result.exit_code or result.timed_out:
                    failures[name] = clamp_tail(result.output, 3_000)
            yield PreparedSandbox(sandbox, failures)

    async def renew(self, sandbox: Container, *, has_changed: bool) -> bool:
        """For another run in a used container: empty services, and builds of the changed source.

        Returns whether every step succeeded.
        """
        parts = self.project_plan.parts
        own = [step for name, step in self.steps.items() if name not in {p.title for p in parts}]
        starts_again = bool(self.services or (own and has_changed))
        if starts_again:
            await sandbox.stop()
            await sandbox.run(REMOVE_DATA, self.timeout_s)
            for service in self.services:
                await self._start(sandbox, service)
        builds = [self.line(p.plan.rebuild, p.root, p.plan.env) for p in parts if p.plan.rebuild]
        commands = (*builds * has_changed, *own * starts_again)
        results = [await sandbox.run(command, self.timeout_s) for command in commands]
        return not any(result.exit_code or result.timed_out for result in results)

    @property
    def builds_source(self) -> bool:
        """Whether tests may run what a step made of the source, and not the source itself."""
        plan = self.project_plan
        return bool(
            plan.file.prepare or plan.needs.steps or any(p.plan.rebuild for p in plan.parts)
        )

    def line(self, command: str, folder: str, env: Mapping[str, str]) -> str:
        """A plan's command. The variables that the user or the CI gave are left as they are."""
        plan = self.project_plan
        given = {*plan.file.env, *_overruled(plan.parts, plan.needs.env)}
        return shell_line(command, folder, {n: v for n, v in env.items() if n not in given})

    def own_line(self, command: str) -> str:
        """A command that a person or an expert wrote, with the variables of its project."""
        return self.line(command, "", self.project_plan.variables_for(command))

    @property
    def steps(self) -> dict[str, str]:
        """What prepares each new container, by name."""
        plan = self.project_plan
        steps = {
            part.title: self.line(prepare, part.root, part.plan.env)
            for part in plan.parts
            if (prepare := part.plan.prepare)
        }
        # A patch may remove a script, and the base's tests lack one that it adds among them.
        steps |= {
            path: f"[ ! -e {shlex.quote(f'./{path}')} ] || {init_command(service, path)}"
            for service in self.services
            for path in service.init_scripts
            if service.protocol in ("postgresql", "mysql")
        }
        # Such a step may be waiting for something that only the CI has.
        limited = ("timeout", str(_FOUND_STEP_S), "bash", "-c")
        steps |= {step: shlex.join([*limited, step]) for step in plan.needs.steps}
        return steps | ({"prepare": all_of(plan.file.prepare)} if plan.file.prepare else {})

    async def _start(self, sandbox: Sandbox, service: Service) -> None:
        """A service that was up in only one of two runs would make tests change their result."""
        result = await sandbox.run(shlex.join(["bash", "-ec", start_script(service)]), _START_S)
        if result.exit_code or result.timed_out:
            said = clamp_tail(one_line(result.output), 400) or "it was not ready in time"
            raise SandboxError(
                f"{KINDS[service.kind].title} did not start ({said}); raise sandbox.memory_mb, or "
                "name other `services` in .expert-council.yaml."
            )


def _describe(service: Service) -> str:
    kind = KINDS[service.kind]
    return f"{kind.title} {service.offered_version} is running at localhost:{kind.port}."


def container_env(
    parts: Sequence[Subproject], own: Mapping[str, str], found: Mapping[str, str] = _NOTHING
) -> dict[str, str]:
    """Where two disagree the user wins, then the first part. PATH gets the entries of all.

    `found` holds what was inferred, which overrules only what a part has from the project's files.
    """
    env = {"PATH": "$PATH"}
    winning = {name: found[name] for name in _overruled(parts, found)}
    for layer in (found, *(part.plan.env for part in reversed(parts)), winning, own):
        for name, value in layer.items():
            pieces = re.split(rf"\$(?:{name}\b|\{{{name}\}})", value)
            env[name] = env.get(name, "").join(pieces).strip(":") if pieces[1:] else value
    return env


def with_install(spec: ContainerSpec, volume: Volume, also_at: Sequence[str]) -> ContainerSpec:
    places = [volume, *(replace(volume, target=target) for target in also_at)]
    inside = [place for place in places if place.target.startswith(f"{WORKSPACE}/")]
    outside = [place for place in places if place not in inside]
    return replace(spec, volumes=(*spec.volumes, *outside), in_tree=(*spec.in_tree, *inside))


def _overruled(parts: Sequence[Subproject], found: Mapping[str, str]) -> set[str]:
    return {name for part in parts for name in part.plan.chosen_env if name in found} - {"PATH"}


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


async def _put_files(sandbox: Sandbox, files: SandboxFiles) -> None:
    """Into the tree. A file that is there already stays, since a patch may have added it."""
    if not files.contents:
        return
    await put(sandbox, _ARCHIVE, await off_loop(_packed, files.contents))
    links = "".join(
        f"[ ! -L {path} ] || rm {path}; " for path in (shlex.quote(f"./{p}") for p in files.links)
    )
    await sandbox.run(f"{links}base64 -d {_ARCHIVE} | tar -xzkf - 2>/dev/null; rm {_ARCHIVE}", 60)


def _packed(contents: Mapping[str, bytes]) -> str:
    buffer = io.BytesIO()
    with tarfile.open(fileobj=buffer, mode="w:gz") as archive:
        for path, content in contents.items():
            entry = tarfile.TarInfo(path)
            entry.size, entry.mode, entry.mtime = len(content), 0o600, int(time.time())
            archive.addfile(entry, io.BytesIO(content))
    return base64.b64encode(buffer.getvalue()).decode()


async def put_helpers(sandbox: Sandbox, parts: Sequence[Subproject]) -> None:
    for part in parts:
        await sandbox.run(_writing_helpers([part]), 60)


def _writing_helpers(parts: Sequence[Subproject]) -> str:
    files = {f"{p.scratch}/{name}": text for p in parts for name, text in p.plan.helpers.items()}
    folders = {SCRATCH, *(part.scratch for part in parts), *map(posixpath.dirname, files)}
    writes = (f"printf %s {shlex.quote(text)} >{shlex.quote(path)}" for path, text in files.items())
    return "\n".join((shlex.join(["mkdir", "-p", *sorted(folders)]), *writes))
