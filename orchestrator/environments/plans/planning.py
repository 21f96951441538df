"""Drawing up a repository's plan: as detected, or as its own file says. Blocks."""

import re
import shlex
from collections.abc import Mapping, Sequence
from dataclasses import replace
from datetime import date
from functools import partial
from types import MappingProxyType

from orchestrator.config.security import ProvisioningSettings
from orchestrator.domain.errors import ConfigError
from orchestrator.domain.trees import TreeView
from orchestrator.environments.ci.commands import Command
from orchestrator.environments.ci.setup import CiSetup, read_ci
from orchestrator.environments.ci.task_steps import steps_of_job_and_task
from orchestrator.environments.image_choice import CustomImage, devcontainer
from orchestrator.environments.plans.jobs import linter_jobs, suite_jobs
from orchestrator.environments.plans.needs import find_needs
from orchestrator.environments.plans.project_file import ProjectFile, project_file
from orchestrator.environments.plans.project_plan import (
    SCRATCH,
    ProjectPlan,
    Setup,
    Subproject,
    all_of,
)
from orchestrator.environments.plans.scope import Concern, find_concerns
from orchestrator.environments.plans.set_up_changes import SetUpFiles, titles_of, words_in_code
from orchestrator.environments.plans.skipped_tests import remarks_on, still_skipped
from orchestrator.environments.repairs.later_releases import python_as_of
from orchestrator.environments.repairs.repair import OR_LATER, Repair, RepairKind
from orchestrator.environments.services.compose import read_compose
from orchestrator.sandbox.images.catalogue import Recipe
from orchestrator.toolchains.base import CiHints, ProjectContext, Suite, ToolchainPlan
from orchestrator.toolchains.detection import DetectedProject, detect, foreign_folders
from orchestrator.toolchains.folders import LanguageVersions, TreeFolder, relative, within
from orchestrator.toolchains.python.packages import CONSTRAINT
from orchestrator.toolchains.versions import numbers, version_from_ci

_MAX_PARTS = 8
_OLDEST_PYTHON_IN_USE = (3, 9)
_MARKS = {RepairKind.PYTHON_PACKAGE: "", RepairKind.PYTHON_CONSTRAINT: CONSTRAINT}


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
    gives_new_set_up: bool = False,
) -> ProjectPlan:
    """`scope` holds the folder that the task is set in, then the paths that the patch changes.

    `dotenv` holds the text of each `.env` file that the sandbox gets, by its path.
    `named_tests` are those that the caller asks about.
    With `gives_new_set_up`, the services, variables and steps are as the patch says.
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
    files_in = partial(_set_up_files, found=found, file=file, dotenv=dotenv)
    on_base = on_patch = files_in(top, file.env)
    if patched.id != base.id:
        on_patch = files_in(TreeFolder(patched), _own_variables(patched))
        words = words_in_code(TreeFolder(patched), scope[1:]) - words_in_code(top, scope[1:])
        on_patch = replace(on_patch, new_words_in_code=words)
    new, changed = on_base.new_in(on_patch), on_base.replaced_in(on_patch)
    new_variables = tuple(sorted(on_base.new_variables_in(on_patch)))
    given = on_base.with_set_up_of(on_patch) if gives_new_set_up else on_base
    ci, compose = given.ci, given.compose
    tested = _tested_versions(ci, repairs)
    days = (date.fromisoformat(r.name) for r in repairs if r.kind is RepairKind.PYTHON_DATE)
    as_of = file.python_packages_as_of or min(days, default=None)
    risks += _older_releases(None if file.python_packages_as_of else as_of, repairs)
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
    steps, own_steps = _steps(on_base.ci, on_patch.ci, parts, shared, file)
    ci = replace(ci, steps=own_steps if gives_new_set_up else steps)
    changes_steps = [*map(_what_it_does, steps)] != [*map(_what_it_does, own_steps)]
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
        suites=suite_jobs(parts, file, found, concerns),
        linters=linter_jobs(parts, file),
        skip_remarks=tuple(remarks_on(file.python_skip_tests, skipped, base.paths)),
        risks=(*risks, *needs.risks, *(risk for part in parts for risk in part.plan.risks)),
        needs=needs,
        changed_services=titles_of([*changed, *new] if gives_new_set_up else changed),
        changed_variables=new_variables if gives_new_set_up else (),
        has_own_steps=changes_steps and gives_new_set_up,
        lacks_new_set_up=bool(new or new_variables or changes_steps) and not gives_new_set_up,
        packages_as_of=as_of,
        versions_from_ci={name: tested[name] for name in sorted(versions.taken_from_ci)},
        left_out=tuple(root for root, concern in left_out.items() if concern < Concern.NEARBY),
    )


def _steps(
    on_base: CiSetup,
    on_patch: CiSetup,
    parts: Sequence[Subproject],
    trees: ProjectContext,
    file: ProjectFile,
) -> tuple[tuple[Command, ...], tuple[Command, ...]]:
    """Those that prepare the tests without the patch, and with it."""
    if file.prepare:  # it takes their place
        return on_base.steps, on_base.steps
    # A step runs with the first Python project's packages and variables.
    first = next((part for part in parts if part.name == "python"), None)
    if first is None or not file.read_ci:
        return on_base.steps, on_patch.steps
    plan, root = first.plan, first.root
    return (
        steps_of_job_and_task(on_base, plan.task_lines, trees.base.into(root)),
        steps_of_job_and_task(on_patch, plan.patched_task_lines, trees.patched.into(root)),
    )


def _what_it_does(step: Command) -> tuple[object, ...]:
    return step.folder, step.text, step.env


def _older_releases(day: date | None, repairs: Sequence[Repair]) -> tuple[str, ...]:
    """A sentence, if repairs have chosen any."""
    hiding = [each for each in repairs if each.hides_a_fault]
    pins = ", ".join(each.name for each in hiding if each.kind is RepairKind.PYTHON_CONSTRAINT)
    chosen = " and ".join([f"of {day}"] * bool(day) + [f"that CI pins ({pins})"] * bool(pins))
    risk = f"The Python packages are those {chosen}, since few tests run with later ones."
    if any(each.kind is RepairKind.PYTHON_DATE for each in hiding):
        risk += " A patch with which all tests pass on today's is judged on those."
    return (risk,) if chosen else ()


def _set_up_files(
    top: TreeFolder,
    own_env: Mapping[str, str],
    found: Sequence[DetectedProject],
    file: ProjectFile,
    dotenv: Mapping[str, str],
) -> SetUpFiles:
    compose = read_compose(top, [project.root for project in found], dotenv)
    ci = read_ci(top, found, compose) if file.read_ci else CiSetup()
    return SetUpFiles(ci, compose, own_env)


def _own_variables(patched: TreeView) -> Mapping[str, str]:
    try:
        return project_file(patched).env
    except ConfigError:  # the verdict names it
        return {}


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
