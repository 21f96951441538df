"""The job of a .travis.yml. Of its matrix, the first combination counts."""

import re
from collections.abc import Iterator, Mapping
from typing import Any

from orchestrator.environments.ci.job import CiJob, Step, as_list, read_yaml, script_lines
from orchestrator.environments.services.containers import not_offered, service_of_container
from orchestrator.toolchains.folders import TreeFolder
from orchestrator.toolchains.manifests import dig, table
from orchestrator.toolchains.python.packages import PythonPackage

_FILE = ".travis.yml"
_PHASES = ("before_install", "install", "before_script", "script")


def travis_jobs(top: TreeFolder) -> Iterator[CiJob]:
    """Only a Python project's, since elsewhere the job's command would be run."""
    document = table(read_yaml(top, _FILE))
    included = [
        table(entry)
        for key in ("jobs", "matrix")
        for entry in as_list(dig(document, key, "include"))
    ]
    # The file's own keys make a job unless they only serve those that it includes.
    first = {} if "python" in document else next(iter(included), {})
    job = {**document, **first}
    if job.get("language") != "python":
        return
    named = (str(v) for each in (document, *included) for v in as_list(each.get("python")))
    has_better_source = bool(PythonPackage(top).deployed_python)
    versions = tuple(v for v in named if re.fullmatch(r"3[\d.]+", v) and not has_better_source)
    images = [*map(str, as_list(job.get("services"))), *_addons(job)]
    packages = [str(name) for name in as_list(dig(job, "addons", "apt", "packages"))]
    lines = [f"apt-get install {' '.join(packages)}"] * bool(packages) + _exports(document, job)
    lines += (line for phase in _PHASES for line in script_lines(job.get(phase)))
    yield CiJob(
        file=_FILE,
        name="script",
        versions={"python": versions} if versions else {},
        services=tuple(
            filter(None, (service_of_container(image) for image in _with_versions_first(images)))
        ),
        steps=(Step(script="\n".join(lines)),),
        not_offered=not_offered(images),
        is_read_in_full=False,
    )


def _addons(job: Mapping[str, Any]) -> Iterator[str]:
    """The servers among them, written as images are."""
    for name in ("postgresql", "mariadb"):
        if isinstance(version := dig(job, "addons", name), str):
            yield f"{name}:{version}"


def _with_versions_first(images: list[str]) -> list[str]:
    names = (image.replace("redis-server", "redis") for image in images)
    return sorted(names, key=lambda name: ":" not in name)


def _exports(document: Mapping[str, Any], job: Mapping[str, Any]) -> list[str]:
    """Travis hands each entry to the shell, so one may set several variables."""
    env = job.get("env")
    matrix = (dig(env, "jobs") or dig(env, "matrix")) if isinstance(env, dict) else env
    entries = (*as_list(dig(document, "env", "global")), *as_list(matrix)[:1])
    return [f"export {assignment}" for entry in entries for assignment in _assignments(entry)]


def _assignments(entry: Any) -> list[str]:
    if isinstance(entry, str):
        return [entry]
    texts = {name: value for name, value in table(entry).items() if isinstance(value, str)}
    return [f'{n}="{v}"' for n, v in texts.items() if n != "secure" and '"' not in v]
