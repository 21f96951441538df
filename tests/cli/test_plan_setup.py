import yaml

from orchestrator.providers.endpoints import address_variable
from orchestrator.providers.vendors import VENDORS
from tests.support.plans import open_plan


def test_init_asks_before_it_uses_a_plan_and_doctor_checks_it(user, tmp_path):
    with open_plan("claude-cli", tmp_path) as claude, open_plan("codex-cli", tmp_path) as codex:
        path = f"{claude.command.parent}:{codex.command.parent}:/usr/bin:/bin"
        user.export(PATH=path, HOME=codex.home, EXPERT_COUNCIL_BUILT_IN_ADDRESSES="on")
        for vendor in (vendor for vendor in VENDORS.values() if vendor.probed):
            user.export(**{address_variable(vendor): codex.server.base_url})  # not its usual port

        unasked = user.json("init", "--print")
        assert unasked["models"] == [] and "add --model claude-cli" in " ".join(unasked["warnings"])
        assert not (claude.folder / "pids").exists() and not (codex.folder / "pids").exists()
        assert user.json("init", "--print", "--model", "claude-cli/opus")["models"] == [
            "claude-cli/opus"
        ]

        config = tmp_path / "config.yaml"
        assert "Use your ChatGPT plan" in user.run("init", "--config", config, typed="\ny\n").err
        written = yaml.safe_load(config.read_text())
        assert written["providers"] == {"codex-cli": {"command": str(codex.command)}}
        assert [model["model_id"].rpartition("-")[2] for model in written["models"]] == [
            "luna",
            "terra",
            "sol",
        ]

        codex.install(before="echo 0.9.1; exit")
        said = " ".join(user.run("doctor", "--config", config, code=1).out.split())
        assert "Code goes to chatgpt.com through codex" in said and "0.9.1 is too old" in said


def test_the_hooks_do_nothing_inside_a_worker(user):
    user.export(EXPERT_COUNCIL_WORKER=1)
    for host in ("claude-code", "codex", "git"):
        printed = user.run("hook", host)
        assert (printed.out, printed.err) == ("", "")
