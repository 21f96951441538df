"""The page's list of 10,000 runs and a diff of 5,000 lines, beside a server of static files.

Each is timed to the response's last byte, and to the first frame after it has loaded in chromium.

python -m benchmarks.page [--json]
"""

import ast
import inspect
import itertools
import tempfile
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import httpx2
from playwright.sync_api import Page

from benchmarks.rig import paired, seconds, show
from tests.support.browsing import chromium, served_store
from tests.support.stored_runs import StoredRuns, one_of_each

RUNS, FILES, LINES_IN_EACH, ROUNDS = 10_000, 20, 250, 5
NEXT_FRAME = "new Promise((drawn) => requestAnimationFrame(() => setTimeout(drawn)))"


def copy_runs(runs: StoredRuns, execution_id: str) -> None:
    database = runs.services.database
    row = tuple(database.query("SELECT * FROM executions WHERE id = ?", (execution_id,))[0])
    copies = [(f"exec_{number:012x}", *row[1:]) for number in range(RUNS)]
    with database.transaction() as connection:
        connection.executemany(f"INSERT INTO executions VALUES (?{', ?' * (len(row) - 1)})", copies)


def long_diff(runs: StoredRuns, number: int) -> str:
    """Of real Python. Each has other lines, so that no round finds its colours in a cache."""
    modules = sorted(Path(inspect.getfile(ast)).parent.glob("*.py"))
    lines = (line for module in modules for line in module.read_text().splitlines(keepends=True))
    lines = itertools.islice(lines, number * FILES * LINES_IN_EACH, None)
    files = {f"m{n}.py": "".join(itertools.islice(lines, LINES_IN_EACH)) for n in range(FILES)}
    marks = [
        {"path": path, "start": start, "end": start + 24, "state": "run" if start % 2 else "held"}
        for path in files
        for start in range(1, LINES_IN_EACH, 25)
    ]
    to_read = [{"path": path, "start": 1, "end": 25, "why": "not held"} for path in files]
    run = runs.start("Add modules")
    gate = runs.gate(run, "proven", "It passes.", marked_lines=marks, to_read=to_read)
    return f"runs/{runs.finish(run, files, gate=gate).id}"


@contextmanager
def static_server(folder: Path) -> Iterator[str]:
    class Quiet(SimpleHTTPRequestHandler):
        def log_message(self, *_: object) -> None:
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), partial(Quiet, directory=folder)) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield f"http://127.0.0.1:{server.server_port}/"
        server.shutdown()


def drawn(tab: Page, url: str) -> float:
    tab.goto(url)
    milliseconds = tab.evaluate(f"{NEXT_FRAME}.then(() => performance.now())")
    tab.goto("about:blank")  # or its refreshes would slow the next round
    return milliseconds / 1000


def main() -> None:
    with (
        tempfile.TemporaryDirectory() as folder,
        served_store(Path(folder)) as (services, address, _),
        static_server(Path(folder)) as static,
        httpx2.Client(trust_env=False, timeout=60) as client,
        chromium() as browser,
    ):
        runs, home = StoredRuns(services, Path(folder, "bills")), address.partition("?")[0]
        copy_runs(runs, one_of_each(runs)["proven"])
        diffs = [long_diff(runs, number) for number in range(3 * ROUNDS + 4)]
        tab = browser.new_page(viewport={"width": 1600, "height": 900})
        tab.goto(address)
        tab.goto("about:blank")
        client.get(address)
        timers: dict[str, Callable[[str], float]] = {
            "sent": lambda url: seconds(lambda: client.get(url).raise_for_status()),
            "drawn": partial(drawn, tab),
        }

        def refreshed(url: str) -> float:
            return seconds(lambda: client.get(url, headers={"X-Shown-Version": "none"}))

        def compare(name: str, path: Callable[[], str]) -> dict[str, object]:
            Path(folder, f"{name}.html").write_bytes(client.get(home + path()).content)
            return {
                f"{name}_{until}_s": paired(
                    lambda timer=timer: timer(home + path()),
                    partial(timer, f"{static}{name}.html"),
                    ROUNDS,
                )
                for until, timer in timers.items()
            }

        show(
            compare("list", lambda: "")
            | compare("search", lambda: "?q=proven+cents")
            | compare("diff", diffs.pop)
            | {
                "all_colours_sent_s": paired(
                    lambda: refreshed(home + diffs.pop()),
                    lambda: refreshed(f"{static}diff.html"),
                    ROUNDS,
                )
            }
        )


if __name__ == "__main__":
    main()
