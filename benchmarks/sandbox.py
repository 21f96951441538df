"""A sandbox's start and one command in it, beside peers on the same image in the same run.

Needs the `benchmarks` dependency group. From the repository's root:

    python -m benchmarks.sandbox [--json]
"""

import argparse
import inspect
import json
import logging
import os
import secrets
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager
from pathlib import Path
from typing import Any

import anyio

from orchestrator.config.paths import Paths
from orchestrator.config.sandbox import SandboxSettings
from orchestrator.sandbox.engine import Engine, Tenant
from orchestrator.sandbox.engine_pool import EnginePool
from orchestrator.sandbox.images.catalogue import Recipe, ensure_custom_image, ensure_image
from orchestrator.sandbox.spec import ContainerSpec
from orchestrator.workspace.location import locate
from orchestrator.workspace.trees import TreeStore
from orchestrator.workspace.worktrees.worktree import Worktree
from sandbox_tools.secret_files import SecretFiles

Action = Callable[[], Any]

WITH_SWE_REX = (
    "FROM {base}\nRUN python3 -m venv /opt/rex && /opt/rex/bin/pip install 'swe-rex>=1.4,<2'"
)


def docker(*arguments: str) -> str:
    done = subprocess.run(["docker", *arguments], check=True, capture_output=True, text=True)
    return done.stdout.strip()


def say(message: str) -> None:
    print(message, file=sys.stderr)


async def milliseconds(action: Action) -> float:
    started = time.perf_counter()
    if inspect.isawaitable(result := action()):
        await result
    return (time.perf_counter() - started) * 1000


@asynccontextmanager
async def mini_swe_agent(image: str) -> AsyncIterator[Action]:
    os.environ["MSWEA_SILENT_STARTUP"] = "1"
    from minisweagent.environments.docker import DockerEnvironment

    environment = DockerEnvironment(image=image, logger=logging.getLogger("unheard"))
    try:
        assert environment.execute({"command": "true"})["returncode"] == 0
        yield lambda: environment.execute({"command": "true"})
    finally:
        docker("rm", "--force", environment.container_id)
        environment.container_id = None


@asynccontextmanager
async def swe_rex(image: str) -> AsyncIterator[Action]:
    """Started here, since its own deployment would publish the port on every interface."""
    from swerex.runtime.abstract import Command
    from swerex.runtime.remote import RemoteRuntime

    token = secrets.token_hex(16)
    server = ("/opt/rex/bin/swerex-remote", "--auth-token", token)
    container = docker("run", "--detach", "--publish", "127.0.0.1::8000", image, *server)
    try:
        port = int(docker("port", container, "8000").rpartition(":")[2])
        runtime = RemoteRuntime(host="http://127.0.0.1", port=port, auth_token=token)
        await runtime.wait_until_alive(timeout=120)
        yield lambda: runtime.execute(Command(command="true", shell=True, check=True))
    finally:
        docker("rm", "--force", container)


async def time_starts(
    engine: Engine, spec: ContainerSpec, worktree: Worktree, rounds: int
) -> dict[str, float]:
    ours, bare = [], []
    for _ in range(rounds):
        started = time.perf_counter()
        async with engine.open(spec, worktree) as sandbox:
            await sandbox.run("true", 60)
            ours.append((time.perf_counter() - started) * 1000)
        await anyio.sleep(1)  # so that our container's removal does not slow the peer
        run = ("run", "--rm", "--network", "none", spec.image, "true")
        bare.append(await milliseconds(lambda run=run: docker(*run)))
    return {"ours": statistics.median(ours), "docker_run": statistics.median(bare)}


async def time_commands(
    engine: Engine, spec: ContainerSpec, worktree: Worktree, rounds: int
) -> dict[str, float]:
    async with (
        engine.open(spec, worktree) as sandbox,
        mini_swe_agent(spec.image) as mini,
        swe_rex(spec.image) as rex,
    ):
        actions = {"ours": lambda: sandbox.run("true", 60), "mini_swe_agent": mini, "swe_rex": rex}
        samples: dict[str, list[float]] = {name: [] for name in actions}
        for _ in range(rounds):
            for name, action in actions.items():
                samples[name] += [await milliseconds(action) for _ in range(10)]
    return {name: statistics.median(times) for name, times in samples.items()}


async def measure(folder: Path, rounds: int) -> dict[str, Any]:
    paths = Paths.under(folder / "data")
    (folder / "project").mkdir()
    (folder / "project/app.py").write_text("answer = 42\n")
    store = TreeStore(paths, locate(folder / "project"), SecretFiles())
    engine = await EnginePool(SandboxSettings(), paths, Tenant("benchmark", "benchmark")).pick()
    base = await ensure_image(engine, Recipe("base"), say)
    dockerfile = WITH_SWE_REX.format(base=base)
    spec = ContainerSpec(await ensure_custom_image(engine, say, dockerfile=dockerfile))
    with store.lease(store.snapshot().tree, purpose="expert") as worktree:
        command = await time_commands(engine, spec, worktree, rounds)
        start = await time_starts(engine, spec, worktree, rounds)
    return {
        **{f"command_ms_{name}": value for name, value in command.items()},
        **{f"start_ms_{name}": value for name, value in start.items()},
        "times_faster_than_mini_swe_agent": command["mini_swe_agent"] / command["ours"],
        "times_faster_than_swe_rex": command["swe_rex"] / command["ours"],
        "start_over_docker_run": start["ours"] / start["docker_run"],
        "load_average": os.getloadavg()[0],
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("--json", action="store_true")
    parser.add_argument("--rounds", type=int, default=9)
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        measured = anyio.run(measure, Path(folder), options.rounds)
    figures = {name: round(value, 2) for name, value in measured.items()}
    lines = (f"{name:36}{value:8}" for name, value in figures.items())
    print(json.dumps(figures) if options.json else "\n".join(lines))


if __name__ == "__main__":
    main()
