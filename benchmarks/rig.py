"""What the benchmarks of the whole product share: real servers, and medians of paired rounds."""

import json
import os
import statistics
import sys
import tempfile
import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import ExitStack, closing, contextmanager, suppress
from pathlib import Path

import docker

from orchestrator.sandbox.engine import STORE_LABEL
from tests.support.product import ProductFixture


@contextmanager
def rig() -> Iterator[ProductFixture]:
    """The tests' product, with state of its own that is removed afterwards."""
    with tempfile.TemporaryDirectory() as folder, ExitStack() as stack:
        os.environ["EXPERT_COUNCIL_DATA_DIR"] = f"{folder}/data"
        os.environ.pop("PYTHONDONTWRITEBYTECODE", None)
        store_id = f"benchmark-{os.path.basename(folder)}"
        stack.callback(remove_volumes, store_id)
        yield ProductFixture(Path(folder), stack, store_id)


def remove_volumes(store_id: str) -> None:
    with closing(docker.from_env()) as client:
        for volume in client.volumes.list(filters={"label": f"{STORE_LABEL}={store_id}"}):
            with suppress(docker.errors.APIError):
                volume.remove()


def seconds(action: Callable[[], object]) -> float:
    started = time.perf_counter()
    action()
    return time.perf_counter() - started


def paired(ours: Callable[[], float], peer: Callable[[], float], rounds: int) -> dict[str, float]:
    """Takes turns, so that a busy machine slows both alike. The first round only warms up."""
    pairs = [(ours(), peer()) for _ in range(rounds + 1)][1:]
    own, theirs = (statistics.median(side) for side in zip(*pairs, strict=True))
    return {"ours": round(own, 4), "peer": round(theirs, 4), "ratio": round(own / theirs, 2)}


def show(figures: Mapping[str, object]) -> None:
    if "--json" in sys.argv:
        print(json.dumps(figures))
    else:
        print("\n".join(f"{name}: {figure}" for name, figure in figures.items()))
