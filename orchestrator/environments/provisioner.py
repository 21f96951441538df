"""From a snapshot to an environment: the image is built, and the dependencies are installed."""

import time
from collections.abc import Sequence
from dataclasses import dataclass, replace

import anyio

from orchestrator.config.paths import Paths
from orchestrator.config.settings import Settings
from orchestrator.domain.events import Notify
from orchestrator.domain.results import Provisioning
from orchestrator.domain.trees import Snapshot, TreeId
from orchestrator.environments.environment import Environment, container_env, with_install
from orchestrator.environments.image_choice import BuiltImage, build_image
from orchestrator.environments.install_access import MaskedTree
from orchestrator.environments.install_cache import InstallCache, Installed
from orchestrator.environments.installation import Installation, InstallRequest, missing_in
from orchestrator.environments.project_plan import ProjectPlan, plan_project, project_file
from orchestrator.sandbox.docker.engine import Engine
from orchestrator.sandbox.images.catalogue import with_packages
from orchestrator.sandbox.spec import ContainerSpec, Volume
from orchestrator.support.files import digest
from orchestrator.support.text import clamp, clamp_tail, one_line
from orchestrator.support.threads import off_loop
from orchestrator.toolchains.base import RISK
from orchestrator.toolchains.folders import matcher
from orchestrator.workspace.trees import TreeStore

_PLANS_KEPT = 8
_PARTIAL_S = 3600
_REMEMBER_S = 120
"""How long a failure is not tried again: the expert, the baseline and the gate each ask."""


class _InstallFailed(Exception):
    pass


class Provisioner:
    """Builds images and installs dependencies, each once."""

    def __init__(self, settings: Settings, paths: Paths) -> None:
        self._settings = settings.security.workspace_provisioning
        self._downloads = settings.sandbox
        self._folder = paths.data / "installs"
        self._slots = anyio.Semaphore(self._settings.max_concurrent)
        self._project_plans: dict[object, ProjectPlan] = {}
        self._failures: dict[str, tuple[float, str]] = {}
        self._fallbacks: dict[str, tuple[float, BuiltImage]] = {}

    async def provision(
        self,
        engine: Engine,
        store: TreeStore,
        snapshot: Snapshot,
        patched: TreeId | None = None,
        *,
        subfolder: str = "",
        touched: Sequence[str] = (),
        approved: bool = False,
        notify: Notify,
    ) -> Environment:
        """`touched` names the changed paths, whose projects are then included.

        `approved` says that the user allows this patch's dependencies, now and in later calls.
        """
        started = time.monotonic()
        scope = (subfolder, *touched)
        ignored = await off_loop(_ignored, store, snapshot)
        project_plan = await self._project_plan(store, snapshot, patched, scope, ignored)
        built, trusted = await self._image(engine, project_plan, notify)
        image = built.name

        def requests_of(drawn: ProjectPlan) -> list[InstallRequest]:
            return [
                InstallRequest(
                    store=store,
                    base=snapshot.tree,
                    ignored=ignored,
                    settings=self._downloads,
                    image=image,
                    image_is_trusted=trusted,
                    part=part,
                    setup=None if at else drawn.setup,
                    env=drawn.file.env,
                )
                for at, part in enumerate(drawn.parts if drawn.installs else ())
            ]

        requests, refused = requests_of(project_plan), list[str]()
        if patched and self._settings.install_dependencies != "allow":
            before = requests_of(await self._project_plan(store, snapshot, None, scope, ignored))
            requests, refused = self._allowed(engine, before, requests, approved)
        requests = [request for request in requests if request.kinds]
        failed_installs: list[str] = []
        missing: dict[str, str] = {}
        spec = ContainerSpec(image, env=container_env(project_plan.parts, project_plan.file.env))
        stale: list[str] = []
        risks, failures = [*project_plan.risks, *built.risks], []
        for request in requests:
            try:
                installed = await self._installed(engine, request, notify)
                if patched and installed.missing:
                    plain = await self._project_plan(store, snapshot, None, scope, ignored)
                    (old,) = (r for r in requests_of(plain) if r.part.deps == request.part.deps)
                    await self._require_no_more_missing(engine, old, installed, notify)
            except _InstallFailed as failure:
                failures.append(str(failure))
                failed_installs.append(request.part.deps)
                risks.append(f"The {request.part.name} dependencies could not be installed.")
            else:
                volume = Volume(name=installed.volume, target=request.part.deps)
                spec = with_install(spec, volume, request.install.also_at)
                stale += request.read_by_hooks(installed.reads, touched) if patched else []
                risks += installed.risks
                missing |= installed.missing
        report = Provisioning(
            status="failed" if failures else "ready" if requests else "skipped",
            package_manager=", ".join(dict.fromkeys(o.part.plan.manager for o in requests)) or None,
            command=clamp("; ".join(request.install.label for request in requests), 500) or None,
            duration_ms=round((time.monotonic() - started) * 1000),
            detail="\n".join(failures) or (None if requests else _why_skipped(project_plan)),
        )
        timeout_s = self._settings.timeout_ms / 1000
        return Environment(
            engine=engine,
            spec=spec,
            project_plan=project_plan,
            report=report,
            risks=tuple(dict.fromkeys(risks)),
            timeout_s=timeout_s,
            failed_installs=tuple(failed_installs),
            version_gaps=built.version_gaps,
            not_installed=tuple(refused),
            missing_packages=missing,
            stale_inputs=tuple(stale),
        )

    async def evict(self, engine: Engine) -> None:
        settings = self._settings
        with anyio.move_on_after(settings.removal_timeout_ms / 1000):
            cache = InstallCache(self._folder, engine)
            await cache.evict(settings.cache_days * 86_400, settings.cache_mb * 2**20)

    def _allowed(
        self,
        engine: Engine,
        before: Sequence[InstallRequest],
        after: Sequence[InstallRequest],
        approved: bool,
    ) -> tuple[list[InstallRequest], list[str]]:
        """The base's install stands in for one with requirements that nobody allowed."""
        cache, asks = (
            InstallCache(self._folder, engine),
            self._settings.install_dependencies == "ask",
        )
        requests, refused = [], []
        for old, new in zip(before, after, strict=True):
            requirements = sorted(new.install.requirements - old.install.requirements)
            keys = {w: digest(str(new.store.project.root), new.part.name, w) for w in requirements}
            for key in keys.values() if asks and approved else ():
                cache.approve(key)
            missing = [
                requirement
                for requirement, key in keys.items()
                if not (asks and cache.is_approved(key))
            ]
            requests.append(old if missing else new)
            refused += missing
        return requests, refused

    async def _require_no_more_missing(
        self, engine: Engine, base: InstallRequest, patched: Installed, notify: Notify
    ) -> None:
        """Only what the base lacks too may be left out of a patch's install."""
        try:
            known = (await self._installed(engine, base, notify)).missing
        except _InstallFailed:
            return
        if errors := [error for line, error in patched.missing.items() if line not in known]:
            raise _InstallFailed(errors[0])

    async def _project_plan(
        self,
        store: TreeStore,
        snapshot: Snapshot,
        patched: TreeId | None,
        scope: tuple[str, ...],
        ignored: frozenset[str],
    ) -> ProjectPlan:
        """One delegation asks for the same one several times."""
        trees = (snapshot.tree, patched or snapshot.tree)
        key = (trees, snapshot.version, scope, ignored)

        def draw() -> ProjectPlan:
            base, changed = (MaskedTree(store.view(tree), ignored) for tree in trees)
            return plan_project(
                base, changed, self._settings, version=snapshot.version, scope=scope
            )

        project_plan = self._project_plans.pop(key, None) or await off_loop(draw)
        self._project_plans = dict(
            [*self._project_plans.items(), (key, project_plan)][-_PLANS_KEPT:]
        )
        return project_plan

    async def _image(
        self, engine: Engine, project_plan: ProjectPlan, notify: Notify
    ) -> tuple[BuiltImage, bool]:
        """The image, and whether the repository had no say in it."""
        recipes = [part.plan.recipe for part in project_plan.parts]
        custom = project_plan.image and (project_plan.image.name, project_plan.image.dockerfile)
        key = digest(engine.name, custom, repr(recipes))
        until, built = self._fallbacks.get(key, (0, BuiltImage("")))
        if until < time.monotonic():
            built = await build_image(engine, project_plan.image, recipes, notify)
            if built.risks:  # one run must not be judged in two images
                self._fallbacks[key] = (time.monotonic() + 3600, built)
        # A repository's own image has no risks: with any, ours has taken its place.
        trusted = not project_plan.image or project_plan.image.required or bool(built.risks)
        packages = project_plan.file.packages
        name = await with_packages(engine, built.name, packages, notify, trusted=trusted)
        return replace(built, name=name), trusted

    async def _installed(
        self, engine: Engine, request: InstallRequest, notify: Notify
    ) -> Installed:
        key = await off_loop(lambda: request.key)
        attempt = digest(key, request.base) if request.is_watched else key

        async def fill(volume: str) -> Installed:
            until, failure = self._failures.get(attempt, (0, ""))
            if until > time.monotonic():
                raise _InstallFailed(failure)
            installation = Installation(engine, request, volume, self._settings.timeout_ms / 1000)
            async with self._slots:
                notify(f"Installing the {request.part.name} dependencies")
                result = await installation.run()
            if result.exit_code or result.timed_out:
                late = "\nIt ran out of time; raise workspaceProvisioning.timeoutMs."
                failure = clamp_tail(result.output.strip(), 1_500) or f"exit {result.exit_code}"
                failure += late if result.timed_out else ""
                self._failures[attempt] = (time.monotonic() + _REMEMBER_S, failure)
                raise _InstallFailed(failure)
            notes = (line for line in result.output.splitlines() if line.startswith(RISK))
            risks = [clamp(one_line(line.removeprefix(RISK)), 300) for line in notes][:10]
            state = await off_loop(request.state, installation.reads)
            missing = missing_in(result.output)
            risks += [f"The install had to leave out {clamp(line, 200)}." for line in missing]
            expires = time.time() + _PARTIAL_S if missing else None
            return Installed(
                volume, tuple(risks), installation.reads, state, installation.size, missing, expires
            )

        cache = InstallCache(self._folder, engine)
        return await cache.get(key, fill, lambda made: request.state(made.reads) == made.state)


@dataclass(frozen=True, slots=True, kw_only=True)
class ProjectEnvironments:
    """The environments of one snapshot and its patches, on one engine."""

    provisioner: Provisioner
    engine: Engine
    store: TreeStore
    snapshot: Snapshot
    subfolder: str = ""

    async def provision(
        self, tree: TreeId, *, touched: Sequence[str] = (), approved: bool = False, notify: Notify
    ) -> Environment:
        return await self.provisioner.provision(
            self.engine,
            self.store,
            self.snapshot,
            None if tree == self.snapshot.tree else tree,
            subfolder=self.subfolder,
            touched=touched,
            approved=approved,
            notify=notify,
        )


def _ignored(store: TreeStore, snapshot: Snapshot) -> frozenset[str]:
    if snapshot.ignored is not None:
        return frozenset(snapshot.ignored)
    tree = store.view(snapshot.tree)
    patterns = (pattern.removeprefix("./") for pattern in project_file(tree).carry)
    return frozenset(filter(matcher(*patterns), tree.paths))


def _why_skipped(project_plan: ProjectPlan) -> str:
    if not project_plan.installs:
        return "Installs are turned off in security.workspaceProvisioning."
    return "There is nothing to install." if project_plan.parts else "No known toolchain was found."
