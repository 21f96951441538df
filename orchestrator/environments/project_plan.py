"""What to build, install and run for a repository: as detected, or as its own file says."""

import re
import shlex
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from datetime import date
from functools import partial
from types import MappingProxyType

from orchestrator.config.security import ProvisioningSettings
from orchestrator.domain.trees import TreeView
from orchestrator.environments.ci.setup import CiSetup, read_ci
from orchestrator.environments.image_choice import CustomImage, devcontainer
from orchestrator.environments.needs import Needs, find_needs
from orchestrator.environments.project_file import ProjectFile, project_file
from orchestrator.environments.repairs.later_releases import python_as_of
from orchestrator.environments.repairs.repair import OR_LATER, Repair, RepairKind
from orchestrator.environments.scope import Concern, find_concerns, innermost
from orchestrator.environments.services.compose import changed_services, read_compose
from orchestrator.environments.skipped_tests import remarks_on, still_skipped
from orchestrator.sandbox.images.catalogue import Recipe
from orchestrator.toolchains.base import CiHints, ProjectContext, ReportParser, Suite, ToolchainPlan
from orchestrator.toolchains.chain_reports import parse_chain
from orchestrator.toolchains.chains import run_every_part
from orchestrator.toolchains.detection import DetectedProject, detect, foreign_folders
from orchestrator.toolchains.folders import LanguageVersions, TreeFolder, join, relative, within
from orchestrator.toolchains.python.packages import CONSTRAINT
from orchestrator.toolchains.reports import merged
from orchestrator.toolchains.shell import only_folder_of
from orchestrator.toolchains.versions import numbers, version_from_ci

SCRATCH = "/tmp/council"
_MAX_PARTS = 8
_OLDEST_PYTHON_IN_USE = (3, 9)
_MARKS = {RepairKind.PYTHON_PACKAGE: "", RepairKind.PYTHON_CONSTRAINT: CONSTRAINT}


@dataclass(frozen=True, slots=True, kw_only=True)
class Subproject:
    """One project of the repository, with its plan."""

    name: str
    root: str
    plan: ToolchainPlan
    deps: str
    scratch: str

    @property
    def title(self) -> str:
        return f"{self.name} in {self.root or '.'}"


@dataclass(frozen=True, slots=True)
class Setup:
    """The user's own install. It follows the first part's, into the same volume."""

    command: str


@dataclass(frozen=True, slots=True, kw_only=True)
class Job:
    """A suite or a linter, with the place and the variables that it runs with."""

    command: str
    """The user's own is kept as it was typed. With a suite, what runs is `suite.command`."""
    folder: str = ""
    env: Mapping[str, str] = field(default_factory=dict)
    suite: Suite | None = None
    label: str = ""
    files_option: str = ""
    """As `Linter.files_option`."""
    only_files: tuple[str, ...] = ()
    """How the paths end that a linter is to check. Empty for all."""

    @property
    def name(self) -> str:
        label = self.label or (self.suite and self.suite.label) or self.command
        return f"cd {shlex.quote(self.folder)} && {label}" if self.folder else label

    @property
    def compiles(self) -> bool:
        """Whether it is one of our own commands for Go or Rust, which compile their tests first."""
        return bool(self.suite and self.suite.select)


@dataclass(frozen=True, slots=True, kw_only=True)
class ProjectPlan:
    """The image, the installs and the commands for a whole repository."""

    parts: tuple[Subproject, ...]
    image: CustomImage | None
    file: ProjectFile
    setup: Setup | None
    installs: bool
    suites: tuple[Job, ...]
    """Those of the packages that the patch touches come first, then those that depend on them."""
    linters: tuple[Job, ...]
    risks: tuple[str, ...]
    skip_remarks: tuple[str, ...]
    """What `python_skip_tests` does, which depends on the patch and its check."""
    needs: Needs = field(default_factory=Needs)
    versions_from_ci: Mapping[str, str] = field(default_factory=dict)
    """By toolchain, where the project's CI decided the language's version."""
    changed_services: tuple[str, ...] = ()
    """Those that the patch sets up otherwise than the base, whose set-up both sides get."""
    packages_as_of: date | None = None
    left_out: tuple[str, ...] = ()
    """The roots of touched or dependent projects that are not tested, as there are too many."""

    def own_command(self, command: str, folder: str = "") -> Job:
        """A command that a person wrote, with results for each test if a known runner is in it."""
        return _own_command(self.parts, command, folder)

    def variables_for(self, command: str) -> Mapping[str, str]:
        """What such a command needs besides the container's variables, if it starts in the root."""
        return _variables_for(self.parts, command, "")

    def suites_of(self, part: Subproject) -> list[Job]:
        """The user's own commands may test any part."""
        return [
            job
            for job in self.suites
            if self.file.test or (within(job.folder, part.root) and job.env == part.plan.env)
        ]


def plan_project(
    base: TreeView,
    patched: TreeView,
    settings: ProvisioningSettings,
    *,
    version: str | None = None,
    scope: Sequence[str] = ("",),
    dotenv: Mapping[str, str] = MappingProxyType({}),
    repairs: Sequence[Repair] = (),
    named_tests: Sequence[str] = (),
) -> ProjectPlan:
    """`scope` holds the folder that the task is set in, then the paths that the patch changes.

    `dotenv` holds the text of each `.env` file that the sandbox gets, by its path.
    `named_tests` are those that the caller asks about.
    """
    top, file = TreeFolder(base), project_file(base)
    image, risks = _image(top, file, settings)
    if image and file.versions:
        risks += (f"A custom image keeps its own version of {', '.join(file.versions)}.",)
    installs = settings.mode != "none" and not (settings.strategy == "as-code" and image)
    own_install = [shlex.join(settings.command)] if settings.mode == "custom" else file.setup
    setup = Setup(all_of(own_install)) if installs and own_install else None
    detected = detect(top, file.toolchain, scope[0], file.exclude)
    concerns = find_concerns(top, detected, scope)
    found, left_out = _choose_projects(detected, concerns, scope[0])
    if names := ", ".join(left_out):
        risks += (f"These projects were not tested; set the workspace to one to test it: {names}",)
    compose_in = partial(read_compose, roots=[project.root for project in found], dotenv=dotenv)
    compose = compose_in(top)
    patched_compose = compose if patched.id == base.id else compose_in(TreeFolder(patched))
    ci = read_ci(top, found, compose) if file.read_ci else CiSetup()
    tested = _tested_versions(ci, repairs)
    days = (date.fromisoformat(r.name) for r in repairs if r.kind is RepairKind.PYTHON_DATE)
    as_of = file.python_packages_as_of or min(days, default=None)
    if as_of and not file.python_packages_as_of:
        risk = f"The Python packages are those of {as_of}, since few tests run with later ones."
        if any(each.hides_a_fault for each in repairs):
            risk += " A patch with which all tests pass on today's is judged on those."
        risks += (risk,)
    skipped = still_skipped(file.python_skip_tests, scope[1:], named_tests, base.paths)
    if as_of and (python := python_as_of(as_of)):
        tested.setdefault("python", python)
    on_our_default = {name: "" for name, each in ci.versions.items() if each}
    versions = LanguageVersions(chosen=file.versions, tested=on_our_default | tested)
    top, patched_top = replace(top, versions=versions), TreeFolder(patched, versions=versions)
    shared = ProjectContext(
        base=top,
        patched=patched_top,
        members=(),
        deps="/deps",
        scratch=SCRATCH,
        version=version,
        installs=installs,
        has_setup=setup is not None,
        foreign=foreign_folders(top, file.exclude, scope[0]),
        chosen_packages=file.python_packages,
        overriding=frozenset(r.name for r in repairs if r.kind is RepairKind.PYTHON_OVERRIDE),
        packages_as_of=as_of,
        skipped_tests=skipped,
    )
    parts = _parts(found, detected, shared, ci, repairs)
    for_installs = (name for part in parts for name in part.plan.system_packages)
    roots, runner_envs = [part.root for part in parts], [part.plan.runner_env for part in parts]
    needs = find_needs(top, roots, runner_envs, file, ci, compose, dotenv, repairs)
    needs = replace(needs, packages=(*needs.packages, *for_installs))
    risks += tuple(
        f"{path} is not UTF-8 text, so it may have been misread; save it as UTF-8."
        for path in sorted(top.undecodable | patched_top.undecodable)
    )
    if settings.verify_command:
        file = file.model_copy(
            update={"test": (shlex.join(settings.verify_command),), "typecheck": (), "lint": ()}
        )
    return ProjectPlan(
        parts=parts,
        image=image,
        file=file,
        setup=setup,
        installs=installs,
        suites=_suites(parts, file, found, concerns),
        linters=_linters(parts, file),
        skip_remarks=tuple(remarks_on(file.python_skip_tests, skipped, base.paths)),
        risks=(*risks, *needs.risks, *(risk for part in parts for risk in part.plan.risks)),
        needs=needs,
        changed_services=tuple(changed_services(compose, patched_compose)),
        packages_as_of=as_of,
        versions_from_ci={name: tested[name] for name in sorted(versions.taken_from_ci)},
        left_out=tuple(root for root, concern in left_out.items() if concern < Concern.NEARBY),
    )


def _tested_versions(ci: CiSetup, repairs: Sequence[Repair]) -> dict[str, str]:
    """By toolchain. A repair overrules a CI's Python only if that is too old to be still in use."""
    tested = {name: v for name, each in ci.versions.items() if (v := version_from_ci(name, each))}
    asked = [each for each in repairs if each.kind is RepairKind.PYTHON_VERSION]
    if not asked or numbers(tested.get("python", "")) >= _OLDEST_PYTHON_IN_USE:
        return tested
    if earliest := [each.name for each in asked if each.value == OR_LATER]:
        return tested | {"python": max(earliest, key=numbers)}
    latest = min((each.name for each in asked), key=numbers)
    return tested if ci.versions.get("python") else tested | {"python": latest}


def _choose_projects(
    detected: Sequence[DetectedProject], concerns: Mapping[str, Concern], task: str
) -> tuple[list[DetectedProject], dict[str, Concern]]:
    """The projects to test, and the roots of those for which there is no room."""
    strongest = {
        at: min(reasons)
        for at, project in enumerate(detected)
        if (reasons := [concerns[folder] for folder in project.folders if folder in concerns])
    }
    by_concern = sorted(
        strongest, key=lambda at: (strongest[at], not within(task, detected[at].root))
    )
    # The patch has no say in the order of those kept, since their installs are cached by it.
    kept = [detected[at] for at in sorted(by_concern[:_MAX_PARTS])]
    kept.sort(key=lambda project: not within(task, project.root))
    left_out: dict[str, Concern] = {}
    for at in by_concern[_MAX_PARTS:]:
        left_out.setdefault(detected[at].root, strongest[at])
    return kept, left_out


def _image(
    top: TreeFolder, file: ProjectFile, settings: ProvisioningSettings
) -> tuple[CustomImage | None, tuple[str, ...]]:
    if settings.image:
        return CustomImage(name=settings.image, required=True), ()
    risks: tuple[str, ...] = ()
    if top.has("flake.nix"):
        risks = ("flake.nix is not used, so tool versions may differ from those that it pins.",)
    if settings.strategy == "drivers" or file.toolchain:
        return None, risks
    image, remarks = devcontainer(top)
    return image, risks + remarks


def all_of(commands: Sequence[str]) -> str:
    """One script that stops at the first failure."""
    return "\n".join(("set -e", *(f"{command}\n[ $? = 0 ]" for command in commands)))


def _parts(
    found: Sequence[DetectedProject],
    detected: Sequence[DetectedProject],
    shared: ProjectContext,
    ci: CiSetup,
    repairs: Sequence[Repair],
) -> tuple[Subproject, ...]:
    """One for each of `found`. `detected` and `shared` describe the whole repository."""
    parts: list[Subproject] = []
    for each in found:
        name, root = each.toolchain.name, each.root
        # Named so that two projects with the same needs have the same paths, and share an install.
        twins = sum(part.name == name for part in parts)
        slug = name + (f"-{twins + 1}" if twins else "")
        own = [repair for repair in repairs if repair.root == root]
        added = (_MARKS[r.kind] + r.name for r in own if r.kind in _MARKS)
        others = (o for o in detected if o.toolchain is each.toolchain and o is not each)
        site = replace(
            shared,
            base=shared.base.into(root),
            patched=shared.patched.into(root),
            members=each.members,
            siblings=tuple(folder for other in others for folder in other.folders),
            deps=f"{shared.deps}/{slug}",
            scratch=f"{shared.scratch}/{slug}",
            has_setup=shared.has_setup and not parts,
            foreign=tuple(
                relative(f, root) for f in shared.foreign if within(f, root) and f != root
            ),
            extra_packages=tuple(added),
            import_paths=tuple(r.name for r in own if r.kind is RepairKind.IMPORT_PATH),
            ci=ci.hints.get((name, root), CiHints()),
        )
        if plan := each.toolchain.plan(site):
            plan = _with_command_from_ci(plan, site.ci)
            part = Subproject(name=name, root=root, plan=plan, deps=site.deps, scratch=site.scratch)
            parts.append(part)
    if shared.has_setup and not parts:
        deps, scratch = "/deps/setup", f"{SCRATCH}/setup"
        env = {"PATH": f"{deps}/bin:$PATH"}
        plan = ToolchainPlan(recipe=Recipe("base"), manager="setup", env=env)
        parts.append(Subproject(name="setup", root="", plan=plan, deps=deps, scratch=scratch))
    return tuple(parts)


def _with_command_from_ci(plan: ToolchainPlan, ci: CiHints) -> ToolchainPlan:
    """For a project whose manifest does not say how to test it."""
    # After a pipe or `|| true`, the exit status would be no result.
    if plan.suites or not ci.test_command or re.search(r"[|&]", ci.test_command):
        return plan
    return replace(plan, suites=(Suite(command=ci.test_command, must_report=False),))


def _suites(
    parts: Sequence[Subproject],
    file: ProjectFile,
    found: Sequence[DetectedProject],
    concerns: Mapping[str, Concern],
) -> tuple[Job, ...]:
    if file.test is not None:
        return tuple(_own_command(parts, command, "") for command in file.test)
    packages = {(each.toolchain.name, each.root): each.folders for each in found}
    jobs: list[tuple[Concern, Job]] = []
    for part in parts:
        plan = part.plan
        suites = (replace(suite, reader=suite.reader or plan.reader) for suite in plan.suites)
        planned = [
            Job(command=s.command, folder=join(part.root, s.folder), env=plan.env, suite=s)
            for s in suites
        ]
        jobs += _concerned(planned, packages.get((part.name, part.root), ()), concerns)
    return tuple(job for _, job in sorted(jobs, key=lambda pair: pair[0]))


def _concerned(
    jobs: Sequence[Job], packages: Sequence[str], concerns: Mapping[str, Concern]
) -> list[tuple[Concern, Job]]:
    """A suite stands for the packages in its folder that have no suite of their own."""
    folders = [job.folder for job in jobs]
    strongest: dict[str | None, Concern] = {}
    for package in sorted(concerns.keys() & packages, key=concerns.__getitem__):
        strongest.setdefault(innermost(folders, package), concerns[package])
    of_project = min(strongest.values(), default=Concern.NEARBY)
    # Nothing is known of what a suite uses if its folder was not detected as a package.
    chosen = [job for job in jobs if job.folder in strongest or job.folder not in packages]
    return [(strongest.get(job.folder, of_project), job) for job in chosen or jobs]


def _own_command(parts: Sequence[Subproject], command: str, folder: str) -> Job:
    readers = {part.name: part.plan.reader for part in reversed(parts) if part.plan.reader}.values()
    reader = ReportParser(
        parse=partial(parse_chain, lambda output: merged(each.parse(output) for each in readers)),
        env={name: value for each in readers for name, value in each.env.items()},
    )
    suite = Suite(command=run_every_part(command), reader=reader, must_report=False, label=command)
    env = _variables_for(parts, command, folder)
    return Job(command=command, folder=folder, env=env, suite=suite)


def _variables_for(parts: Sequence[Subproject], command: str, folder: str) -> Mapping[str, str]:
    """Those of the project that it runs in. A container has those of each language's first."""
    place = join(folder, only_folder_of(command))
    first = {part.name: part for part in reversed(parts)}
    later = (part for part in parts if part is not first[part.name] and within(place, part.root))
    return {name: value for part in later for name, value in part.plan.env.items()}


def _linters(parts: Sequence[Subproject], file: ProjectFile) -> tuple[Job, ...]:
    detected = [
        Job(
            command=linter.command,
            folder=part.root,
            env=part.plan.env,
            label=linter.label,
            files_option=linter.files_option,
        )
        for part in parts
        for linter in part.plan.linters
        if (file.typecheck if linter.types else file.lint) is None
    ]
    given = (*(file.typecheck or ()), *(file.lint or ()))
    return (*detected, *(Job(command=each, env=_variables_for(parts, each, "")) for each in given))
