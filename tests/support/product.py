"""The whole product as a user has it: a project, a configuration, a model, real processes."""

import json
import os
import secrets
import subprocess
import sys
import time
from contextlib import ExitStack, closing, suppress
from datetime import UTC, datetime
from pathlib import Path

import docker
import pytest
import yaml

from orchestrator.config.settings import GateSettings
from orchestrator.demo.model_server import call, calls
from orchestrator.sandbox.engine import STORE_LABEL
from orchestrator.store.database import Database
from tests.support.host import PATIENCE_S, Host
from tests.support.projects import make_repository
from tests.support.scripted_apis import ScriptedApis

REPOSITORY = Path(__file__).parents[2]
COMMAND = [sys.executable, "-m", "orchestrator.cli"]
KEY = "sk-canary-5f2d8c1b9a7e4360"

BUGGY = {
    "calc.py": "def add(a, b):\n    return a - b\n\n\ndef double(a):\n    return a * 2\n",
    "test_calc.py": (
        "from calc import add, double\n\n\n"
        "def test_add():\n    assert add(2, 3) == 5\n\n\n"
        "def test_double():\n    assert double(4) == 8\n"
    ),
}
FIX = calls(call("edit_file", path="calc.py", old="a - b", new="a + b"))
BREAK = calls(call("edit_file", path="calc.py", old="a * 2", new="a * 3"))
FINISH = calls(call("finish", summary="Done."))
USUAL_REPEATS = {"failure_repeats": GateSettings().failure_repeats}


def eventually(condition, seconds=PATIENCE_S):
    deadline = time.monotonic() + seconds
    while not (value := condition()):
        assert time.monotonic() < deadline, "the condition never held"
        time.sleep(0.05)
    return value


def with_few_repeats(settings):
    """Few tests are about flaky ones, and repeating a failure is most of a small gate run."""
    return {**settings, "gate": {"failure_repeats": 1, **settings.get("gate", {})}}


def text_sent(request):
    """Everything that a model was sent in one request."""
    return "\n".join(str(message.get("content")) for message in request.messages)


class ProductFixture:
    def __init__(self, folder, stack, store_id):
        self.folder = folder
        self.project = make_repository(folder / "project", BUGGY)
        self.data = Path(os.environ["EXPERT_COUNCIL_DATA_DIR"])
        self.config = folder / "config.yaml"
        self.model = None
        self.env = {
            "PYTHONPATH": str(REPOSITORY),
            "EXPERT_COUNCIL_CONFIG": str(self.config),
            "EXPERT_COUNCIL_WORKSPACE": str(self.project),
        }
        self._stack = stack
        self._began = datetime.now(UTC)
        self.config.write_text(yaml.safe_dump(with_few_repeats({})))
        self.store_id = store_id
        with closing(Database(self.data / "council.db")) as database:
            database.execute("UPDATE meta SET value = ? WHERE key = 'store_id'", (store_id,))

    def script(self, script, *, prices=None, **settings):
        """One model per key of a mapping, each dearer than the last; else one, called `only`."""
        self.model = self._stack.enter_context(ScriptedApis(script))
        names = list(script) if isinstance(script, dict) else ["only"]
        models = [
            {
                "name": name,
                "provider": "local",
                "model_id": name,
                "input_cost_per_1m": price,
                "output_cost_per_1m": price,
            }
            for name, price in zip(names, prices or [1, 10, 30, 60], strict=False)
        ]
        providers = {"local": {"base_url": self.model.base_url, "api_key": KEY}}
        self.config.write_text(
            yaml.safe_dump({"providers": providers, "models": models} | with_few_repeats(settings))
        )
        return self.model

    def environment(self, **more):
        merged = {**os.environ, **self.env, **more}
        return {name: value for name, value in merged.items() if value is not None}

    def serve(self, *, command=None, cwd=None, roots=None, **env):
        log = self.folder / f"server-{len(list(self.folder.glob('server-*')))}.log"
        host = Host(
            command or [*COMMAND, "serve"],
            env=self.environment(**env),
            cwd=cwd or self.folder,
            log=log,
            roots=roots,
        )
        self._stack.callback(host.process.kill)
        return host

    def start(self, *arguments, **options):
        process = subprocess.Popen(
            [*COMMAND, *map(str, arguments)],
            env=self.environment(),
            cwd=self.project,
            text=True,
            **{"stdin": subprocess.DEVNULL, "stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
            | options,
        )
        self._stack.callback(process.kill)
        return process

    def cli(self, *arguments, code=0, typed="", **env):
        done = subprocess.run(
            [*COMMAND, *map(str, arguments)],
            env=self.environment(**env),
            cwd=self.project,
            input=typed,
            capture_output=True,
            text=True,
            timeout=PATIENCE_S,
        )
        assert done.returncode == code, done.stdout + done.stderr
        assert "Traceback" not in done.stderr
        return done

    def json(self, *arguments, **options):
        return json.loads(self.cli(*arguments, "--json", **options).stdout)

    def write_data(self, name, content):
        self.data.mkdir(parents=True, exist_ok=True)
        (self.data / name).write_text(json.dumps(content))

    def containers(self):
        """This test's. An earlier one shares the store, and may have killed a server mid-start."""
        with closing(docker.from_env()) as client:
            labelled = {"label": f"{STORE_LABEL}={self.store_id}"}
            found = client.containers.list(all=True, ignore_removed=True, filters=labelled)
        return [c for c in found if datetime.fromisoformat(c.attrs["Created"]) > self._began]

    def wait_until_no_container_is_left(self):
        with suppress(AssertionError):
            eventually(lambda: not self.containers())
        assert [(each.attrs["State"], each.attrs["Mounts"]) for each in self.containers()] == []


@pytest.fixture(scope="session")
def store_id():
    """One for all the tests of a process, so that pytest is installed into a volume only once."""
    shared = secrets.token_hex(8)
    yield shared
    with suppress(docker.errors.DockerException), closing(docker.from_env()) as client:
        for volume in client.volumes.list(filters={"label": f"{STORE_LABEL}={shared}"}):
            with suppress(docker.errors.APIError):
                volume.remove()


@pytest.fixture
def product(tmp_path, store_id):
    with ExitStack() as stack:
        yield ProductFixture(tmp_path, stack, store_id)
