"""The jobs of a .circleci/config.yml that run in Docker images. Orbs are not read."""

import re
from collections.abc import Iterator, Mapping
from dataclasses import replace
from itertools import islice, product
from typing import Any

from orchestrator.environments.ci.job import CiJob, Step, as_list, read_yaml, version_in_image
from orchestrator.environments.services.containers import not_offered, service_of_container
from orchestrator.environments.variables import UNKNOWN
from orchestrator.toolchains.folders import TreeFolder
from orchestrator.toolchains.manifests import dig, items, table

_FILE = ".circleci/config.yml"
_PARAMETER = re.compile(r"<< *(?:(pipeline\.)?parameters\.([\w-]+)|[\w.-]+) *>>")
_MOST_JOBS = 40
_MOST_STEPS = 200
_MOST_COMBINATIONS = 12
_LONGEST_VALUE = 1_000
"""Of a parameter. Values that hold other values could grow without limit."""


def circleci_jobs(top: TreeFolder) -> Iterator[CiJob]:
    document = read_yaml(top, _FILE)
    pipeline = {f"pipeline.{name}": value for name, value in _defaults(table(document)).items()}
    for name in islice(table(document, "jobs"), _MOST_JOBS):
        job = table(document, "jobs", name)
        calls = (
            pipeline | _defaults(job) | _all_filled(c, pipeline) for c in _calls(document, name)
        )
        found = [each for call in calls if (each := _called(document, name, job, call))]
        if found:
            versions: dict[str, tuple[str, ...]] = {}
            for language, own in (item for each in found for item in each.versions.items()):
                versions[language] = tuple(dict.fromkeys((*versions.get(language, ()), *own)))
            yield replace(found[0], versions=versions)


def _defaults(holder: Mapping[str, Any]) -> dict[str, Any]:
    return {name: dig(each, "default") for name, each in table(holder, "parameters").items()}


def _calls(document: Any, name: str) -> Iterator[dict[str, Any]]:
    """The parameters of the job's first call in a workflow, for each combination of its matrix."""
    flows = table(document, "workflows").values()
    entries = (each for flow in flows for each in items(flow, "jobs"))
    call = table(next((e for e in entries if e == name or name in table(e)), None), name)
    matrix = table(call, "matrix", "parameters")
    combinations = product(*(as_list(values) or [None] for values in matrix.values()))
    for values in islice(combinations, _MOST_COMBINATIONS):
        yield call | dict(zip(matrix, values, strict=True))


def _called(
    document: Any, name: str, job: Mapping[str, Any], values: Mapping[str, Any]
) -> CiJob | None:
    call = job.get("executor")
    executor = table(document, "executors", _filled(dig(call, "name") or call, values))
    values = {**_defaults(executor), **values, **_all_filled(table(call), values)}
    whole = {**executor, **job}
    return None if "macos" in whole else _job(document, name, whole, values)


def _all_filled(given: Mapping[str, Any], values: Mapping[str, Any]) -> dict[str, Any]:
    return {
        n: _filled(text, values) if isinstance(text, str) else None for n, text in given.items()
    }


def _filled(text: Any, values: Mapping[str, Any]) -> str:
    def value(found: re.Match[str]) -> str:
        given = values.get(f"{found[1] or ''}{found[2]}")
        is_known = isinstance(given, str) and len(given) <= _LONGEST_VALUE and "<<" not in given
        return str(given) if is_known else UNKNOWN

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
        service_of_container(
            image,
            hosts=(text(dig(each, "name")),),
            env=variables(each),
            command=" ".join(map(text, as_list(dig(each, "command")))),
        )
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
