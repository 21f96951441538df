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
        executor = dig(job, "executor", "name") or job.get("executor")
        job = table(document, "executors", str(executor)) | job
        if "macos" not in job:
            yield _job(document, name, job)


def _job(document: Any, name: str, job: Mapping[str, Any]) -> CiJob:
    def text(value: Any) -> str:
        def default(found: re.Match[str]) -> str:
            given = dig(job, "parameters", found[1] or "", "default")
            return given if isinstance(given, str) else UNKNOWN

        return _PARAMETER.sub(default, value) if isinstance(value, str) else ""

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
