"""Start-up and idle memory beside a FastMCP server with one tool, and growth with use.

python -m benchmarks.server [--json]
"""

import statistics
import sys
import time
from contextlib import closing

import psutil

from benchmarks.rig import paired, rig, seconds, show
from orchestrator.demo.model_server import call, calls
from orchestrator.store.database import Database
from tests.support.product import COMMAND, FINISH, ProductFixture

OURS = [*COMMAND, "serve"]
ONE_TOOL = [
    sys.executable,
    "-c",
    "from fastmcp import FastMCP\n"
    "server = FastMCP('one')\n"
    "@server.tool\n"
    "def add(a: int, b: int) -> int: return a + b\n"
    "server.run(show_banner=False)",
]


def start_up(product: ProductFixture, command: list[str]) -> float:
    started = time.perf_counter()
    host = product.serve(command=command)
    host.request("tools/list")
    elapsed = time.perf_counter() - started
    host.close()
    return elapsed


def idle_megabytes(product: ProductFixture, command: list[str]) -> float:
    host = product.serve(command=command)
    host.request("tools/list")
    time.sleep(3)  # past the housekeeping that follows a start
    resident = psutil.Process(host.process.pid).memory_info().rss
    host.close()
    return resident / 2**20


def status_with(product: ProductFixture, executions: int) -> float:
    with closing(Database(product.data / "council.db")) as database:
        (stored,) = database.query("SELECT count(*) FROM executions")[0]
        row = tuple(database.query("SELECT * FROM executions LIMIT 1")[0])
        copies = [(f"exec_copy{number}", *row[1:]) for number in range(stored, executions)]
        with database.transaction() as connection:
            connection.executemany(
                f"INSERT INTO executions VALUES (?{', ?' * (len(row) - 1)})", copies
            )
    host = product.serve()
    return statistics.median(seconds(lambda: host.call("expert_status")) for _ in range(100))


def scouting(product: ProductFixture, turns: int) -> float:
    reads = [calls(call("think", thought=f"Step {number}. " * 50)) for number in range(turns)]
    product.script([FINISH, *reads, FINISH])
    host = product.serve()
    host.work("scout")
    return host.work("scout")[1]["executionMetadata"]["durationMs"] / 1000


def main() -> None:
    with rig() as product:
        product.script([])
        figures = {
            "spawn_to_tools_list_s": paired(
                lambda: start_up(product, OURS), lambda: start_up(product, ONE_TOOL), 11
            ),
            "idle_mb": paired(
                lambda: idle_megabytes(product, OURS), lambda: idle_megabytes(product, ONE_TOOL), 1
            ),
            "200_turns_against_20_s": paired(
                lambda: scouting(product, 200), lambda: scouting(product, 20), 3
            ),
        }
        usual, tenfold = status_with(product, 1_000), status_with(product, 10_000)
        figures["status_at_10000_executions_against_1000_s"] = paired(
            lambda: tenfold, lambda: usual, 1
        )
    show(figures)


if __name__ == "__main__":
    main()
