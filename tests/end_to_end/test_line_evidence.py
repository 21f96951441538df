"""Line evidence as a host and a terminal get it: after the verdict, which never depends on it."""

import pytest

from tests.support.lines import AMPLE
from tests.support.product import BUGGY, FINISH, FIX, eventually
from tests.support.projects import write_files

FIXED = BUGGY["calc.py"].replace("a - b", "a + b")
CHECK = "test_calc.py::test_add"
# Only the runs of line evidence have that folder.
WAITS = "import os, time\n\nwhile os.path.exists('/tmp/council/lines'):\n    time.sleep(1)\n"


@pytest.fixture
def product(product, monkeypatch):
    monkeypatch.delenv("AI_COUNCIL_LINE_EVIDENCE")
    product.script([FIX, FINISH], **AMPLE)
    return product


def test_a_delegation_ends_with_its_evidence(product):
    _, result = product.serve().work(mustPass=[CHECK])

    gate = result["gate"]
    assert (gate["verdict"], gate["advice"], gate["toRead"]) == ("proven", "skim", [])
    assert gate["lines"] == {"changed": 1, "run": 1, "held": 1}


def test_the_operator_can_turn_it_off(product):
    write_files(product.project, {"calc.py": FIXED})

    gate = product.json("gate", AI_COUNCIL_LINE_EVIDENCE='{"enabled": false}')["gate"]

    assert gate["verdict"] == "proven" and not {"advice", "lines", "toRead"} & gate.keys()


@pytest.mark.parametrize("ending", ["abort", "kill"])
def test_the_verdict_comes_first_and_outlives_the_measuring(product, ending):
    write_files(product.project, {"test_waits.py": WAITS, "conftest.py": "import test_waits\n"})
    host = product.serve()
    execution_id = host.delegate(mustPass=[CHECK])

    def measuring():
        rows = host.call("expert_status", view="running")["running"]
        return [row for row in rows if row["phase"] == "measuring"]

    assert eventually(measuring)[0]["verdict"] == "proven"
    if ending == "abort":
        assert "proven" in product.cli("status", "--view", "running").stdout
        host.call("expert_abort", executionId=execution_id)
    else:
        host.process.kill()
        host.process.wait()
        host = product.serve()

    result = host.result(execution_id)
    assert (result["status"], result["gate"]["verdict"]) == ("success", "proven")
    assert "advice" not in result["gate"]
    assert host.call("expert_apply", executionId=execution_id)["status"] == "applied"
