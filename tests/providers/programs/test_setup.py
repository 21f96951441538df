"""Configuring, checking and consulting a plan."""

import json

import pytest

from orchestrator.config.loading import Configuration
from orchestrator.config.paths import Paths
from orchestrator.config.settings import Settings
from orchestrator.council.services import open_services
from orchestrator.council.setup.program_checks import check_program
from orchestrator.demo.model_server import call, calls, raw, say
from orchestrator.domain.errors import ConfigError, ProviderError, UsageError
from orchestrator.providers.pool import ModelPool
from orchestrator.providers.roster import program_installation
from orchestrator.support.text import timestamp
from tests.support.consulting import Consulting, only
from tests.support.plans import MODELS, PROVIDERS, RESETS_AT, limit_reached, open_plan
from tests.support.projects import write_files

pytestmark = pytest.mark.anyio
each_program = pytest.mark.parametrize("provider", PROVIDERS)


@each_program
async def test_the_check_tells_absent_from_old_from_signed_out_from_metered(provider, tmp_path):
    with open_plan(provider, tmp_path) as plan:
        installation = program_installation(
            provider, Settings.model_validate(plan.settings), plan.environ
        )

        async def check():
            finding = await check_program(installation, [installation.model(MODELS[provider])])
            return f"{finding.status}: {finding.message}"

        assert (await check()).startswith("ok: ")
        for login in (".claude/.credentials.json", ".codex/auth.json"):
            (plan.home / login).unlink()
        assert "is signed out; sign in to your" in await check()
        keys = {
            ".claude.json": {"primaryApiKey": "sk-ant-x"},
            ".codex/auth.json": {"OPENAI_API_KEY": "sk-x"},
        }
        write_files(plan.home, {name: json.dumps(content) for name, content in keys.items()})
        assert "which is billed by the call" in await check()
        plan.install(before="echo 0.9.1; exit")
        assert "0.9.1 is too old; update it" in await check()
        plan.command.unlink()
        assert "is not installed" in await check()
    assert plan.server.requests == []


@each_program
async def test_a_consultant_on_a_plan_keeps_to_its_tool_budget(provider, tmp_path):
    root = write_files(
        tmp_path / "project", {"a.txt": "first\n", "b.txt": "second\n", "c.txt": "third\n"}
    )
    a, b, c = (call("read_file", path=f"{name}.txt") for name in "abc")
    with open_plan(
        provider, tmp_path, [calls(a, b), calls(c), say("See a.txt:1."), say("Yes.")]
    ) as plan:
        settings = Settings.model_validate(plan.settings | {"parallel_timeout": 600})
        configuration = Configuration(
            settings=settings, paths=Paths.under(tmp_path / "data"), environ=plan.environ
        )
        async with open_services(configuration) as services:
            asked = {"question": "Why?", "mode": "translator", "tool_budget": 1}
            reader = only(await Consulting(services).consult(asked, default_root=root))
            scribe = only(
                await Consulting(services).consult({"question": "Is it?"}, default_root=root)
            )

    assert (reader["analysis"], scribe["analysis"]) == ("See a.txt:1.", "Yes.")
    assert "\\tsecond" in plan.sent(2) and "\\tthird" not in plan.sent(2)
    assert "Answer the question now" in plan.sent(2) and plan.processes() == []


async def test_an_answer_on_paid_extra_usage_is_the_last_until_the_reset(tmp_path):
    def billed(request):
        body = b"".join(plan.server.render(say("Yes."), request).pieces)
        headers = {"content-type": "text/event-stream", **limit_reached("claude-cli").headers}
        headers["anthropic-ratelimit-unified-overage-status"] = "allowed"
        return raw(body, headers=headers)

    answers = []
    with open_plan("claude-cli", tmp_path, [billed, billed]) as plan:
        settings = Settings.model_validate(plan.settings | {"parallel_timeout": 600})
        configuration = Configuration(
            settings=settings, paths=Paths.under(tmp_path / "data"), environ=plan.environ
        )
        for _ in range(2):  # as two processes would
            async with open_services(configuration) as services:
                reply = await Consulting(services).consult({"question": "Is?"}, default_root=None)
                answers.append(json.dumps(reply))

    assert "Yes." in answers[0] and f"limit is reached until {timestamp(RESETS_AT)}" in answers[1]
    assert len(plan.server.requests) == 1


@pytest.mark.parametrize("key", ["ANTHROPIC_AUTH_TOKEN", "ANTHROPIC_API_KEY"])
def test_the_sign_in_does_not_go_to_an_address_that_was_set_for_a_key(key):
    def locate(address, **more):
        settings = Settings.model_validate({"providers": {"claude-cli": {"command": "/bin/true"}}})
        environ = {"ANTHROPIC_BASE_URL": address, **more}
        return program_installation("claude-cli", settings, environ).locate()

    with pytest.raises(ProviderError, match=f"gateway.test.*{key}"):
        locate("https://me:sesame@gateway.test/anthropic", **{key: "k"})
    assert locate("https://gateway.test")
    assert locate("https://api.anthropic.com", **{key: "k"})
    assert locate("http://127.0.0.1:4000", **{key: "k"})


@pytest.mark.parametrize(
    ("settings", "said"),
    [
        ({"providers": {"claude-cli": {"api_key": "k"}}}, "takes no api_key"),
        ({"providers": {"codex-cli": {"command": "bin/codex"}}}, "its full path"),
        ({"providers": {"ollama": {"home": "/x"}}}, "only for claude-cli and codex-cli"),
        (
            {"models": [{"name": "m", "provider": "codex-cli", "model_id": "m", "api_key": "k"}]},
            "is on a plan",
        ),
    ],
)
def test_a_setting_that_would_do_nothing_is_refused(settings, said):
    with pytest.raises(ConfigError, match=said):
        ModelPool(Settings.model_validate(settings), {})


async def test_a_provider_alone_has_its_usual_models_but_not_inside_a_worker():
    settings = Settings.model_validate({"providers": {"claude-cli": None}})
    inventory = await ModelPool(settings, {}).inventory()
    assert [model.model_id for model in inventory.enabled] == ["haiku", "sonnet", "opus"]

    inside = program_installation("claude-cli", settings, {}).environment
    with pytest.raises(UsageError, match="may not delegate again"):
        await ModelPool(settings, inside).inventory()
