"""200 delegations, 16 at a time, from two servers on one repository. Exits 1 if it goes amiss.

python -m benchmarks.load [--json]
"""

import re
import statistics
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import psutil

from benchmarks.rig import rig, seconds, show
from orchestrator.demo.model_server import HttpRequest, Turn, call, calls
from tests.support.host import Host
from tests.support.product import eventually, text_sent
from tests.support.projects import make_repository

DELEGATIONS, AT_A_TIME = 200, 16
SLOWEST_STATUS_S, MOST_GROWTH = 0.1, 1.1


def write_the_tasks_number(request: HttpRequest) -> Turn:
    (number,) = set(re.findall(r"answer-\d+", text_sent(request)))
    if request.messages[-1]["role"] == "tool":
        return calls(call("finish", summary=number))
    return calls(call("write_file", path="answer", content=f"{number}\n"))


def is_its_own(host: Host, project: Path, number: int) -> bool:
    answer = f"answer-{number}"
    _, result = host.work(
        task=f"Write {answer}.",
        workspace=str(project),
        acceptanceCommand=f"grep -qx {answer} answer",
    )
    return (
        (result["status"], result["summary"]) == ("success", answer)
        and result["gate"]["verdict"] == "proven"
        and re.findall(r"answer-\d+", Path(result["patchPath"]).read_text()) == [answer]
    )


def spread(times: list[float]) -> dict[str, int]:
    p99 = statistics.quantiles(times, n=100, method="inclusive")[-1]
    figures = {"median": statistics.median(times), "p99": p99, "max": max(times)}
    return {name: round(figure * 1000) for name, figure in figures.items()}


def main() -> None:
    with rig() as product:
        project = make_repository(product.folder / "shared", {"answer": "none\n"})
        product.script(write_the_tasks_number)
        hosts = [product.serve(), product.serve()]
        for host in hosts:  # a first call imports the libraries
            is_its_own(host, project, 0)
        latencies, pings, memory, done = [], [], [], threading.Event()

        def watch() -> None:
            while not done.wait(0.25):
                latencies.extend(seconds(lambda h=host: h.call("expert_status")) for host in hosts)
                pings.extend(seconds(lambda h=host: h.request("ping")) for host in hosts)
                memory.append(sum(psutil.Process(h.process.pid).memory_info().rss for h in hosts))

        threading.Thread(target=watch, daemon=True).start()
        started = time.perf_counter()
        with ThreadPoolExecutor(AT_A_TIME) as pool:
            own = sum(pool.map(lambda n: is_its_own(hosts[n % 2], project, n), range(DELEGATIONS)))
        elapsed = time.perf_counter() - started
        done.set()
        eventually(lambda: not product.containers(), seconds=60)
        quarter = len(memory) // 4
        peaks = [max(memory[n * quarter :][:quarter]) >> 20 for n in range(4)]
        leased = len(list(product.data.glob("worktrees/*/*/lease*")))
        show(
            {
                "results_that_are_their_own": own,
                "seconds": round(elapsed),
                "status_ms": spread(latencies),
                "ping_ms": spread(pings),
                "servers_mb_by_quarter": peaks,
                "worktrees_still_leased": leased,
                "worktrees_in_the_pool": len(list(product.data.glob("worktrees/*/*/"))),
            }
        )
    is_steady = max(latencies) <= SLOWEST_STATUS_S and peaks[-1] <= peaks[1] * MOST_GROWTH
    sys.exit(own != DELEGATIONS or leased > 0 or not is_steady)


if __name__ == "__main__":
    main()
