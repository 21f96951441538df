"""What a project's tests need besides its dependencies: services, variables, packages, steps."""

import posixpath
import shlex
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field

from orchestrator.domain.tools import WORKSPACE
from orchestrator.environments.ci.setup import CiSetup
from orchestrator.environments.dockerfiles import dockerfile_variables, switches_for_tests
from orchestrator.environments.plans.project_file import ProjectFile
from orchestrator.environments.repairs.repair import Repair, RepairKind
from orchestrator.environments.services.addresses import (
    details_in,
    hosts_in,
    pointing_to,
    services_addressed,
)
from orchestrator.environments.services.compose import Compose
from orchestrator.environments.services.service import KINDS, Service, merged
from orchestrator.environments.variable_files import plain_variables, text_or_example
from orchestrator.environments.variables import for_the_sandbox, read_dotenv
from orchestrator.environments.writable import linking, outermost
from orchestrator.toolchains.folders import TreeFolder, join
from orchestrator.toolchains.python.django import SETTINGS
from orchestrator.toolchains.python.tasks.nox import nox_variables
from orchestrator.toolchains.shell import in_folder


@dataclass(frozen=True, slots=True, kw_only=True)
class Needs:
    """From the project's CI, its compose files, its own file and the repairs."""

    ci: CiSetup = field(default_factory=CiSetup)
    services: tuple[Service, ...] = ()
    env: Mapping[str, str] = field(default_factory=dict)
    """For offline containers alone. The variables of `.expert-council.yaml` come on top."""
    packages: tuple[str, ...] = ()
    """System packages to add if they exist, since a workflow names Ubuntu's."""
    writable: tuple[str, ...] = ()
    """Folders outside the project."""
    steps: tuple[str, ...] = ()
    """Commands that run in each new container, from the repository's root."""
    spare_values: Mapping[str, str] = field(default_factory=dict)
    """Variables that the project sets elsewhere. One is given only once a test has missed it."""
    container_values: Mapping[str, str] = field(default_factory=dict)
    """Those of them that a compose file gives the project's own containers."""
    risks: tuple[str, ...] = ()


def find_needs(
    top: TreeFolder,
    roots: Sequence[str],
    runner_envs: Sequence[Mapping[str, str]],
    file: ProjectFile,
    ci: CiSetup,
    compose: Compose,
    dotenv: Mapping[str, str],
    repairs: Sequence[Repair],
) -> Needs:
    """`dotenv` holds the text of each `.env` file that the sandbox gets, by its path."""
    in_files = [read_dotenv(text) for text in dotenv.values()]

    def repaired(kind: RepairKind) -> list[Repair]:
        return [repair for repair in repairs if repair.kind is kind]

    env = _variables(top, ci, compose, dotenv, repairs)
    added = [each.service for each in repaired(RepairKind.SERVICE) if each.service]
    variables = [env | file.env, *in_files, compose.env, *runner_envs]
    services = _services(file, ci, compose, added, variables)
    if not ci.describes_environment:  # the tests are then most likely run beside those containers
        pointing = pointing_to(services, _container_values(compose))
        switches = switches_for_tests(top) if file.read_ci else {}
        agreed = {n: v for n, v in switches.items() if all(e.get(n, v) == v for e in variables)}
        env = agreed | pointing | env
    # One that the tests have missed since is given again.
    missed = {each.name for each in repaired(RepairKind.VARIABLE)}
    unused_hosts = {each.name for each in repaired(RepairKind.NO_ADDRESS)}
    left_out = {n: v for n, v in env.items() if hosts_in(n, v) & unused_hosts and n not in missed}
    env = {name: value for name, value in env.items() if name not in left_out}
    links = repaired(RepairKind.LINKS)
    outside = {*file.writable, *(each.name for each in (*repaired(RepairKind.WRITABLE), *links))}
    folders = sorted(outside.difference(outermost(outside)))
    folders += [each.name for each in repaired(RepairKind.FOLDER)]
    steps = [shlex.join(["mkdir", "-p", folder]) for folder in folders]
    steps += [_making_file(each.name) for each in repaired(RepairKind.FILE)]
    steps += [linking(join(WORKSPACE, each.root), each.name) for each in links]
    steps += [_from_root(step.text, step.folder, step.env) for step in ci.steps if not file.prepare]
    steps += [each.name for each in repaired(RepairKind.STEP)]
    packages = [*ci.packages, *(each.name for each in repaired(RepairKind.SYSTEM_PACKAGE))]
    packages += (p for each in repaired(RepairKind.DOCKERFILE_PACKAGES) for p in each.value.split())
    for_nox = (for_the_sandbox(nox_variables(top.into(root))) for root in roots)
    of_jobs = {name: value for name, value in ci.env_of_other_jobs.items() if name not in env}
    in_dockerfiles = dockerfile_variables(top, roots)
    elsewhere = (*for_nox, in_dockerfiles, of_jobs, compose.env, *in_files, left_out)
    in_compose = {s.kind for s in compose.services} if file.services is None else set()
    waiting = sorted(in_compose - {service.kind for service in services})
    waiting = [kind for kind in waiting if KINDS[kind].starts_slowly]
    return Needs(
        ci=ci,
        services=services,
        env=env,
        packages=tuple(packages),
        writable=outermost(outside),
        steps=tuple(steps),
        spare_values={n: v for each in elsewhere for n, v in each.items() if v},
        container_values=_container_values(compose),
        risks=(
            *filter(None, (service.difference for service in services)),
            *(f"{KINDS[kind].title} is not run, since no test has missed it." for kind in waiting),
            *_not_run({*ci.not_offered, *compose.not_offered}, services),
        ),
    )


def _not_run(names: set[str], services: Sequence[Service]) -> Iterator[str]:
    if "elasticsearch" in names and any(service.kind == "opensearch" for service in services):
        names = names - {"elasticsearch"}
        yield "The project uses Elasticsearch; the sandbox has OpenSearch in its place."
    if names:
        yield f"The sandbox cannot run these services of the project: {', '.join(sorted(names))}."


def _services(
    file: ProjectFile,
    ci: CiSetup,
    compose: Compose,
    added: Sequence[Service],
    variables: Sequence[Mapping[str, str]],
) -> tuple[Service, ...]:
    named = [entry.service for entry in file.services or ()]
    needed = {service.kind for service in (*named, *ci.services, *added)}
    composed = (s for s in compose.services if s.kind in needed or not KINDS[s.kind].starts_slowly)
    found = [*ci.services, *composed, *services_addressed(variables[0]), *added]
    if file.services is not None:
        protocols = {service.protocol for service in named}
        found = [*named, *(service for service in found if service.protocol in protocols)]
    services = merged(found)
    return merged([*services, *(each for env in variables for each in details_in(env, services))])


def _variables(
    top: TreeFolder,
    ci: CiSetup,
    compose: Compose,
    dotenv: Mapping[str, str],
    repairs: Sequence[Repair],
) -> dict[str, str]:
    def in_file(path: str) -> dict[str, str]:
        return plain_variables(text_or_example(path, top, dotenv))

    containers = sorted(compose.own_containers.keys() & ci.containers)
    weakest_first = (
        *(in_file(each.name) for each in repairs if each.kind is RepairKind.VARIABLES_FILE),
        *(_container_values(compose) for r in repairs if r.kind is RepairKind.COMPOSE_VARIABLES),
        *map(in_file, ci.env_files),
        *(for_the_sandbox(compose.own_containers[name].env) for name in containers),
        {each.name: each.value for each in repairs if each.kind is RepairKind.VARIABLE},
        ci.env,
    )
    return {name: value for each in weakest_first for name, value in each.items()}


def _container_values(compose: Compose) -> dict[str, str]:
    """But for those that choose which code and settings are loaded."""
    return {
        n: v for n, v in for_the_sandbox(compose.env).items() if n not in (SETTINGS, "PYTHONPATH")
    }


def _making_file(path: str) -> str:
    """A patch may move its folder."""
    folder, file = (shlex.quote(f"./{each}") for each in (posixpath.dirname(path), path))
    return f"mkdir -p {folder} && touch {file}"


def _from_root(command: str, folder: str, env: Mapping[str, str]) -> str:
    assignments = "".join(f"{name}={shlex.quote(value)} " for name, value in env.items())
    return in_folder(folder, assignments + command)
