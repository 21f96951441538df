"""The default cap and the hosts, over stdio and with a real container."""

from orchestrator.demo.model_server import call, calls
from tests.support.product import FINISH


def test_a_writer_that_reaches_the_default_cap_keeps_its_patch(product):
    fix = call("edit_file", path="calc.py", old="a - b", new="a + b")
    model = product.script([calls(fix, usage={"cost": 6}), FINISH])
    host = product.serve()

    reply = host.call("expert_delegate", role="implementation-worker", task="Fix add.")
    result = host.result(reply["executionId"])

    assert reply["codeGoesTo"] == [model.base_url.split("/")[2]]
    assert (result["status"], result["filesChanged"]) == ("partial", ["calc.py"])
    assert "budget.run_usd" in result["summary"] and len(model.requests) == 1
