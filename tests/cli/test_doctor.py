"""`doctor`, with the real engine and scripted endpoints."""

import re

import pytest
import yaml

from orchestrator.demo.model_server import ScriptedModel, call, calls, fail, say
from tests.support.product import KEY, text_sent

NO_ENGINE_NEEDED = {"security": {"workspace_strategy": "read-only"}}


@pytest.fixture
def doctor(user, product):
    user.export(EXPERT_COUNCIL_CONFIG=product.config)

    def run(*arguments, code=0):
        """The last finding of each check."""
        reply = user.json("doctor", *arguments, code=code)
        assert KEY not in str(reply)
        assert reply["status"] == ("failed" if code else "ok")
        return {each["check"]: f"{each['status']}: {each['message']}" for each in reply["checks"]}

    return run


def reader(window=10**9, counts=True):
    """A model whose server keeps only the last `window` words, and does not say so."""

    def turn(request):
        words = text_sent(request).split()[-window:]
        code = re.search(r"\d{6}", " ".join(words))
        usage = {"prompt_tokens": len(words) if counts else 0}
        return calls(call("report", code=code[0] if code else "?"), usage=usage)

    return turn


def test_a_sound_installation_passes_without_spending_a_token(product, doctor):
    model = product.script({"only": []})

    found = doctor()

    for check in ("configuration", "route policy", "git", "state", "engine", "models", "endpoint"):
        assert found[check].startswith("ok")
    assert "On the engine: base" in found["images"]
    assert found["worktree"].startswith("ok: A container")
    assert model.listings and not model.requests


def test_copying_is_reported_when_it_is_configured(product, doctor):
    product.script({"only": []}, sandbox={"transport": "copy"})
    assert "copied to it, as configured" in doctor()["worktree"]


def test_broken_files_are_findings_and_the_other_checks_go_on(user, product, doctor, tmp_path):
    product.config.write_text("modles: []")
    product.write_data("route-policy.json", {"system": {"deny": 3}})
    user.export(PATH=tmp_path, DOCKER_HOST=f"unix://{tmp_path}/none")

    found = doctor(code=1)

    assert re.match(r"failed: .*'modles'.*'models'", found["configuration"])
    assert re.match(r"failed: .*route-policy.json.*deny", found["route policy"])
    assert re.match(r"failed: .*install it", found["git"])
    assert re.match(r"failed: .*start Docker", found["engine"])
    assert re.search(r"^failed +git ", user.run("doctor", code=1).out, re.MULTILINE)


def test_a_data_directory_that_cannot_be_made_is_a_finding(user, product, doctor):
    user.export(EXPERT_COUNCIL_DATA_DIR=product.config / "data")
    assert doctor(code=1)["state"].startswith("failed")


def test_having_no_model_fails_only_for_a_user_who_wants_one(product, doctor):
    product.config.write_text(yaml.safe_dump(NO_ENGINE_NEEDED))
    assert re.match(r"warning: `gate` .*expert-council init", doctor()["models"])
    assert "expert-council init" in doctor("--live", code=1)["models"]
    model = {"name": "a", "provider": "groq", "model_id": "b"}
    product.config.write_text(yaml.safe_dump({"models": [model]} | NO_ENGINE_NEEDED))
    assert "set GROQ_API_KEY" in doctor(code=1)["models"]


def test_a_refused_key_and_a_mistyped_model_are_named(product, doctor):
    product.script({"coder": []}, **NO_ENGINE_NEEDED)
    good = product.config.read_text()
    product.config.write_text(good.replace("model_id: coder", "model_id: codr"))
    assert re.match(r"warning: .*'codr'.*'coder'", doctor()["endpoint"])

    with ScriptedModel(models=fail(401, f"Incorrect key {KEY}")) as refusing:
        product.config.write_text(good.replace(product.model.base_url, refusing.base_url))
        assert doctor("--live", code=1)["endpoint"].endswith("Correct its key.")
    assert not refusing.requests


@pytest.mark.parametrize(
    ("turn", "code", "expected"),
    [
        (reader(), 0, "ok: only calls tools, and read all"),
        (reader(4096), 1, "silently cut a prompt of over 9,000 tokens to 4,096. Restart"),
        (reader(4096, counts=False), 1, "lost the start of a long prompt"),
        (say("I would rather talk."), 1, "did not call the tool"),
        (fail(404, "The model `only` does not exist"), 1, "Correct the model_id"),
    ],
)
def test_live(product, doctor, turn, code, expected):
    product.script({"only": [turn, turn]}, **NO_ENGINE_NEEDED)
    assert expected in doctor("--live", code=code)["live"]


def test_live_sends_a_vendor_one_tiny_request(user, product, doctor):
    product.config.write_text(yaml.safe_dump(NO_ENGINE_NEEDED))
    with ScriptedModel(reader(), models=["deepseek-chat"]) as vendor:
        user.export(DEEPSEEK_API_KEY=KEY, EXPERT_COUNCIL_DEEPSEEK_BASE_URL=vendor.base_url)
        assert doctor("--live")["live"] == "ok: deepseek-chat calls tools."
    assert [request.size < 1_000 for request in vendor.requests] == [True]


def test_live_never_calls_a_denied_model(product, doctor):
    model = product.script({"open": [reader()] * 2, "denied": []}, **NO_ENGINE_NEEDED)
    product.write_data("route-policy.json", {"system": {"deny": ["local/denied"]}})
    doctor("--live")
    assert {request.model for request in model.requests} == {"open"}

    product.write_data("route-policy.json", {"system": {"deny": ["local"]}})
    assert "Every model is denied" in doctor(code=1)["models"]
