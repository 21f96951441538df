"""The jobs of a .circleci/config.yml that run in Docker images. Orbs are not read."""

import re
from collections.abc import Iterator, Mapping
from itertools import islice
from typing import Any

from orchestrator.environments.ci.job import CiJob, Step, as_list, read_yaml, version_in_image
from orchestrator.environments.services.containers import not_offered, service_of_container
from orchestrator.environments.variables import UNKNOWN
from orchestrator.toolchains.folders import TreeFolder
from orchestrator.toolchains.manifests import dig, items, table

_FILE = ".circleci/config.yml"
_PARAMETER = re.compile(r"<< *(?:parameters\.([\w-]+)|[\w.-]+) *>>")
_MOST_JOBS = 40
_MOST_STEPS = 200


def circleci_jobs(top: TreeFolder) -> Iterator[CiJob]:
    document = read_yaml(top, _FILE)
    for name in islice(table(document, "jobs"), _MOST_JOBS):
        job = table(document, "jobs", name)
        values = _defaults(job) | _first_call(document, name)
        call = job.get("executor")
        executor = table(document, "executors", _filled(dig(call, "name") or call, values))
        passed = {key: _filled(value, values) for key, value in table(call).items()}
        if "macos" not in executor | job:
            yield _job(document, name, executor | job, _defaults(executor) | values | passed)


def _defaults(holder: Mapping[str, Any]) -> dict[str, Any]:
    return {name: dig(each, "default") for name, each in table(holder, "parameters").items()}


def _first_call(document: Any, name: str) -> dict[str, Any]:
    """The parameters that a workflow gives the job. Of a matrix, the first combination counts."""
    entries = (
        each for flow in table(document, "workflows").values() for each in items(flow, "jobs")
    )
    call = next((table(each, name) for each in entries if table(each, name)), {})
    matrix = table(call, "matrix", "parameters")
    return call | {key: next(iter(as_list(values)), None) for key, values in matrix.items()}


def _filled(text: Any, values: Mapping[str, Any]) -> str:
    def value(found: re.Match[str]) -> str:
        given = values.get(found[1] or "")
        return given if isinstance(given, str) and "<<" not in given else UNKNOWN

    return _PARAMETER.sub(value, text) if isinstance(text, str) else ""


def _job(document: Any, name: str, job: Mapping[str, Any], values: Mapping[str, Any]) -> CiJob:
    def text(value: Any) -> str:
        return _filled(value, values)

    def variables(holder: Any) -> dict[str, str]:
        listed = as_list(dig(holder, "environment"))
        return {n: text(value) for each in listed for n, value in table(each).items()}

    first, *others = items(job, "docker") or [{}]
    images = [text(dig(each, "image")) for each in others]
    services = (
        service_of_container(image, hosts=(text(dig(each, "name")),), env=variables(each))
        for each, image in zip(others, images, strict=True)
    )
    runs = (dig(step, "run") for step in islice(_steps(document, job), _MOST_STEPS))
    return CiJob(
        file=_FILE,
        name=name,
        env=variables(first) | variables(job),
        versions=version_in_image(text(dig(first, "image"))),
        services=tuple(filter(None, services)),
        steps=tuple(
            Step(script=text(dig(run, "command") or run), env=variables(run)) for run in runs if run
        ),
        not_offered=not_offered(images),
        is_read_in_full=False,
    )


def _steps(document: Any, job: Mapping[str, Any]) -> Iterator[Any]:
    """With those of the file's own commands in place of their names."""
    for step in items(job, "steps"):
        name = next(iter(step), "") if isinstance(step, dict) else step
        yield from items(document, "commands", str(name), "steps") or [step]
