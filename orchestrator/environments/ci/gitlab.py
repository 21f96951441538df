"""The jobs of a .gitlab-ci.yml. Files that it includes from elsewhere are not read."""

from collections.abc import Iterator, Mapping
from typing import Any

from orchestrator.domain.tools import WORKSPACE
from orchestrator.environments.ci.job import (
    CiJob,
    Step,
    as_list,
    read_yaml,
    script_lines,
    version_in_image,
)
from orchestrator.environments.services.containers import not_offered, service_of_container
from orchestrator.environments.variables import UNKNOWN, substitute
from orchestrator.toolchains.folders import TreeFolder, join
from orchestrator.toolchains.manifests import dig, table

_FILE = ".gitlab-ci.yml"
_MOST_PARENTS = 20
_MOST_JOBS = 100
_INHERITED = ("image", "services", "before_script")


def gitlab_jobs(top: TreeFolder) -> Iterator[CiJob]:
    document = dict(table(read_yaml(top, _FILE)))
    for entry in as_list(document.get("include"))[:_MOST_PARENTS]:
        if isinstance(path := dig(entry, "local") or entry, str):
            document = table(read_yaml(top, join(path.lstrip("/")))) | document
    defaults = {key: document[key] for key in _INHERITED if key in document}
    defaults |= table(document, "default") | {"variables": table(document, "variables")}
    for name in [name for name in document if not name.startswith(".")][:_MOST_JOBS]:
        job = _over(defaults, _with_parents(document, name))
        if "script" in job and "windows" not in str(job.get("tags")):
            yield _job(name, job)


def _with_parents(document: Mapping[str, Any], name: str) -> dict[str, Any]:
    job: dict[str, Any] = {}
    waiting = [name]
    for _ in range(_MOST_PARENTS):
        if waiting:
            parent = table(document, str(waiting.pop()))
            job = _over(parent, job)
            waiting += as_list(parent.get("extends"))
    return job


def _over(below: Mapping[str, Any], above: Mapping[str, Any]) -> dict[str, Any]:
    return {**below, **above, "variables": table(below, "variables") | table(above, "variables")}


def _job(name: str, job: Mapping[str, Any]) -> CiJob:
    matrix = table(next(iter(as_list(dig(job, "parallel", "matrix"))), None))
    given = table(job, "variables") | {key: [*as_list(v), ""][0] for key, v in matrix.items()}
    env: dict[str, str] = {}
    for key, value in given.items():
        text = dig(value, "value") or value
        if isinstance(text, str):
            env[key] = substitute(text, {"CI_PROJECT_DIR": WORKSPACE, **env})
    services = []
    for entry in as_list(job.get("services")):
        image = _image(entry, env)
        path = image.partition(":")[0]
        hosts = (*str(dig(entry, "alias") or "").replace(",", " ").split(), path.replace("/", "-"))
        own = {k: v for k, v in table(entry, "variables").items() if isinstance(v, str)}
        command = " ".join(map(str, as_list(dig(entry, "command"))))
        services.append(service_of_container(image, hosts=hosts, env=env | own, command=command))
    lines = [*script_lines(job.get("before_script")), *script_lines(job.get("script"))]
    return CiJob(
        file=_FILE,
        name=name,
        env=env,
        versions=version_in_image(_image(job.get("image"), env)),
        services=tuple(filter(None, services)),
        steps=(Step(script="\n".join(lines)),),
        variants=(Step(script="\n".join(lines), env=dict.fromkeys(matrix, UNKNOWN)),),
        not_offered=not_offered(_image(entry, env) for entry in as_list(job.get("services"))),
        checks_changes=job.get("when") != "manual",
    )


def _image(entry: Any, env: Mapping[str, str]) -> str:
    name = dig(entry, "name") or entry
    return substitute(name, env) if isinstance(name, str) else ""
