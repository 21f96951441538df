"""The services of a project's compose files, and the variables that its own containers get."""

import posixpath
import re
import shlex
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

from orchestrator.environments.ci.job import as_list, read_yaml
from orchestrator.environments.dockerfiles import default_command, variables_set_in
from orchestrator.environments.services.containers import not_offered, service_of_container
from orchestrator.environments.services.init_scripts import copies_in, init_scripts
from orchestrator.environments.services.service import Service
from orchestrator.environments.variable_files import text_or_example
from orchestrator.environments.variables import NAME, read_dotenv, substitute
from orchestrator.toolchains.folders import TreeFolder, join
from orchestrator.toolchains.manifests import dig, table
from orchestrator.toolchains.shell import TASK_FILES
from orchestrator.workspace.withholding.sandbox_files import is_for_deployment

_NAMES = ("*compose*.yml", "*compose*.yaml", "local.yml")
_FOLDERS = ("", "docker", "tests", "test", ".devcontainer", "dev", "ci", ".ci")
_MOST_FILES = 8


@dataclass(frozen=True, slots=True)
class OwnContainer:
    """One that is no service, so that it may run the project's code."""

    env: Mapping[str, str]
    command: str


@dataclass(frozen=True, slots=True, kw_only=True)
class Compose:
    """What the compose files for development and tests say."""

    services: tuple[Service, ...] = ()
    env: Mapping[str, str] = field(default_factory=dict)
    """The variables of the containers that are built from the project."""
    own_containers: Mapping[str, OwnContainer] = field(default_factory=dict)
    """By each of their names."""
    not_offered: tuple[str, ...] = ()
    """Servers that the sandbox cannot run, by name."""


def read_compose(top: TreeFolder, roots: Sequence[str], dotenv: Mapping[str, str]) -> Compose:
    """`dotenv` holds the text of each `.env` file that the sandbox gets, by its path."""
    services, others, env = [], list[str](), dict[str, str]()
    own_containers: dict[str, OwnContainer] = {}
    for folder, containers in _containers(top, roots).items():
        known = read_dotenv(dotenv.get(join(folder, ".env"), ""))
        for name, container in containers.items():
            own = _environment(container, folder, known, top, dotenv)
            image = substitute(str(container.get("image") or ""), known, "")
            context, dockerfile = _build_of(container, folder, top)
            image = _base_image(dockerfile) if "build" in container else image
            service = _service(name, image, container, variables_set_in(dockerfile) | own, known)
            for each in () if service else (name, str(container.get("container_name") or name)):
                own_containers.setdefault(each, OwnContainer(own, _command(container, dockerfile)))
            if not _is_started(container, known):
                continue
            if service:
                given = [*copies_in(dockerfile, context), *_mounts(container, folder)]
                scripts = init_scripts(given, top)
                services.append(replace(service, init_scripts=tuple(scripts)))
            elif "build" in container:
                env = own | env
            else:
                others.append(image)
    return Compose(
        services=tuple(services),
        env=env,
        own_containers=own_containers,
        not_offered=not_offered(others),
    )


def _containers(top: TreeFolder, roots: Sequence[str]) -> dict[str, dict[str, dict[str, Any]]]:
    """By folder and name. The files of one folder add to each other, as an override file does."""
    folders = {join(root, folder) for root in ("", *roots) for folder in _FOLDERS}
    paths = [path for path in top.find(*_NAMES) if posixpath.dirname(path) in folders]
    paths = [path for path in paths if not is_for_deployment(posixpath.basename(path))]
    paths = paths or _named_by_a_task(top)
    found: dict[str, dict[str, dict[str, Any]]] = {}
    for path in sorted(paths, key=lambda path: (path.count("/"), len(path)))[:_MOST_FILES]:
        containers = found.setdefault(posixpath.dirname(path), {})
        for name, container in table(read_yaml(top, path), "services").items():
            earlier, later = containers.get(name, {}), table(container)
            lists = {
                k: as_list(earlier.get(k)) + as_list(later.get(k)) for k in ("ports", "volumes")
            }
            variables = _pairs(earlier.get("environment")) | _pairs(later.get("environment"))
            containers[name] = earlier | later | lists | {"environment": variables}
    return found


def _named_by_a_task(top: TreeFolder) -> list[str]:
    """In a variable, or in a command for tests. Any other task may be one that deploys."""
    text = top.all_text(*(f"/{name}" for name in (*TASK_FILES["make"], *TASK_FILES["just"])))
    lines = re.findall(r"(?m)^[\w-]+ *[:?]?=[^#\n]*|^[ \t][^#\n]*test[^#\n]*", text)
    words = {join(word.lstrip("/")) for word in re.findall(r"[\w./-]+", " ".join(lines))}
    return [path for path in top.find(*_NAMES) if path in words and not is_for_deployment(path)]


def _is_started(container: Mapping[str, Any], known: Mapping[str, str]) -> bool:
    profiles, active = as_list(container.get("profiles")), known.get("COMPOSE_PROFILES", "")
    return not profiles or any("test" in str(p) or p in active.split(",") for p in profiles)


def _command(container: Mapping[str, Any], dockerfile: str) -> str:
    command = container.get("command")
    if not (command or container.get("entrypoint")):
        return default_command(dockerfile, str(dig(container, "build", "target") or ""))
    return shlex.join(map(str, command)) if isinstance(command, list) else str(command or "")


def _pairs(environment: Any) -> dict[str, str]:
    if isinstance(environment, dict):
        return {name: value for name, value in environment.items() if isinstance(value, str)}
    return dict(e.split("=", 1) for e in as_list(environment) if isinstance(e, str) and "=" in e)


def _environment(
    container: Mapping[str, Any],
    folder: str,
    known: Mapping[str, str],
    top: TreeFolder,
    dotenv: Mapping[str, str],
) -> dict[str, str]:
    env: dict[str, str] = {}
    for entry in as_list(container.get("env_file")):
        path = join(folder, str(dig(entry, "path") or entry))
        env |= read_dotenv(text_or_example(path, top, dotenv))
    env |= {name: substitute(value, known, "") for name, value in container["environment"].items()}
    return {n: v for n, v in env.items() if v and NAME.fullmatch(n) and "\0" not in v}


def _build_of(container: Mapping[str, Any], folder: str, top: TreeFolder) -> tuple[str, str]:
    """The folder that it is built from, and the text of its Dockerfile, if it has those."""
    if "build" not in container:
        return "", ""
    build = container["build"]
    context = join(folder, build if isinstance(build, str) else str(dig(build, "context") or "."))
    return context, top.text(join(context, str(dig(build, "dockerfile") or "Dockerfile")))


def _base_image(dockerfile: str) -> str:
    """Projects often add a script or two to a database's image."""
    return ["", *re.findall(r"^FROM\s+(\S+)", dockerfile, re.MULTILINE | re.IGNORECASE)][-1]


def _service(
    name: str,
    image: str,
    container: Mapping[str, Any],
    env: Mapping[str, str],
    known: Mapping[str, str],
) -> Service | None:
    aliases = [
        a for net in table(container, "networks").values() for a in as_list(dig(net, "aliases"))
    ]
    hosts = (name, container.get("hostname"), container.get("container_name"), *aliases)
    ports = [substitute(p, known, "") if isinstance(p, str) else p for p in container["ports"]]
    return service_of_container(
        image,
        hosts=[host for host in hosts if isinstance(host, str)],
        env=env,
        ports=ports,
        command=substitute(" ".join(map(str, as_list(container.get("command")))), known, ""),
    )


def _mounts(container: Mapping[str, Any], folder: str) -> Iterator[tuple[str, str]]:
    """The source and the target of each volume."""
    for volume in container["volumes"]:
        source, _, target = str(volume).partition(":")
        source, target = dig(volume, "source") or source, dig(volume, "target") or target
        yield join(folder, str(source)), str(target).partition(":")[0]
