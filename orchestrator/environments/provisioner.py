"""From a snapshot to an environment: the image is built, and the dependencies are installed."""

import time
from collections.abc import Sequence
from dataclasses import dataclass, field, replace

import anyio

from orchestrator.config.paths import Paths
from orchestrator.config.settings import Settings
from orchestrator.domain.errors import SandboxError, SandboxLost
from orchestrator.domain.events import Notify
from orchestrator.domain.results import Provisioning
from orchestrator.domain.trees import Snapshot, TreeId
from orchestrator.environments.environment import Environment, container_env, with_install
from orchestrator.environments.image_choice import BuiltImage, build_image
from orchestrator.environments.installs.access import MaskedTree
from orchestrator.environments.installs.cache import InstallCache
from orchestrator.environments.installs.installation import InstallRequest
from orchestrator.environments.installs.installer import REMEMBER_S, Installer, InstallFailed
from orchestrator.environments.plans.planning import plan_project
from orchestrator.environments.plans.project_plan import ProjectPlan
from orchestrator.environments.repairs.repair import Repair, RepairKind
from orchestrator.environments.services.packages import install_service, system_packages_of
from orchestrator.environments.services.places import variables_for
from orchestrator.environments.services.service import Service
from orchestrator.sandbox.engine import Engine
from orchestrator.sandbox.images.catalogue import with_packages
from orchestrator.sandbox.spec import ContainerSpec, Volume
from orchestrator.support.files import digest
from orchestrator.support.text import clamp, one_line
from orchestrator.support.threads import off_loop
from orchestrator.workspace.trees import TreeStore
from orchestrator.workspace.withholding.sandbox_files import SandboxFiles

_PLANS_KEPT = 8
_KEEP_FALLBACK_S = 3600


@dataclass(frozen=True, slots=True, kw_only=True)
class Wanted:
    """The environment that is asked for."""

    store: TreeStore
    snapshot: Snapshot
    files: SandboxFiles
    ignored: frozenset[str]
    """The files of the snapshot that git ignores, which no install may see."""
    scope: tuple[str, ...]
    """The folder that the task is set in, then the changed paths, whose projects are included."""
    named_tests: tuple[str, ...] = ()
    """Those that the caller asks about, which are run even if the project leaves them out."""
    patched: TreeId | None = None
    repairs: tuple[Repair, ...] = ()
    approved: bool = False
    """Whether the user allows this patch's dependencies, now and in later calls."""
    gives_new_set_up: bool = False
    """Whether the services are set up as the patch says."""

    @property
    def given_files(self) -> SandboxFiles:
        left_out = (each.name for each in self.repairs if each.kind is RepairKind.NO_DOTENV)
        return self.files.without(set(left_out))

    @property
    def for_installs(self) -> "Wanted":
        """A system package that only the tests miss is no reason to install everything again."""
        return replace(self, repairs=tuple(r for r in self.repairs if not r.is_only_for_tests))


@dataclass(slots=True)
class _Installs:
    """How the installs of one environment went."""

    requests: list[InstallRequest]
    refused: list[str]
    errors: dict[str, str] = field(default_factory=dict)
    missing: dict[str, str] = field(default_factory=dict)
    volumes: list[tuple[Volume, Sequence[str]]] = field(default_factory=list)
    """Each with the further places at which it is mounted."""
    stale: list[str] = field(default_factory=list)
    risks: list[str] = field(default_factory=list)
    fallbacks: list[str] = field(default_factory=list)


@dataclass(slots=True)
class _Services:
    """Those that can be started, and why the others cannot."""

    ready: list[Service] = field(default_factory=list)
    volumes: list[Volume] = field(default_factory=list)
    errors: list[str] = field(default_factory=list)


class Provisioner:
    """Builds images and installs dependencies and services, each once."""

    def __init__(self, settings: Settings, paths: Paths) -> None:
        self.linked_folders = settings.security.linked_folders
        self.repairs_folder = paths.data / "repairs"
        self._settings = settings.security.workspace_provisioning
        self._downloads = settings.sandbox
        self._folder = paths.data / "installs"
        self._installer = Installer(self._settings, self._folder)
        self._project_plans: dict[object, ProjectPlan] = {}
        self._fallbacks: dict[str, tuple[float, BuiltImage]] = {}
        self._errors: dict[object, tuple[float, str]] = {}

    async def provision(self, engine: Engine, wanted: Wanted, notify: Notify) -> Environment:
        started, plan = time.monotonic(), await self.plan(wanted)
        built, trusted = await self._image(engine, plan, notify)
        image, package_error = await self._with_packages(engine, built.name, plan, trusted, notify)
        for_installs = image
        if wanted.for_installs.repairs != wanted.repairs and not await self._adds_packages(wanted):
            smaller = await self.plan(wanted.for_installs)
            for_installs, _ = await self._with_packages(
                engine, built.name, smaller, trusted, notify
            )
        built = replace(built, name=for_installs)
        installs = await self._install(engine, wanted, built, trusted, notify)
        services = await self._services(engine, plan, package_error, notify)
        found = variables_for(services.ready) | dict(plan.needs.env)
        spec = ContainerSpec(
            image=image,
            env=container_env(plan.parts, plan.file.env, found),
            volumes=tuple(services.volumes),
            writable=plan.needs.writable,
            hosts=tuple(host for service in services.ready for host in service.hosts),
        )
        for volume, also_at in installs.volumes:
            spec = with_install(spec, volume, also_at)
        tree = wanted.patched or wanted.snapshot.tree
        risks = (*plan.risks, *built.risks, *installs.risks, package_error, *services.errors)
        return Environment(
            engine=engine,
            spec=spec,
            tree=tree,
            project_plan=plan,
            report=_report(plan, installs, round((time.monotonic() - started) * 1000)),
            risks=tuple(dict.fromkeys(filter(None, risks))),
            timeout_s=self._settings.timeout_ms / 1000,
            install_errors=installs.errors,
            install_fallbacks=tuple(installs.fallbacks),
            version_gaps=built.version_gaps,
            not_installed=tuple(installs.refused),
            missing_packages=installs.missing,
            stale_inputs=tuple(installs.stale),
            services=tuple(services.ready),
            service_errors=tuple(services.errors),
            package_error=package_error,
            files=await off_loop(wanted.given_files.with_templates_of, wanted.store, tree),
            repairs=wanted.repairs,
        )

    async def plan(self, wanted: Wanted) -> ProjectPlan:
        """One delegation asks for the same one several times."""
        snapshot, dotenv = wanted.snapshot, wanted.given_files.dotenv
        trees = (snapshot.tree, wanted.patched or snapshot.tree)
        is_for_new_set_up = wanted.gives_new_set_up and wanted.patched is not None
        key = (
            trees,
            snapshot.version,
            wanted.scope,
            wanted.named_tests,
            wanted.ignored,
            wanted.repairs,
            is_for_new_set_up,
            *dotenv.items(),
        )

        def draw() -> ProjectPlan:
            base, changed = (MaskedTree(wanted.store.view(tree), wanted.ignored) for tree in trees)
            return plan_project(
                base,
                changed,
                self._settings,
                version=snapshot.version,
                scope=wanted.scope,
                dotenv=dotenv,
                repairs=wanted.repairs,
                named_tests=wanted.named_tests,
                gives_new_set_up=is_for_new_set_up,
            )

        plan = self._project_plans.pop(key, None) or await off_loop(draw)
        self._project_plans = dict([*self._project_plans.items(), (key, plan)][-_PLANS_KEPT:])
        return plan

    async def _adds_packages(self, wanted: Wanted) -> bool:
        """Their builds may need any system package."""
        plans = [await self.plan(replace(wanted, patched=tree)) for tree in (None, wanted.patched)]
        installs = ([part.plan.install for part in plan.parts] for plan in plans)
        before, after = ({r for i in each if i for r in i.requirements} for each in installs)
        return not after <= before

    async def evict(self, engine: Engine) -> None:
        settings = self._settings
        with anyio.move_on_after(settings.removal_timeout_ms / 1000):
            cache = InstallCache(self._folder, engine)
            await cache.evict(settings.cache_days * 86_400, settings.cache_mb * 2**20)

    async def _image(
        self, engine: Engine, plan: ProjectPlan, notify: Notify
    ) -> tuple[BuiltImage, bool]:
        """The image, and whether the repository had no say in it."""
        recipes = [part.plan.recipe for part in plan.parts]
        custom = plan.image and (plan.image.name, plan.image.dockerfile)
        key = digest(engine.name, custom, repr(recipes))
        until, built = self._fallbacks.get(key, (0, BuiltImage("")))
        if until < time.monotonic():
            built = await build_image(engine, plan.image, recipes, notify)
            if built.risks:  # one run must not be judged in two images
                self._fallbacks[key] = (time.monotonic() + _KEEP_FALLBACK_S, built)
        # A repository's own image has no risks: with any, ours has taken its place.
        return built, not plan.image or plan.image.required or bool(built.risks)

    async def _with_packages(
        self, engine: Engine, image: str, plan: ProjectPlan, trusted: bool, notify: Notify
    ) -> tuple[str, str | None]:
        """The user's own packages must build. If those that were inferred do not, it says why."""
        own, services = plan.file.packages, plan.needs.services
        found = [*plan.needs.packages, *(p for each in services for p in system_packages_of(each))]
        key, error = (engine.name, image, *own, *found), None
        if found and not (error := self._recent_error(key)):
            try:
                built = with_packages(engine, image, own, notify, optional=found, trusted=trusted)
                return await built, None
            except SandboxLost:  # it says nothing of what was being built
                raise
            except SandboxError as failure:
                error = self._note_error(key, failure)
        return await with_packages(engine, image, own, notify, trusted=trusted), error

    async def _install(
        self, engine: Engine, wanted: Wanted, image: BuiltImage, trusted: bool, notify: Notify
    ) -> _Installs:
        async def requests_for(patched: TreeId | None) -> list[InstallRequest]:
            plan = await self.plan(replace(wanted, patched=patched))
            return [
                InstallRequest(
                    store=wanted.store,
                    base=wanted.snapshot.tree,
                    ignored=wanted.ignored,
                    settings=self._downloads,
                    image=image.name,
                    image_is_trusted=trusted,
                    part=part,
                    setup=None if at else plan.setup,
                    env=plan.file.env,
                )
                for at, part in enumerate(plan.parts if plan.installs else ())
            ]

        installer, requests = self._installer, await requests_for(wanted.patched)
        on_base, refused = await requests_for(None) if wanted.patched else requests, list[str]()
        if wanted.patched and self._settings.install_dependencies != "allow":
            requests, refused = installer.allowed(engine, on_base, requests, wanted.approved)
        done = _Installs([request for request in requests if request.kinds], refused)
        for part in (await self.plan(wanted)).parts:
            if error := image.failed.get(part.plan.recipe.name):
                done.errors[part.deps] = error
        for request in (each for each in done.requests if each.part.deps not in done.errors):
            part = request.part
            try:
                installed = await installer.installed(engine, request, notify)
                if wanted.patched and installed.missing:
                    (old,) = (each for each in on_base if each.part.deps == part.deps)
                    await installer.require_no_more_missing(engine, old, installed, notify)
            except InstallFailed as failure:
                done.errors[part.deps] = str(failure)
                done.risks.append(f"The {part.name} dependencies could not be installed.")
            else:
                volume = Volume(name=installed.volume, target=part.deps)
                done.volumes.append((volume, request.install.also_at))
                if wanted.patched:
                    done.stale += request.read_by_hooks(installed.reads, wanted.scope[1:])
                done.risks += installed.risks
                done.fallbacks += installed.risks if request.install.may_fall_back else ()
                done.missing |= installed.missing
        return done

    async def _services(
        self, engine: Engine, plan: ProjectPlan, package_error: str | None, notify: Notify
    ) -> _Services:
        done, cache = _Services(), InstallCache(self._folder, engine)
        timeout_s = self._settings.timeout_ms / 1000
        for service in plan.needs.services:
            key = (engine.name, service.kind, service.offered_version, service.extensions)
            error = package_error if system_packages_of(service) else self._recent_error(key)
            try:
                if not error:
                    volume = await install_service(engine, cache, service, timeout_s, notify)
                    done.volumes += [volume] if volume else []
                    done.ready.append(service)
            except SandboxLost:  # it says nothing of what was being built
                raise
            except SandboxError as failure:
                error = self._note_error(key, failure)
            done.errors += [error] if error else []
        return done

    def _recent_error(self, key: object) -> str | None:
        until, error = self._errors.get(key, (0, ""))
        return error if until > time.monotonic() else None

    def _note_error(self, key: object, failure: SandboxError) -> str:
        error = clamp(one_line(str(failure)), 600)
        self._errors[key] = (time.monotonic() + REMEMBER_S, error)
        return error


def _report(plan: ProjectPlan, installs: _Installs, duration_ms: int) -> Provisioning:
    requests = installs.requests
    return Provisioning(
        status="failed" if installs.errors else "ready" if requests else "skipped",
        package_manager=", ".join(dict.fromkeys(r.part.plan.manager for r in requests)) or None,
        command=clamp("; ".join(request.install.label for request in requests), 500) or None,
        duration_ms=duration_ms,
        detail="\n".join(installs.errors.values()) or (None if requests else _why_skipped(plan)),
    )


def _why_skipped(plan: ProjectPlan) -> str:
    if not plan.installs:
        return "Installs are turned off in security.workspaceProvisioning."
    return "There is nothing to install." if plan.parts else "No known toolchain was found."
