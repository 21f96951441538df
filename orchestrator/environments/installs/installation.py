"""One install: what it depends on, and running its steps with no more than each may have."""

import json
import posixpath
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

from orchestrator.config.sandbox import SandboxSettings
from orchestrator.domain.events import Notify
from orchestrator.domain.tools import WORKSPACE, CommandResult
from orchestrator.domain.trees import TreeId
from orchestrator.environments.environment import (
    container_env,
    put,
    put_helpers,
    shell_line,
    with_install,
)
from orchestrator.environments.installs.access import ACCESS, Visibility, beside_credentials
from orchestrator.environments.installs.cache import (
    Reads,
    joined,
    reads_since,
    size_of,
    start_watching,
    state_of,
)
from orchestrator.environments.plans.project_plan import Setup, Subproject
from orchestrator.sandbox.downloads import download_variables, has_credentials, masked
from orchestrator.sandbox.engine import Engine
from orchestrator.sandbox.spec import ContainerSpec, Volume
from orchestrator.support.files import digest
from orchestrator.support.threads import off_loop
from orchestrator.toolchains.base import (
    ANSWER,
    ANSWERS,
    MISSING,
    UNUSED,
    Install,
    InstallStep,
    StepKind,
)
from orchestrator.toolchains.folders import decode, join, matcher, relative, within
from orchestrator.workspace.storage.entries import SYMLINK
from orchestrator.workspace.storage.folder import Folder
from orchestrator.workspace.storage.objects import EMPTY_TREE
from orchestrator.workspace.trees import TreeStore

_SETTINGS_BYTES = 1 << 20


@dataclass(frozen=True)
class InstallRequest:
    """An install of one project, for one snapshot. Its properties block."""

    store: TreeStore
    base: TreeId
    ignored: frozenset[str]
    settings: SandboxSettings
    image: str
    image_is_trusted: bool
    """False for an image that the repository chose, in which any tool may be its own script."""
    part: Subproject
    setup: Setup | None
    env: Mapping[str, str]

    @property
    def install(self) -> Install:
        return self.part.plan.install or Install(steps=(), label="setup")

    @property
    def kinds(self) -> list[StepKind]:
        return [step.kind for step in self.install.steps] + [StepKind.SCRIPT] * bool(self.setup)

    @property
    def is_watched(self) -> bool:
        return any(ACCESS[kind].watched for kind in self.kinds)

    @cached_property
    def source(self) -> dict[str, str]:
        """An id of the content of each file that is not ignored."""
        files = self.store.objects.files(self.base)
        return {path: entry.key for path, entry in files.items() if path not in self.ignored}

    @cached_property
    def files(self) -> dict[str, bytes]:
        declared = {join(self.part.root, p): content for p, content in self.install.files.items()}
        files = {p: c for p, c in declared.items() if p not in self.ignored}
        return self._excerpts() | files

    @cached_property
    def registries(self) -> dict[str, str]:
        """The files of a package index in the tree, if a variable names its folder."""
        own = (v for n, v in self.env.items() if re.search("INDEX|FIND_LINKS|GOPROXY", n))
        operators = download_variables(self.settings, None).values()
        values = " ".join((*own, *operators))
        folders = [join(each) for each in re.findall(rf"{WORKSPACE}/([^\s,|]+)", values)]
        return {
            p: key for p, key in self.source.items() if any(f and within(p, f) for f in folders)
        }

    @cached_property
    def key(self) -> str:
        """All that it depends on, but for what its watched steps turn out to read."""
        helpers = {n: t for n, t in self.part.plan.helpers.items() if not n.endswith(".json")}
        alone = any(ACCESS[kind].one_project for kind in self.kinds) or not self.image_is_trusted
        return digest(
            self.image,
            self.part.deps,
            repr(self.install.steps),
            self.files,
            self.registries,
            self.setup and self.setup.command,
            helpers,
            dict(self.env),
            {name: self.part.plan.env[name] for name in self.part.plan.chosen_env},
            str(self.store.project.root) if alone else None,
        )

    def state(self, reads: Reads) -> str:
        if not self.is_watched:
            return ""
        files = self.source
        if not self.setup:
            skipped = (*self.install.hidden, *self.install.unwatched)
            files = {path: key for path, key in files.items() if not self._matches(skipped, path)}
        command = self.setup.command if self.setup else ""
        return state_of(reads, files, self.store.view(self.base).read, command)

    def tree(self, visibility: Visibility, hidden: Sequence[str]) -> tuple[TreeId, list[str]]:
        """What a container holds, and which of that is taken from the base as it is."""
        taken, written = [*self.registries], self.files
        if visibility is Visibility.SOURCE:
            taken = [path for path in self.source if not self._matches(hidden, path)]
        elif visibility is Visibility.NAMES:
            entries = self.store.objects.files(self.base)
            taken += [path for path in self.source if entries[path].mode == SYMLINK]
            written = dict.fromkeys(self.source.keys() - set(taken), b"") | written
        modes = self.source.keys() & written.keys()
        tree = self.store.edit(
            EMPTY_TREE, take_from=self.base, take=[*taken, *modes], write=written
        )
        return tree, taken

    def read_by_hooks(self, reads: Reads, paths: Sequence[str]) -> list[str]:
        """Those of a patch's `paths` from whose old content the hooks made part of the install."""
        if StepKind.PROJECT_HOOK not in self.kinds:
            return []
        # A new file counts if they listed its folder, as patch-package does with patches/.
        seen_as = {p: p if p in self.source else f"{posixpath.dirname(p)}/" for p in paths}
        watched = (path for path in paths if not self._matches(self.install.unwatched, path))
        return [path for path in watched if reads is None or seen_as[path] in {*reads} - {"/"}]

    def is_unwatched(self, path: str) -> bool:
        return not self.setup and self._matches(self.install.unwatched, path)

    def _matches(self, patterns: Sequence[str], path: str) -> bool:
        root = self.part.root
        return bool(patterns) and within(path, root) and matcher(*patterns)(relative(path, root))

    def _excerpts(self) -> dict[str, bytes]:
        excerpts = {}
        for name, excerpt in self.install.excerpts.items():
            path = join(self.part.root, name)
            try:
                with Folder(self.store.project.root) as folder:
                    blob = folder.read(path, _SETTINGS_BYTES)
            except OSError:
                continue
            if blob and blob.mode != SYMLINK and (text := excerpt(decode(blob.content))):
                excerpts[path] = text.encode()
        return excerpts


class Installation:
    """One try at a request, into a volume."""

    def __init__(
        self, engine: Engine, request: InstallRequest, volume: str, timeout_s: float, notify: Notify
    ) -> None:
        self._engine, self._request, self._volume = engine, request, volume
        self._timeout_s, self._notify = timeout_s, notify
        self._answers: list[str] = []
        self.reads: Reads = ()
        self.size = 0

    async def run(self) -> CommandResult:
        """The step that failed, or else the output of all."""
        request, outputs = self._request, []
        root, hidden = request.part.root, request.install.hidden
        result = CommandResult(0, "")
        for step in (each for each in request.install.steps if not ACCESS[each.kind].finishing):
            result = await self._step(step, root, hidden)
            if result.exit_code or result.timed_out:
                break
            outputs.append(result.output)
        if request.setup:  # it has the last word, so that it can repair a failed install
            online = request.install.steps[0].env if request.install.steps else {}
            result = await self._step(
                InstallStep(StepKind.SCRIPT, request.setup.command, online), "", ()
            )
            outputs.append(result.output)
        if result.exit_code or result.timed_out:
            return result
        for step in (each for each in request.install.steps if ACCESS[each.kind].finishing):
            outputs.append((await self._step(step, root, ())).output)
        return CommandResult(0, "\n".join(outputs))

    async def _step(self, step: InstallStep, folder: str, hidden: Sequence[str]) -> CommandResult:
        request, access = self._request, ACCESS[step.kind]
        tree, taken = await off_loop(request.tree, access.visibility, hidden)
        async with (
            request.store.leased(tree, "gate") as worktree,
            self._engine.open(self._spec(step), worktree, self._notify) as sandbox,
        ):
            await put_helpers(sandbox, [request.part])
            if self._answers:
                await put(sandbox, f"{request.part.scratch}/{ANSWERS}", "\n".join(self._answers))
            watching = access.watched and await start_watching(sandbox)
            result = await sandbox.run(shell_line(step.command, folder, {}), self._timeout_s)
            is_unused = step.kind is StepKind.PROJECT_HOOK and UNUSED in result.output
            if access.watched and not is_unused:
                reads = (
                    await reads_since(sandbox, taken, request.is_unwatched) if watching else None
                )
                self.reads = joined(self.reads, reads)
            if access.writes and not (result.exit_code or result.timed_out):
                self.size = await size_of(sandbox, request.part.deps) or self.size
        if step.kind is StepKind.QUESTION:
            lines = result.output.splitlines()
            self._answers += [
                each.removeprefix(ANSWER) for each in lines if each.startswith(ANSWER)
            ]
        return replace(result, output=masked(result.output, request.settings))

    def _spec(self, step: InstallStep) -> ContainerSpec:
        request, access = self._request, ACCESS[step.kind]
        part, own = request.part, request.env
        credentials = access.credentials and request.image_is_trusted
        if credentials and has_credentials(request.settings):
            planned = beside_credentials(part.plan.env, part.plan.chosen_env)
            part = replace(part, plan=replace(part.plan, env=planned))
            own = beside_credentials(own, own)
        spec = ContainerSpec(
            image=request.image,
            env={**container_env([part], {**own, **step.env}), "COUNCIL_DEPS": part.deps},
            network=access.network,
            credentials=credentials,
        )
        volume = Volume(name=self._volume, target=part.deps, writable=access.writes)
        return with_install(spec, volume, request.install.also_at if access.finishing else ())


def missing_in(output: str) -> dict[str, str]:
    """The error of each requirement that an install says it left out."""
    missing = {}
    for line in (each for each in output.splitlines() if each.startswith(MISSING)):
        try:
            requirement, error = json.loads(line.removeprefix(MISSING))
        except (ValueError, TypeError):  # masking a secret may have broken it
            requirement = error = line.removeprefix(MISSING)
        missing[str(requirement)] = str(error)
    return missing
