"""An expert gets a package that it adds to the manifest, and never the network."""

import pytest

from orchestrator.demo.model_server import call, calls
from tests.support.product import BREAK, FINISH, FIX
from tests.support.projects import write_files

IMPORT = calls(call("run", command="python -c 'import six; print(\"has\", six.__name__)'"))
INSTALL = calls(call("install_dependencies"))
INTERFACES = calls(call("run", command="ls /sys/class/net"))
REPAIR = calls(call("edit_file", path="calc.py", old="* 3", new="* 2"))
USE = calls(call("edit_file", path="calc.py", old="def add", new="import six\n\n\ndef add"))


def require(line):
    return calls(call("write_file", path="requirements.txt", content=f"pytest\n{line}\n"))


def answers(model):
    return [m["content"] for m in model.requests[-1].messages if m["role"] == "tool"]


@pytest.fixture(autouse=True)
def _manifest(product):
    write_files(product.project, {"requirements.txt": "pytest\n"})


def test_a_new_package_arrives_and_the_edits_survive_the_new_container(product):
    model = product.script([FIX, require("six"), IMPORT, INSTALL, IMPORT, INTERFACES, USE, FINISH])

    _, result = product.serve().work()

    _, _, before, _, after, interfaces, _ = answers(model)
    assert "No module named 'six'" in before
    assert "has six" in after
    assert "eth0" not in interfaces and "lo" in interfaces
    assert result["filesChanged"] == ["calc.py", "requirements.txt"]
    assert result["gate"]["verdict"] == "proven"
    assert any("six" in flag for flag in result["gate"]["flags"])


def test_after_a_failed_install_the_expert_can_go_on(product):
    impossible = require("six<1,>2")
    model = product.script([impossible, INSTALL, require(""), FIX, FINISH])

    _, result = product.serve().work()

    assert "The install failed" in answers(model)[1]
    assert result["gate"]["verdict"] == "proven"


def test_the_operator_can_turn_it_off(product):
    off = {"workspaceProvisioning": {"installDependencies": "off"}}
    model = product.script([require("six"), INSTALL, IMPORT, FIX, FINISH], security=off)

    product.serve().work()

    assert "No module named 'six'" in answers(model)[2]
    assert "install_dependencies" not in str(model.requests[0].body["tools"])


ASK_FIRST = {"workspaceProvisioning": {"installDependencies": "ask"}}


@pytest.mark.parametrize("policy", ["off", "ask"])
@pytest.mark.parametrize(("edits", "verdict"), [([FIX, USE], "failed"), ([FIX], "needs-review")])
def test_the_gate_installs_nothing_that_was_not_allowed(product, policy, edits, verdict):
    security = {"workspaceProvisioning": {"installDependencies": policy}}
    product.script([require("six"), *edits, *[FINISH] * 6], security=security)

    _, result = product.serve().work()

    assert result["gate"]["verdict"] == verdict
    assert "did not allow installing six" in result["gate"]["reason"]


def test_what_the_user_allowed_once_serves_the_gate(product):
    request = calls(call("request_tool", tool="install_dependencies", reason="For six."))
    product.script([require("six"), request, INSTALL, FIX, USE, FINISH], security=ASK_FIRST)
    host = product.serve()
    execution_id = host.delegate()

    assert host.wait(execution_id)["status"] == "interaction"
    grant = {"kind": "tool_approval", "scope": "once"}
    host.call("expert_respond", executionId=execution_id, response=grant)

    assert host.result(execution_id)["gate"]["verdict"] == "proven"


def test_a_persistent_grant_reaches_the_next_attempt(product):
    request = calls(call("request_tool", tool="install_dependencies", reason="For six."))
    model = product.script(
        [INSTALL, request, BREAK, FINISH, INSTALL, REPAIR, FIX, FINISH], security=ASK_FIRST
    )
    host = product.serve()
    execution_id = host.delegate()

    assert host.wait(execution_id)["status"] == "interaction"
    grant = {"kind": "tool_approval", "scope": "persistent"}
    host.call("expert_respond", executionId=execution_id, response=grant)

    assert host.result(execution_id)["gate"]["verdict"] == "proven"
    assert "needs approval" in model.requests[1].messages[-1]["content"]
    assert "Installed" in answers(model)[0]


def test_an_operators_grant_needs_no_question(product):
    grants = {"toolGrants": {"implementation-worker": ["install_dependencies"]}}
    model = product.script([INSTALL, FIX, FINISH], security=ASK_FIRST | grants)

    product.serve().work()

    assert "Installed" in answers(model)[0]


def test_an_expert_is_never_told_that_edits_are_kept_which_could_not_be_stored(product):
    def spoil_the_folder_then_install(request):
        (folder,) = (product.data / "executions").iterdir()
        (folder / "changes.patch").mkdir()
        return INSTALL

    model = product.script([FIX, spoil_the_folder_then_install, FINISH])
    host = product.serve()

    execution_id, result = host.work()

    assert len(model.requests) == 2
    assert "could not be stored" in result["executionMetadata"]["filesChangedError"]
    (product.data / "executions" / execution_id / "changes.patch").rmdir()
    assert "+    return a + b" in product.cli("diff", execution_id).stdout
