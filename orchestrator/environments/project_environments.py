"""The environments of one snapshot and its patches, with the repairs that they all share."""

import copy
import os
import posixpath
import re
from collections.abc import Iterable, Sequence
from dataclasses import replace
from datetime import date, timedelta
from fractions import Fraction
from functools import cache, cached_property, partial

import anyio

from orchestrator.domain.events import Notify
from orchestrator.domain.trees import Snapshot, TreeId
from orchestrator.environments.dockerfiles import dockerfile_folders
from orchestrator.environments.environment import Environment
from orchestrator.environments.plans.project_file import carried_files
from orchestrator.environments.plans.project_plan import ProjectPlan
from orchestrator.environments.provisioner import Provisioner, Wanted
from orchestrator.environments.repairs.diagnosis import causes_of_install_error
from orchestrator.environments.repairs.guesses import guesses_in_turn
from orchestrator.environments.repairs.later_releases import is_long_ago
from orchestrator.environments.repairs.memory import recall, remember
from orchestrator.environments.repairs.repair import FOR_OWN_CODE, Repair, RepairKind
from orchestrator.environments.repairs.settings_files import prefix_of_class, read_settings
from orchestrator.environments.repairs.situation import Situation
from orchestrator.environments.repairs.steps import asset_build_command, migration_command
from orchestrator.sandbox.engine import Engine
from orchestrator.support.files import digest
from orchestrator.support.threads import off_loop
from orchestrator.toolchains.folders import TreeFolder, decode, join, matcher, relative, within
from orchestrator.toolchains.python.django import SETTINGS, likely_settings_for_tests, only_settings
from orchestrator.toolchains.python.packages import PythonPackage
from orchestrator.toolchains.python.requirement_lines import name_of
from orchestrator.toolchains.python.version import series_of
from orchestrator.toolchains.shell import in_folder
from orchestrator.workspace.history.dates import last_commit_day
from orchestrator.workspace.storage.entries import folders_of, parents
from orchestrator.workspace.trees import TreeStore
from orchestrator.workspace.withholding.exclusions import SECRET
from orchestrator.workspace.withholding.sandbox_files import sandbox_files

_MOST_ROUNDS = 8
_MOST_REPAIRS = 40
_OLD_ENOUGH = timedelta(days=30)
_PYTHON_MANIFESTS = ("pyproject.toml", "setup.py", "Pipfile", "*requirements*.txt", "requirements/")
_MOST_MANIFESTS = 50
_DEFINITION = re.compile(r"\b(?:class|def) (\w+)")


class ProjectEnvironments:
    """All are on one engine. Only errors on the base lead to repairs, so a patch has no say."""

    def __init__(
        self,
        *,
        provisioner: Provisioner,
        engine: Engine,
        store: TreeStore,
        snapshot: Snapshot,
        subfolder: str = "",
    ) -> None:
        self.engine, self.store, self.snapshot, self.subfolder = engine, store, snapshot, subfolder
        self.repairs: tuple[Repair, ...] = ()
        self._provisioner = provisioner
        self._wanted: Wanted | None = None
        self._key = ""
        self._rounds = Fraction(0)
        self._confirmed: set[Repair] = set()
        self._may_hide_faults = True
        self._gives_new_set_up = False
        self._starting = anyio.Lock()

    async def provision(
        self,
        tree: TreeId,
        *,
        touched: Sequence[str] = (),
        named_tests: tuple[str, ...] = (),
        approved: bool = False,
        notify: Notify,
    ) -> Environment:
        """`touched` names the changed paths, whose projects are then included.

        `approved` says that the user allows this patch's dependencies, now and in later calls.
        """
        wanted = replace(
            await self._start(),
            scope=(self.subfolder, *touched),
            named_tests=named_tests,
            approved=approved,
        )
        if tree != self.snapshot.tree:
            wanted = replace(wanted, patched=tree, repairs=self.repairs)
            return await self._provisioner.provision(self.engine, wanted, notify)
        while True:
            wanted = replace(wanted, repairs=self.repairs)
            environment = await self._provisioner.provision(self.engine, wanted, notify)
            errors = (*environment.install_errors.values(), *environment.missing_packages.values())
            causes = (cause for error in errors for cause in causes_of_install_error(error))
            if not await self.repair(environment, filter(None, (c.repair for c in causes)), notify):
                return environment

    async def provision_both(
        self, patched: TreeId, touched: Sequence[str], named_tests: tuple[str, ...], notify: Notify
    ) -> tuple[Environment, Environment]:
        """For the base and for the patch. A repair that only one had would look like a fix."""
        before = await self.provision(
            self.snapshot.tree, touched=touched, named_tests=named_tests, notify=notify
        )
        if patched == self.snapshot.tree:
            return before, before
        scope = (self.subfolder, *touched)
        wanted = replace(
            await self._start(),
            scope=scope,
            named_tests=named_tests,
            patched=patched,
            repairs=before.repairs,
            gives_new_set_up=self._gives_new_set_up,
        )
        return before, await self._provisioner.provision(self.engine, wanted, notify)

    def new_among(self, found: Iterable[Repair]) -> list[Repair]:
        """Those that `repair` would add."""
        room = _MOST_REPAIRS - len(self.repairs) if self._rounds < _MOST_ROUNDS else 0
        allowed = {each for each in found if self._may_hide_faults or not each.hides_a_fault}
        return sorted(allowed - set(self.repairs), key=repr)[: max(room, 0)]

    def give_up_older_releases(self, used: Environment) -> None:
        """When most tests fail in `used` all the same, unless those releases have helped before."""
        hiding = {each for each in self.repairs if each.hides_a_fault}
        if used.repairs == self.repairs and hiding and hiding.isdisjoint(self._confirmed):
            self._stop_hiding_faults()

    def _stop_hiding_faults(self) -> None:
        self._may_hide_faults = False
        self.repairs = tuple(each for each in self.repairs if not each.hides_a_fault)

    def on_todays_releases(self) -> "ProjectEnvironments":
        """For one patch. What is repaired there changes nothing here."""
        other = copy.copy(self)
        other._key, other._confirmed = digest(self._key, "today"), set(self._confirmed)
        other._stop_hiding_faults()
        return other

    def with_new_set_up(self) -> "ProjectEnvironments":
        """For one patch, whose side gets the services, variables and steps as it sets them up."""
        other = copy.copy(self)
        other._gives_new_set_up, other._confirmed = True, set(self._confirmed)
        return other

    async def repair(self, used: Environment, found: Iterable[Repair], notify: Notify) -> bool:
        """Adds repairs for errors in `used`. Whether an environment now differs from that one."""
        if used.repairs == self.repairs and (new := self.new_among(found)):
            # A program names one variable at a time, and mostly before its first test.
            self._rounds += Fraction(1, 3) if all(r.kind is RepairKind.VARIABLE for r in new) else 1
            set_anew = {(each.kind, each.name) for each in new if each.kind is RepairKind.VARIABLE}
            kept = (each for each in self.repairs if (each.kind, each.name) not in set_anew)
            self.repairs = tuple(sorted((*kept, *new), key=repr))
            notify(f"Adding what the tests miss: {', '.join(dict.fromkeys(map(str, new)))}")
            await self._remember()
        return used.repairs != self.repairs

    async def confirm_guesses(self, used: Environment) -> None:
        """Once the tests have run in `used`. A guess that did not help is not kept."""
        if guesses := {each for each in used.repairs if each.is_guess} - self._confirmed:
            self._confirmed |= guesses
            await self._remember()

    async def _remember(self) -> None:
        kept = [each for each in self.repairs if not each.is_guess or each in self._confirmed]
        await off_loop(remember, self._provisioner.repairs_folder, self._key, kept)

    def situation(self, environment: Environment, folder: str) -> Situation:
        """For an error of a command that ran in `folder`. Blocks."""
        plan = environment.project_plan
        around = [part for part in plan.parts if within(folder, part.root)]
        part = max(around, key=lambda p: (bool(p.plan.declared), len(p.root)), default=None)
        root = part.root if part else ""
        package = PythonPackage(TreeFolder(self.store.view(self.snapshot.tree)).into(root))
        declared = part.plan.declared if part else {}
        made = {each.name for each in environment.repairs if each.kind is RepairKind.FOLDER}
        missed = (each.name for each in environment.repairs if each.kind is RepairKind.VARIABLE)
        wanted = {*plan.file.env, *missed}
        named = plan.needs.spare_values.get(SETTINGS)
        module = likely_settings_for_tests(package.folder) or named or only_settings(package.folder)
        failed = (each for each in plan.parts if each.deps in environment.install_errors)
        in_image = cache(partial(dockerfile_folders, package.folder))
        return Situation(
            root=root,
            manage_script=package.manage_script or "manage.py",
            migration=migration_command(package.folder, declared),
            asset_build=asset_build_command(package.folder.top, plan.parts),
            uninstalled_node_project=next((p.title for p in failed if p.name == "node"), None),
            server=next((in_folder(c.folder, c.text) for c in plan.needs.ci.servers), None),
            python=series_of(part.plan.recipe) if part else "",
            declared=declared,
            pins=part.plan.pins if part else (),
            left_out=frozenset(name_of(line) or line for line in environment.missing_packages),
            installed=part.plan.dependencies if part else frozenset(),
            services=plan.needs.services,
            given=frozenset(environment.spec.env),
            inferred={n: value for n, value in plan.needs.env.items() if n not in wanted},
            values={**plan.needs.spare_values, **({SETTINGS: module} if module else {})},
            settings=read_settings(package.folder),
            has_custom_image=plan.image is not None,
            withheld=plan.needs.ci.withheld,
            secret_files=frozenset(o.path for o in self.snapshot.omitted if o.reason == SECRET),
            is_own_module=self._modules.__contains__,
            defines=lambda name: name in self._definitions,
            prefix_of_class=cache(partial(prefix_of_class, package.folder)),
            folder_of_module=package.folder_of_module,
            has_path=lambda path: any(within(each, path) for each in package.folder.paths),
            files_named=package.folder.find,
            is_ignored=self._is_ignored,
            is_secret=lambda path: self.store.rules.against_path(path) is not None,
            is_left_out_folder=lambda path: (
                path not in made and self._is_left_out(path, in_image())
            ),
        )

    def guesses(self, environment: Environment, folder: str) -> list[Repair]:
        """The next repairs to try for a suite in `folder` whose errors ask for none. Blocks."""
        plan, files = environment.project_plan, environment.files
        roots = (part.root for part in plan.parts if within(folder, part.root))
        top = TreeFolder(self.store.view(self.snapshot.tree))
        project = top.into(max(roots, key=len, default=""))
        left_out = [each.name for each in self.repairs if each.kind is RepairKind.NO_DOTENV]
        own = (part.plan for part in plan.parts if part.root == project.root)
        lines = (line for each in own for line in (*each.declared.values(), *each.pins))
        limited = {name_of(line) or "" for line in lines if re.search("[<>=]", line)}
        turns = guesses_in_turn(project, plan.needs, files, left_out, self._is_ignored, limited)
        return next(filter(self.new_among, turns), [])

    def earlier_day(self, environment: Environment) -> date | None:
        """The next day whose Python releases are worth a try. Blocks."""
        plan = environment.project_plan
        latest = plan.packages_as_of or date.today() - _OLD_ENOUGH
        days = [] if plan.file.python_packages_as_of else self._days_of_last_changes
        return max((day for day in days if day < latest), default=None)

    def releases_of_its_time(self, environment: Environment) -> list[Repair]:
        """A guess for a project that has had no commit for long. Blocks."""
        day = max(self._days_of_last_changes, default=None)
        if environment.project_plan.packages_as_of or not (day and is_long_ago(day)):
            return []
        return [Repair(RepairKind.PYTHON_DATE, str(day), FOR_OWN_CODE, is_guess=True)]

    @cached_property
    def _days_of_last_changes(self) -> list[date]:
        """To anything, and to a Python manifest."""
        root, top = self.store.project.root, TreeFolder(self.store.view(self.snapshot.tree))
        manifests = top.find(*_PYTHON_MANIFESTS)[:_MOST_MANIFESTS]
        return list(filter(None, (last_commit_day(root), last_commit_day(root, manifests))))

    async def _start(self) -> Wanted:
        """Reads, once, what does not come from the snapshot, so that every run has the same."""
        async with self._starting:
            if self._wanted is None:
                wanted = await off_loop(self._on_base)
                plan = await self._provisioner.plan(wanted)
                self._key = await off_loop(_set_up_key, str(self.store.project.root), plan)
                self.repairs = await off_loop(self._recall)
                self._confirmed = set(self.repairs)
                self._wanted = wanted
            return self._wanted

    def _on_base(self) -> Wanted:
        store, snapshot = self.store, self.snapshot
        return Wanted(
            store=store,
            snapshot=snapshot,
            files=sandbox_files(store, snapshot, self._provisioner.linked_folders),
            ignored=carried_files(store.view(snapshot.tree), snapshot),
            scope=(self.subfolder,),
        )

    def _recall(self) -> tuple[Repair, ...]:
        """But for a package whose name the project has since given to a module of its own."""
        return tuple(
            repair
            for repair in recall(self._provisioner.repairs_folder, self._key)
            if repair.kind is not RepairKind.PYTHON_PACKAGE or repair.value not in self._modules
        )

    @cached_property
    def _modules(self) -> frozenset[str]:
        """The names of its outermost Python packages, and of the modules that lie in none."""
        found = set()
        paths = [p for p in self.store.view(self.snapshot.tree).paths if p.endswith(".py")]
        packages = {posixpath.dirname(path) for path in paths if path.endswith("__init__.py")}
        for name in (*packages, *(path.removesuffix(".py") for path in paths)):
            if posixpath.dirname(name) not in packages:
                found.add(posixpath.basename(name))
        return frozenset(found)

    @cached_property
    def _definitions(self) -> frozenset[str]:
        tree = self.store.view(self.snapshot.tree)
        sources = (decode(tree.read(path)) for path in tree.paths if path.endswith(".py"))
        return frozenset(name for source in sources for name in _DEFINITION.findall(source))

    def _is_left_out(self, folder: str, in_image: Iterable[str]) -> bool:
        tree = self.store.view(self.snapshot.tree)
        if folder in folders_of(tree.paths) or folder in tree.paths:
            return False
        if any(within(each, folder) for each in in_image):
            return True
        return self._is_ignored(folder, "/") or os.path.isdir(self.store.project.root / folder)

    def _is_ignored(self, path: str, end: str = "") -> bool:
        tree = self.store.view(self.snapshot.tree)
        for above in ("", *parents(path)):
            rules = decode(tree.read(join(above, ".gitignore"))).splitlines()
            if matcher(*rules)(relative(path, above) + end):
                return True
        return False


def _set_up_key(root: str, plan: ProjectPlan) -> str:
    """Changes with the manifests and the settings, and not with an edit to the code."""
    installs = [part.plan.install and dict(part.plan.install.files) for part in plan.parts]
    recipes = repr([part.plan.recipe for part in plan.parts])
    needs = plan.needs
    found = repr((needs.services, needs.env, needs.packages, needs.steps))
    return digest(root, installs, recipes, found, plan.file.model_dump_json())
