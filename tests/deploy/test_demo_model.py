import signal
import subprocess
import sys

import httpx2

from tests.support.product import REPOSITORY

COMMAND = [sys.executable, "-m", "orchestrator.demo", "--port"]


def test_the_scripted_model_serves_until_it_is_stopped():
    with subprocess.Popen([*COMMAND, "0"], cwd=REPOSITORY, stdout=subprocess.PIPE) as model:
        try:
            url = httpx2.URL(model.stdout.readline().split()[-1].decode())
            ask = {"model": "scripted", "messages": []}
            reply = httpx2.post(f"{url}/chat/completions", json=ask, trust_env=False, timeout=60)
            second = subprocess.run(
                [*COMMAND, str(url.port)], cwd=REPOSITORY, capture_output=True, timeout=120
            )
        finally:
            model.send_signal(signal.SIGTERM)
    assert reply.json()["choices"][0]["message"]["tool_calls"][0]["function"]["name"] == "finish"
    assert b"choose another --host or --port" in second.stderr
    assert (model.returncode, second.returncode) == (0, 1)
