"""What hosts rely on: small plain schemas, both protocols, and finding the workspace."""

import json
import sys

import pytest
from fastmcp import Client
from fastmcp.client.transports import StdioTransport

from orchestrator.demo.model_server import call, calls, hang, say
from tests.support.host import Refused
from tests.support.product import COMMAND, FINISH, eventually
from tests.support.projects import make_repository

AI_COUNCIL = [sys.executable, "-c", "from orchestrator.cli.main import ai_council; ai_council()"]


def nodes(schema):
    yield schema
    for inner in (*schema.get("properties", {}).values(), *filter(None, [schema.get("items")])):
        yield from nodes(inner)


def reads_the_marker(request):
    last = request.messages[-1]
    if last["role"] == "tool":
        return calls(call("finish", summary=last["content"]))
    return calls(call("read_file", path="marker"))


def test_the_tools_list_small_and_plain(product):
    product.script({f"model-{n}": [] for n in range(40)}, prices=range(40))
    host = product.serve()

    listing = host.request("tools/list")

    assert len(listing["tools"]) == 17
    assert len(json.dumps(listing).encode()) <= 12_000
    for tool in listing["tools"]:
        for node in nodes(tool["inputSchema"]):
            assert isinstance(node["type"], str)
            assert not {"$ref", "anyOf", "oneOf", "allOf", "$defs"} & node.keys()
            assert node["type"] != "array" or "items" in node
    hints = {tool["name"]: tool["annotations"] for tool in listing["tools"]}
    assert hints["expert_wait"]["readOnlyHint"] and hints["expert_apply"]["destructiveHint"]
    assert not hints["expert_delegate"].get("readOnlyHint")
    assert "expert_delegate" in host.greeting["instructions"][:2_000]
    assert len(host.text("expert_inspect").encode()) <= 6_000


def test_the_core_list_is_short_and_its_tools_take_every_argument(product):
    product.script(lambda _: FINISH)
    host = product.serve(command=[*COMMAND, "serve", "--tools", "core"])

    listing = host.request("tools/list")
    batch = host.call("expert_delegate", assignments='[{"role": "scout", "task": "Look"}]')

    assert len(json.dumps(listing).encode()) <= 5_000
    schemas = {tool["name"]: tool["inputSchema"] for tool in listing["tools"]}
    assert {"expert_delegate", "expert_wait", "expert_apply", "expert_respond"} <= schemas.keys()
    assert all(
        {*each.get("required", ())} <= each["properties"].keys() for each in schemas.values()
    )
    assert "includeResult" in schemas["expert_wait"]["properties"]
    assert len(batch["executions"]) == 1 and "expert_build" not in str(batch)
    with pytest.raises(Refused, match="--tools core"):
        host.call("expert_build", task="Plan")


def test_the_workspace_is_the_argument_then_roots_then_codex_then_the_variable_then_the_folder(
    product,
):
    product.script(reads_the_marker)
    places = {
        name: make_repository(product.folder / f"{name} place", {"marker": name})
        for name in ("argument", "roots", "codex", "variable", "folder")
    }
    codex = {"x-codex-turn-metadata": {"workspaces": {str(places["codex"]): {}}}}
    variable = {"cwd": places["folder"], "EXPERT_COUNCIL_WORKSPACE": str(places["variable"])}
    rooted, rootless = product.serve(roots=[places["roots"]], **variable), product.serve(**variable)
    bare = product.serve(cwd=places["folder"], EXPERT_COUNCIL_WORKSPACE=None)

    found = [
        rooted.work("scout", workspace=str(places["argument"]), _meta=codex),
        rooted.work("scout", _meta=codex),
        rootless.work("scout", _meta=codex),
        rootless.work("scout"),
        bare.work("scout"),
    ]

    assert [result["summary"].split()[-1] for _, result in found] == list(places)
    with pytest.raises(Refused, match="pass `workspace`"):
        product.serve(EXPERT_COUNCIL_WORKSPACE=None).delegate("scout")


@pytest.mark.anyio
@pytest.mark.parametrize("mode", ["legacy", "auto"])
async def test_both_protocol_generations_delegate_and_answer_for_roots(product, mode):
    product.script(reads_the_marker)
    root = make_repository(product.folder / "rooted", {"marker": "found"})
    transport = StdioTransport(
        COMMAND[0], [*COMMAND[1:], "serve"], env=product.environment(), keep_alive=False
    )

    async with Client(transport, mode=mode, roots=[root.as_uri()]) as client:

        async def ask(tool, **arguments):
            return json.loads((await client.call_tool(tool, arguments)).content[0].text)

        started = await ask("expert_delegate", role="scout", task="Look")
        await ask("expert_wait", executionIds=[started["executionId"]])
        reply = await ask("expert_result", executionId=started["executionId"])
        assert (client.protocol_version >= "2026") is (mode == "auto")

    assert "found" in reply["result"]["summary"]


def test_house_of_wisdoms_command_flags_and_old_names_work(product):
    product.script({"a": [say("One.")], "b": [say("Two.")], "c": []})
    flags = [
        "--config",
        str(product.config),
        "--max-models",
        "2",
        "--log-level",
        "DEBUG",
        "--log-format",
        "json",
    ]
    host = product.serve(
        command=[*AI_COUNCIL, *flags], EXPERT_COUNCIL_CONFIG=None, EXPERT_COUNCIL_STATE="x"
    )

    roster = host.call("list_models")["data"]
    reply = host.call("consult", question="Why?", context=None, _meta={"progressToken": "p"})
    with pytest.raises(Refused) as unknown:
        host.call("consulting")
    with pytest.raises(Refused) as blank:
        host.call("consult", question=" ")

    assert (roster["max_models"], roster["enabled_count"]) == (2, 3)
    assert [each["analysis"] for each in reply["data"]["perspectives"]] == ["One.", "Two."]
    assert any(note["method"] == "notifications/progress" for note in host.notifications)
    assert unknown.value.reply["error"]["code"] == "UNKNOWN_TOOL"
    assert (blank.value.reply["error"]["code"], blank.value.reply["data"]) == (
        "INVALID_INPUT",
        None,
    )
    logged = [json.loads(row) for row in host.log.read_text().splitlines()]
    assert any("EXPERT_COUNCIL_STATE" in row["message"] for row in logged)


def test_cancelling_a_consult_drops_its_requests_and_the_server_goes_on(product):
    model = product.script([hang(), FINISH], parallel_timeout=600)
    host = product.serve()
    number = host.begin("tools/call", name="consult", arguments={"question": "Why?"})
    eventually(lambda: model.requests)

    host.send(method="notifications/cancelled", params={"requestId": number})

    assert model.requests[0].hung_up.wait(60)
    assert host.call("list_models")["status"] == "success"
    assert len(model.requests) == 1


def test_a_dotenv_in_the_working_folder_configures_nothing(product):
    product.script([])
    (product.project / ".env").write_text("AI_COUNCIL_MAX_MODELS=9\nFASTMCP_PORT=not-a-number\n")

    assert product.serve(cwd=product.project).call("list_models")["data"]["max_models"] == 3


def test_a_call_that_takes_too_long_names_the_cap(product):
    product.script([])

    with pytest.raises(Refused, match="EXPERT_COUNCIL_MCP_TIMEOUT_MS"):
        product.serve(EXPERT_COUNCIL_MCP_TIMEOUT_MS="1").call("expert_inspect")
