"""`init`, against servers on loopback."""

import os
from contextlib import ExitStack
from pathlib import Path

import pytest

from orchestrator.config.loading import load_configuration
from orchestrator.demo.model_server import ScriptedModel, fail
from orchestrator.domain.models import Price
from orchestrator.providers.pool import ModelPool
from tests.support.product import KEY

CONFIG = ".config/expert-council/config.yaml"


@pytest.fixture
def serve(user):
    with ExitStack() as stack:

        def start(vendor, models):
            server = stack.enter_context(ScriptedModel(models=models))
            if vendor:
                user.export(**{f"EXPERT_COUNCIL_{vendor.upper()}_BASE_URL": server.base_url})
            return server

        yield start


def configured():
    configuration = load_configuration(None, os.environ)
    pool = ModelPool(configuration.settings, configuration.environ)
    return {model.key: model for model in pool.configured().models}


def test_with_no_terminal_it_takes_the_suggestions_and_writes_no_secret(user, serve):
    serve("deepseek", ["deepseek-chat", "deepseek-ancient"])
    serve("ollama", ['odd: "name" #1', "big:120b-cloud", "nomic-embed-text"])
    user.export(DEEPSEEK_API_KEY=KEY)

    printed = user.run("init")

    content = (user.home / CONFIG).read_text()
    assert KEY not in content + printed.out + printed.err
    assert {key: model.price for key, model in configured().items()} == {
        'ollama/odd: "name" #1': Price(0, 0)
    }
    assert "deepseek was left out" in printed.err

    user.run("init", "--force", "--model", "deepseek-chat", "--model", "big:120b-cloud")
    content = (user.home / CONFIG).read_text()
    assert KEY not in content and "${DEEPSEEK_API_KEY}" in content
    assert configured()["ollama/big:120b-cloud"].price is None


def test_among_several_vendors_the_user_must_choose(user, serve):
    serve("deepseek", ["deepseek-chat"])
    serve("groq", ["coder"])
    user.export(DEEPSEEK_API_KEY=KEY, GROQ_API_KEY=KEY)
    assert "--model deepseek/deepseek-chat or groq/coder" in user.run("init", code=2).err
    user.run("init", "--yes", typed="", code=2)
    user.run("init", typed="\n", code=2)
    assert user.files() == {}
    user.run("init", typed="2\n")
    assert list(configured()) == ["groq/coder"]


def test_the_commented_settings_are_real(user, serve):
    serve("ollama", ["a"])
    user.run("init")
    head, mark, tail = (user.home / CONFIG).read_text().partition("# routing:")
    user.write(CONFIG, head + ("\n" + mark + tail).replace("\n# ", "\n"))
    assert load_configuration(None, os.environ).settings.budget.daily_usd == 5


@pytest.mark.parametrize(
    ("typed", "expected"),
    [("\n", ["one", "two", "three"]), ("3, one 3\n", ["three", "one"]), ("9\ntw\n2\n", ["two"])],
)
def test_choosing_at_the_prompt(user, serve, typed, expected):
    serve("lmstudio", ["one", "two", "three"])
    user.run("init", typed=typed)
    assert [model.name for model in configured().values()] == expected


def test_leaving_the_prompt_or_naming_no_model_writes_nothing(user, serve):
    serve("lmstudio", ["coder"])
    serve("ollama", ["coder"])
    user.run("init", typed="", code=2)
    assert "ollama/coder, lmstudio/coder" in user.run("init", "--model", "coder", code=2).err
    assert "models:" in user.run("init", "--print").out
    assert user.files() == {}

    user.run("init", "--yes", typed="")
    assert [model.name for model in configured().values()] == ["ollama/coder", "lmstudio/coder"]


def test_a_model_from_a_large_catalogue_keeps_its_listed_price(user, serve):
    pricing = {"prompt": "0.00000002", "completion": "0.000003"}
    listed = [{"id": f"lab/m{n}", "pricing": pricing, "context_length": 9000} for n in range(40)]
    serve("openrouter", listed)
    user.write(".config/expert-council/.env", f"OPENROUTER_API_KEY={KEY}")

    assert user.json("init", "--model", "lab/m39")["models"] == ["openrouter/lab/m39"]

    (model,) = configured().values()
    assert (model.price, model.context_window) == (Price(0.02, 3), 9000)


def test_another_server_by_its_address(user, serve):
    server = serve(None, ["coder"])
    user.export(MY_KEY=KEY)
    assert KEY not in user.run("init", "--base-url", "x", "--key-variable", KEY, code=2).err
    user.run("init", "--base-url", f"{server.base_url}?key={KEY}", code=2)

    user.run("init", "--base-url", server.base_url, "--key-variable", "MY_KEY")

    assert server.listings[0].headers["authorization"] == f"Bearer {KEY}"
    assert configured()["server/coder"].price is None
    assert KEY not in (user.home / CONFIG).read_text()


def test_a_password_in_an_address_stays_in_the_environment(user, serve):
    url = serve(None, ["coder"]).base_url.replace("//", f"//me:{KEY}@")
    user.export(EXPERT_COUNCIL_OLLAMA_BASE_URL=url)
    assert KEY not in user.run("init", "--json").out
    assert list(configured()) == ["ollama/coder"]


def test_a_provider_that_gives_no_list_is_named_and_kept(user, serve):
    serve("groq", fail(401, f"Bad key {KEY}"))
    user.export(GROQ_API_KEY=KEY)
    reply = user.json("init")
    assert "groq" in reply["warnings"][0] and KEY not in str(reply)
    assert list(load_configuration(None, os.environ).settings.providers) == ["groq"]


def test_an_empty_search_leaves_a_template_that_a_second_run_may_fill(user, serve):
    assert "OPENROUTER_API_KEY" in user.run("init").err
    assert (user.home / CONFIG).exists() and configured() == {}
    serve("ollama", ["coder"])
    assert user.json("init")["models"] == ["ollama/coder"]


@pytest.mark.parametrize("place", [CONFIG, ".config/ai-council/config.yaml"])
def test_a_configuration_is_not_replaced_or_hidden_unless_forced(user, place):
    file = user.write(place, "max_models: 2\n")
    said = user.run("init", code=2).err
    assert str(file) in said and "--force" in said
    assert user.files() == {file: b"max_models: 2\n"}

    reply = user.json("init", "--force")

    assert Path(reply.get("backup", file)).read_text() == "max_models: 2\n"
    assert load_configuration(None, os.environ).settings.max_models == 3
