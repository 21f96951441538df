"""Whole delegations over stdio with an instant model, beside what one would do by hand.

python -m benchmarks.delegation [--json]
"""

import subprocess
import time
from contextlib import closing
from itertools import count

import docker

from benchmarks.rig import paired, rig, seconds, show
from benchmarks.worktrees import git, make_repository
from orchestrator.demo.model_server import HttpRequest, Turn, call, calls
from orchestrator.sandbox.engine import STORE_LABEL
from tests.support.product import BUGGY, FINISH, FIX, USUAL_REPEATS, ProductFixture, eventually

# The default settings. Line evidence follows the verdict, so without it a run ends with that.
TO_THE_VERDICT = {"gate": USUAL_REPEATS, "line_evidence": {"enabled": False}}
_numbers = count()


def settled(product: ProductFixture) -> None:
    """So that neither side pays for removing the other's containers."""
    eventually(lambda: not product.containers())


def to_verdict(product: ProductFixture, *, edited: bool) -> dict[str, float]:
    """`edited`: the user's files change between delegations, so no baseline is cached."""
    product.script(
        lambda request: FINISH if request.messages[-1]["role"] == "tool" else FIX, **TO_THE_VERDICT
    )
    host = product.serve()
    host.work()
    image = product.json("check")["image"]
    with closing(docker.from_env()) as client:
        volumes = client.volumes.list(filters={"label": f"{STORE_LABEL}={product.store_id}"})
    installed = min((volume.name for volume in volumes), key=len)
    bare = [
        *("docker", "run", "--rm", "--network", "none", "-w", "/workspace"),
        *("-v", f"{product.project}:/workspace:ro", "-v", f"{installed}:/deps/python:ro", image),
        *("/deps/python/venv/bin/python", "-m", "pytest", "-p", "no:cacheprovider"),
    ]

    def ours() -> float:
        if edited:
            (product.project / "calc.py").write_text(f"{BUGGY['calc.py']}# {next(_numbers)}\n")
        started = time.perf_counter()
        assert host.work()[1]["gate"]["verdict"] == "proven"
        elapsed = time.perf_counter() - started
        settled(product)
        return elapsed

    def test_twice() -> None:
        for _ in range(2):
            assert b"1 failed, 1 passed" in subprocess.run(bare, capture_output=True).stdout

    return paired(ours, lambda: seconds(test_twice), 7)


def to_first_tool_result(product: ProductFixture) -> dict[str, float]:
    root, answered = product.folder / "large", []
    make_repository(root, 20_000)

    def look(request: HttpRequest) -> Turn:
        if request.messages[-1]["role"] != "tool":
            return calls(call("read_file", path="package0/module0.py"))
        answered.append(time.perf_counter())
        return FINISH

    product.script(look, retry={"max_attempts": 1})
    host = product.serve()

    def ours() -> float:
        (root / "package0/module0.py").write_text(f"edited = {next(_numbers)}\n")
        answered.clear()
        started = time.perf_counter()
        host.work(workspace=str(root))
        settled(product)
        return answered[0] - started

    def add_worktree() -> None:
        git(root, "worktree", "add", "-q", "--detach", str(product.folder / f"w{next(_numbers)}"))

    return paired(ours, lambda: seconds(add_worktree), 5)


def main() -> None:
    with rig() as product:
        figures = {
            "call_to_verdict_s": to_verdict(product, edited=False),
            "call_to_verdict_after_an_edit_s": to_verdict(product, edited=True),
            "call_to_first_tool_result_on_20000_files_s": to_first_tool_result(product),
        }
    show(figures)


if __name__ == "__main__":
    main()
