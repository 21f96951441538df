"""The gate's time to a verdict on real projects, as a multiple of a plain warm run of their tests.

python -m benchmarks.gate_speed MANIFEST [--rounds N] [--only PART] [--json]

MANIFEST is a JSON list of projects, each like this. An edit replaces text that occurs once.

    {"folder": "a git checkout", "plain": "the shell command that runs its tests here",
     "file": "a source file", "harmless": ["old", "new"], "breaking": ["old", "new"]}

Edits are made in the checkout, and are taken back afterwards.
"""

import argparse
import json
import os
import shutil
import signal
import statistics
import subprocess
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

import psutil

from benchmarks.delegation import TO_THE_VERDICT, settled, to_verdict
from benchmarks.rig import rig, seconds, show
from orchestrator.config.paths import Paths
from orchestrator.workspace.storage.objects import stores
from tests.support.product import ProductFixture
from tests.support.projects import make_repository

MANY_TESTS = {
    "calc.py": "def double(a):\n    return a * 2\n",
    **{
        f"tests/test_part_{part}.py": "import calc, pytest\n\n"
        "@pytest.mark.parametrize('number', range(500))\n"
        "def test_a_number_is_doubled(number):\n    assert calc.double(number) == 2 * number\n"
        for part in range(100)
    },
}


@dataclass(frozen=True)
class Project:
    """One entry of the manifest."""

    folder: str
    plain: str
    file: str
    harmless: Sequence[str]
    breaking: Sequence[str]

    @contextmanager
    def edited(self, edit: Sequence[str]) -> Iterator[None]:
        path, (old, new) = Path(self.folder, self.file), edit
        text = path.read_text()
        if text.count(old) != 1:
            raise SystemExit(f"{old!r} must occur once in {path}.")
        path.write_text(text.replace(old, new))
        try:
            yield
        finally:
            path.write_text(text)

    def run_plainly(self) -> None:
        subprocess.run(self.plain, shell=True, cwd=self.folder, check=True, capture_output=True)


def gate(product: ProductFixture, project: Project, *, fails: bool) -> float:
    """Seconds to the verdict, or if it `fails`, to the first word of a failing test."""
    started = time.perf_counter()
    process = product.start("gate", "--json", "--workspace", project.folder)
    for line in process.stderr:
        if fails and line.startswith("Failing"):
            taken = time.perf_counter() - started
            process.send_signal(signal.SIGINT)
            process.communicate()
            break
    else:
        report = json.loads(process.communicate()[0])
        taken = time.perf_counter() - started
        if (report.get("gate") or {}).get("verdict") != ("failed" if fails else "no-regression"):
            raise SystemExit(f"The result on {project.folder} is not the expected one: {report}")
    settled(product)
    return taken


def forget_all_but_the_install(product: ProductFixture) -> None:
    paths = Paths.under(product.data)
    for folder in (paths.data / "baselines", paths.worktrees, stores(paths)):
        if folder.exists():
            shutil.rmtree(folder)


def one_round(product: ProductFixture, project: Project) -> dict[str, float]:
    """Each gate run is set against the mean of two plain runs, on either side of the first two."""
    with project.edited(project.harmless):
        # The first plain run after an edit compiles it, as a user's would.
        before = seconds(project.run_plainly)
        forget_all_but_the_install(product)
        cold = gate(product, project, fails=False)
        warm = gate(product, project, fails=False)
        os.utime(Path(project.folder, project.file))
        plain = statistics.mean([before, seconds(project.run_plainly)])
    with project.edited(project.breaking):
        word = gate(product, project, fails=True)
    ratios = {"nothing_cached": cold, "base_unchanged": warm, "first_word": word}
    return {
        "plain_s": plain,
        **{name: taken / plain for name, taken in ratios.items()},
        "load": os.getloadavg()[0],
    }


def measure(product: ProductFixture, project: Project, rounds: int) -> dict[str, float]:
    project.run_plainly()
    with project.edited(project.harmless):  # it installs, and then refuses the path
        product.start("gate", "--workspace", project.folder, "--allow", "no-path").communicate()
    found = [one_round(product, project) for _ in range(rounds)]
    return {name: round(statistics.median(each[name] for each in found), 2) for name in found[0]}


def with_many_tests(product: ProductFixture) -> dict[str, float]:
    """The server's peak memory, and `expert_status` while it judges a change."""
    root = make_repository(product.folder / "many", MANY_TESTS)
    (root / "calc.py").write_text(MANY_TESTS["calc.py"].replace("a * 2", "a + a"))
    host = product.serve()
    server, waits, peak = psutil.Process(host.process.pid), [], 0
    execution = host.call("expert_gate", workspace=str(root))["executionId"]
    host.call("expert_status")  # its first call imports what it needs
    while host.call("expert_result", executionId=execution)["status"] == "running":
        waits.append(seconds(lambda: host.call("expert_status")) * 1000)
        peak = max(peak, server.memory_info().rss)
        time.sleep(0.1)
    runs = host.result(execution)["gate"]["runs"]
    assert [run["passed"] for run in runs] == [50_000, 50_000], runs
    return {
        "peak_mb": round(peak / 2**20),
        "status_median_ms": round(statistics.median(waits)),
        "status_99th_ms": round(statistics.quantiles(waits, n=100, method="inclusive")[-1]),
        "status_worst_ms": round(max(waits)),
        "load": round(os.getloadavg()[0], 1),
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.formatter_class = argparse.RawDescriptionHelpFormatter
    parser.add_argument("manifest", type=Path)
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--only", help="A project's folder name, small or many_tests.")
    parser.add_argument("--json", action="store_true")
    arguments = parser.parse_args()
    projects = [Project(**each) for each in json.loads(arguments.manifest.read_text())]
    figures: dict[str, object] = {}
    with rig() as product:
        product.script([], **TO_THE_VERDICT)
        for project in projects:
            if arguments.only in (None, name := Path(project.folder).name):
                figures[name] = measure(product, project, arguments.rounds)
    if arguments.only in (None, "small"):
        with rig() as product:
            figures["small"] = to_verdict(product, edited=True) | {"load": os.getloadavg()[0]}
    if arguments.only in (None, "many_tests"):
        with rig() as product:
            product.script([], **TO_THE_VERDICT)
            figures["many_tests"] = with_many_tests(product)
    show(figures)


if __name__ == "__main__":
    main()
