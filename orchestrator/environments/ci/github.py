"""The jobs of GitHub workflows."""

import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field, replace
from itertools import islice, product
from typing import Any

from orchestrator.domain.tools import WORKSPACE
from orchestrator.environments.ci.expressions import Contexts, expand, may_hold, value_of
from orchestrator.environments.ci.job import CiJob, Step, as_list, read_yaml, version_in_image
from orchestrator.environments.services.containers import (
    not_offered,
    published_ports,
    service_of_container,
)
from orchestrator.environments.services.service import Service
from orchestrator.environments.variables import UNKNOWN
from orchestrator.toolchains.folders import TreeFolder, join
from orchestrator.toolchains.manifests import dig, items, table

_MOST_WORKFLOWS = 40
_MOST_JOBS = 40
_MOST_COMBINATIONS = 64
_TAKES_ARGUMENTS = re.compile(r"actions-rs/(cargo)@|(snyk)/actions/")
_MOST_STEPS = 200
_NOT_LINUX = re.compile(r"windows|macos|darwin", re.IGNORECASE)
_ON_CHANGES = {"push", "pull_request", "pull_request_target", "merge_group", "workflow_call"}
_VERSION_INPUTS = {
    "python-version": "python", "node-version": "node", "go-version": "go", "java-version": "jvm",
    "dotnet-version": "dotnet", "ruby-version": "ruby", "elixir-version": "elixir",
    "toolchain": "rust",
}  # fmt: skip
_SERVICE_ACTION = re.compile(r"postgres|mysql|mariadb|redis|valkey|mongo|memcached|opensearch")
_RUNNER = {
    "runner": {"os": "Linux", "arch": "X64", "temp": "/tmp"},
    "github": {
        "workspace": WORKSPACE,
        "event_name": "pull_request",
        "run_id": "1",
        "run_number": "1",
        "run_attempt": "1",
    },
}


def github_jobs(top: TreeFolder) -> Iterator[CiJob]:
    for path in top.find("/.github/workflows/*.yml", "/.github/workflows/*.yaml")[:_MOST_WORKFLOWS]:
        workflow = read_yaml(top, path)
        for name, job in islice(table(workflow, "jobs").items(), _MOST_JOBS):
            if isinstance(job, dict) and (read := _job(top, path, name, workflow, job)):
                yield read


def _job(top: TreeFolder, path: str, name: str, workflow: Any, job: Any) -> CiJob | None:
    inputs = _defaults(table(workflow, "on", "workflow_call", "inputs"))
    readings = []
    for matrix in _combinations(dig(job, "strategy", "matrix")):
        contexts = {**_RUNNER, "matrix": matrix, "inputs": inputs, "env": {}, "job": _ports(job)}
        runners = " ".join(expand(each, contexts) for each in as_list(job.get("runs-on")))
        if not _NOT_LINUX.search(runners):
            readings.append(_read(top, workflow, job, contexts))
    if not readings:
        return None
    first, triggers = readings[0], dig(workflow, "on")
    return CiJob(
        file=path,
        name=name,
        title=expand(job.get("name"), {}),
        env=first.env,
        versions={
            toolchain: tuple(v for each in readings for v in each.versions.get(toolchain, ()))
            for toolchain in first.versions
        },
        services=tuple(first.services),
        steps=tuple(first.steps),
        variants=tuple(
            replace(step, env={**each.env, **step.env})
            for each in readings[1:]
            for step in each.steps
            if step not in first.steps or (each.env != first.env and "$" in step.script)
        ),
        not_offered=not_offered(
            str(dig(each, "image")) for each in table(job, "services").values()
        ),
        checks_changes=any(each in _ON_CHANGES for each in _names(triggers)),
    )


def _names(triggers: Any) -> list[str]:
    listed = list(triggers) if isinstance(triggers, dict) else as_list(triggers)
    return [each for each in listed if isinstance(each, str)]


def _combinations(matrix: Any) -> list[dict[str, Any]]:
    if not isinstance(matrix, dict):
        return [{}] if matrix is None else [{"": UNKNOWN}]
    axes = {
        key: as_list(value_of(values, {}))
        for key, values in matrix.items()
        if key not in ("include", "exclude")
    }
    # Windows and macOS would use up the combinations that are looked at.
    axes = {k: [v for v in vs if not _NOT_LINUX.match(str(v))] or vs for k, vs in axes.items()}
    rows = islice(product(*axes.values()), _MOST_COMBINATIONS) if axes else ()
    excluded = [each for each in items(matrix, "exclude") if isinstance(each, dict)]
    combinations = [dict(zip(axes, row, strict=True)) for row in rows]
    combinations = [c for c in combinations if not any(_agrees(c, e, e) for e in excluded)]
    added = []
    for extra in items(matrix, "include")[:_MOST_COMBINATIONS]:
        if isinstance(extra, dict):
            matching = [c for c in combinations if _agrees(c, extra, axes.keys() & extra.keys())]
            for combination in matching:
                combination.update(extra)
            added += [] if matching else [extra]
    return combinations + added


def _agrees(combination: Mapping[str, Any], other: Mapping[str, Any], keys: Any) -> bool:
    return all(combination.get(key) == other[key] for key in keys)


def _ports(job: Any) -> dict[str, Any]:
    """For `job.services.NAME.ports`. Where GitHub would pick a free port, the usual one serves."""
    return {
        "services": {
            name: {"ports": {str(i): str(o) for o, i in published_ports(dig(service, "ports"))}}
            for name, service in table(job, "services").items()
        }
    }


def _defaults(inputs: Mapping[str, Any]) -> dict[str, str]:
    return {
        name: expand(dig(each, "default") or "", {}) if dig(each, "required") != "true" else UNKNOWN
        for name, each in inputs.items()
    }


@dataclass(slots=True)
class _Reading:
    """What one combination of a job's matrix does."""

    env: dict[str, str]
    versions: dict[str, list[str]] = field(default_factory=dict)
    services: list[Service] = field(default_factory=list)
    steps: list[Step] = field(default_factory=list)
    steps_seen: int = 0


def _read(top: TreeFolder, workflow: Any, job: Any, contexts: Contexts) -> _Reading:
    env: dict[str, str] = {}
    for level in (workflow, job, job.get("container")):
        env |= _expanded(table(level, "env"), {**contexts, "env": env})
    contexts, reading = {**contexts, "env": env}, _Reading(env)
    image = expand(dig(job, "container", "image") or job.get("container"), contexts)
    reading.versions = {name: [*tags] for name, tags in version_in_image(image).items()}
    for host, container in table(job, "services").items():
        service = service_of_container(
            expand(dig(container, "image"), contexts),
            hosts=(host,),
            env=_known(_expanded(table(container, "env"), contexts)),
            ports=[expand(port, contexts) for port in items(container, "ports")],
            command=expand(dig(container, "command"), contexts),
        )
        reading.services += [service] if service else []
    folders = (dig(level, "defaults", "run", "working-directory") for level in (job, workflow))
    folder = expand(next(filter(None, folders), ""), contexts)
    _read_steps(top, items(job, "steps"), folder, contexts, reading)
    return reading


def _read_steps(
    top: TreeFolder, steps: list[Any], folder: str, contexts: Contexts, reading: _Reading
) -> None:
    for step in steps:
        reading.steps_seen += 1
        if reading.steps_seen > _MOST_STEPS:  # an action may use itself
            return
        if not isinstance(step, dict) or not may_hold(step.get("if"), contexts):
            continue
        action, given = expand(step.get("uses"), contexts), _expanded(table(step, "with"), contexts)
        if script := expand(step.get("run") or _script_of_action(action, given), contexts):
            own = expand(step.get("working-directory"), contexts) or folder
            if str(step.get("shell", "bash")).startswith(("bash", "sh")):
                env = _expanded(table(step, "env"), contexts)
                place = join(own.removeprefix(WORKSPACE).lstrip("/"))
                reading.steps.append(Step(script=script, folder=place, env=env))
        elif action.startswith("./"):
            paths = [join(action, name) for name in ("action.yml", "action.yaml")]
            definition = read_yaml(top, next(filter(top.has, paths), ""))
            inner = {**contexts, "inputs": _defaults(table(definition, "inputs")) | given}
            _read_steps(top, items(definition, "runs", "steps"), "", inner, reading)
        else:
            if file := given.get("python-version-file", "").removeprefix("./"):
                named = top.text(file) if file.endswith("python-version") else ""
                given = {"python-version": named, **given} if named else given
            _read_action(action, given, reading)


def _script_of_action(action: str, given: Mapping[str, str]) -> str | None:
    """Some actions take a whole script, and some only the arguments of their own program."""
    if program := _TAKES_ARGUMENTS.match(action):
        return f"{program[1] or program[2]} {given.get('command', '')} {given.get('args', '')}"
    return given.get("run") or given.get("command")


def _read_action(action: str, given: Mapping[str, str], reading: _Reading) -> None:
    name, _, ref = action.lower().partition("@")
    for key in _VERSION_INPUTS.keys() & given.keys():
        reading.versions.setdefault(_VERSION_INPUTS[key], []).extend(given[key].split())
    if name.endswith("/rust-toolchain") and "toolchain" not in given:
        reading.versions.setdefault("rust", []).append(ref)
    if "apt" in name and "packages" in given:
        packages = " ".join(given["packages"].split())
        reading.steps.append(Step(script=f"apt-get install {packages}"))
    if kind := _SERVICE_ACTION.search(name.rpartition("/")[2]):
        reading.services += filter(None, [_service_of_action(kind[0], _known(given))])


def _service_of_action(kind: str, given: Mapping[str, str]) -> Service | None:
    """The actions that start a service name their inputs alike, as in `postgresql user`."""

    def input_for(*endings: str) -> str:
        return next((v for key, v in given.items() if key.lower().endswith(endings)), "")

    env = {
        "USER": input_for("user", "username"),
        "PASSWORD": input_for("password"),
        "DB": input_for("db", "database"),
    }
    return service_of_container(
        f"{kind}:{input_for('version')}",
        env={f"{kind.upper()}_{name}": value for name, value in env.items() if value},
        ports=[f"{port}:{port}"] if (port := input_for("port")) else [],
        command=f"--replSet {name}" if (name := input_for("replica-set")) else "",
    )


def _known(values: Mapping[str, str]) -> dict[str, str]:
    return {name: value for name, value in values.items() if UNKNOWN not in value}


def _expanded(values: Mapping[str, Any], contexts: Contexts) -> dict[str, str]:
    return {name: expand(value, contexts) for name, value in values.items()}
