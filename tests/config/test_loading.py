import json
from pathlib import Path

import pytest

from orchestrator.config.loading import load_configuration, user_config_file
from orchestrator.domain.errors import ConfigError
from orchestrator.experts.control_tools import FORMS
from orchestrator.experts.skills import READ_SKILL
from orchestrator.experts.toolboxes import INSTALL_TOOL, WRITER_TOOLS
from orchestrator.providers.pool import ModelPool

SAMPLES = Path(__file__).with_name("samples")
MODEL = "models:\n  - {name: A, model_id: a, api_key: '${KEY}'}\n"


@pytest.fixture
def load(tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path / "home"))

    def load(content=None, *, name="config.yaml", flags=None, **environ):
        path = None if content is None else tmp_path / name
        if path:
            path.write_bytes(content if isinstance(content, bytes) else content.encode())
        return load_configuration(
            path, {"EXPERT_COUNCIL_DATA_DIR": str(tmp_path), **environ}, flags
        )

    return load


def test_both_originals_files_load_from_their_default_places_and_merge(load, tmp_path):
    wisdom = tmp_path / "home/.config/ai-council/config.yaml"
    wisdom.parent.mkdir(parents=True)
    wisdom.write_bytes((SAMPLES / "house-of-wisdom.yaml").read_bytes())
    (tmp_path / "council-config.json").write_bytes((SAMPLES / "expert-council.json").read_bytes())

    loaded = load()

    assert (loaded.settings.parallel_timeout, loaded.settings.retry.max_attempts) == (240, 3)
    assert loaded.settings.security.workspace_provisioning.mode == "none"
    assert [m.name for m in ModelPool(loaded.settings, {}).configured().enabled] == [
        "First",
        "Second",
    ]
    assert loaded.warnings == ()


def test_our_own_file_hides_the_originals(load, tmp_path):
    (tmp_path / "council-config.json").write_text('{"retry": {"maxAttempts": 9}}')
    user_config_file().parent.mkdir(parents=True)
    user_config_file().write_text("maxModels: 5")

    settings = load().settings

    assert (settings.max_models, settings.retry.max_attempts) == (5, 3)


def test_a_flag_beats_a_variable_beats_the_file_beats_the_dotenv(load, tmp_path):
    (tmp_path / ".env").write_text("AI_COUNCIL_MAX_MODELS=4\n")

    chosen = [
        load(""),
        load("max_models: 5"),
        load("max_models: 5", ai_council_max_models="6"),
        load("max_models: 5", AI_COUNCIL_MAX_MODELS="6", flags={"max_models": 7}),
    ]

    assert [each.settings.max_models for each in chosen] == [4, 5, 6, 7]


@pytest.mark.parametrize("dotenv", [b"KEY=secret", b'\xef\xbb\xbfexport KEY="secret"\r\n'])
def test_a_key_comes_from_the_dotenv_beside_the_file(load, tmp_path, dotenv):
    (tmp_path / ".env").write_bytes(dotenv)

    assert load(MODEL, KEY="").settings.models[0].api_key.get_secret_value() == "secret"


@pytest.mark.parametrize(
    "save",
    [
        lambda text: text.replace("\n", "\r\n").encode(),
        lambda text: text.encode("utf-8-sig"),
        lambda text: text.encode("utf-16"),
    ],
    ids=["crlf", "bom", "utf-16"],
)
@pytest.mark.parametrize("name", ["house-of-wisdom.yaml", "expert-council.json"])
def test_a_file_means_the_same_however_it_was_saved(load, name, save):
    text = (SAMPLES / name).read_text()

    assert load(save(text), name=name).settings == load(text, name=name).settings


def test_json_may_be_indented_with_tabs_and_yaml_may_say_off(load):
    tabbed = json.dumps({"retry": {"maxAttempts": 2}}, indent="\t")
    words = load("security:\n  observability: {expertWindow: off, streamToHost: no}\ngate:\n")

    assert load(tabbed, name="c.json").settings.retry.max_attempts == 2
    assert words.settings.security.observability.expert_window == "off"
    assert words.settings.security.observability.stream_to_host is False


@pytest.mark.parametrize(
    ("content", "said"),
    [
        (
            "retry: {maxAtempts: 2}",
            r"config\.yaml: retry: unknown key 'maxAtempts'.*'max_attempts'",
        ),
        ("max_models: 2\nmax_models: 3", "line 2: the key 'max_models' is given twice"),
        ("max_models: 2\nmaxModels: 3", "given twice"),
        ("models:\n\t- name: A", "line 2"),
        ("- a list", "keys with values"),
        ("max_models: 99", "max_models: .* 10"),
        ("security: {observability: {contentByRole: {scoot: none}}}", "'scout'"),
        ("synthesizer_tools: {allowed_tools: [read]}", "'read_file'"),
        ("gate: {min_verdict: needs-review}", "always needs force"),
        ("# café\n".encode("latin-1"), "save it as UTF-8"),
        ("a: " + "[" * 5_000, "nested too deeply"),
    ],
)
def test_a_wrong_file_is_named_with_its_cause(load, content, said):
    with pytest.raises(ConfigError, match=said):
        load(content)


def test_an_error_never_repeats_a_key(load):
    with pytest.raises(ConfigError) as error:
        load("models: [{name: A, api_key: sk-very-secret}]")

    assert "model_id" in str(error.value) and "sk-very-secret" not in str(error.value)


def test_a_named_file_must_exist(load, tmp_path):
    with pytest.raises(ConfigError, match="does not exist"):
        load(EXPERT_COUNCIL_CONFIG=str(tmp_path / "typo.yaml"))


def test_what_would_weaken_isolation_loads_with_a_warning(load):
    security = {
        "workspaceStrategy": "bounded-in-place",
        "allowInPlaceMutations": True,
        "workspaceProvisioning": {
            "runtimeEnv": "host-env",
            "strategy": "in-place",
            "scrubEnv": False,
        },
    }

    warnings = " ".join(
        load(json.dumps({"security": security}), EXPERT_COUNCIL_TELEMETRY="t").warnings
    )

    for named in (
        "bounded-in-place",
        "allowInPlaceMutations",
        "host-env",
        "scrubEnv",
        "_TELEMETRY",
    ):
        assert named in warnings


def test_an_unset_variable_is_named(load):
    assert "${KEY}, which is not set" in load(MODEL).unset
    assert load(MODEL, KEY="given").unset is None


def test_the_dotenv_can_say_where_state_lives(load, tmp_path):
    (tmp_path / ".env").write_text(f"EXPERT_COUNCIL_ROUTE_POLICY={tmp_path}/mine.json\n")

    assert load("{}").paths.route_policy == tmp_path / "mine.json"


def test_a_grant_that_can_do_nothing_is_named(load):
    grants = "{scout: [run], debugger: [install_dependencies]}"

    (warning,) = load(f"security: {{toolGrants: {grants}}}").warnings

    assert "scout 'run'" in warning


@pytest.mark.parametrize("tool", ["bash", "write", "Run", "install-dependencies"])
def test_a_grant_of_a_tool_that_does_not_exist_is_refused(load, tool):
    with pytest.raises(ConfigError, match=f"no tool '{tool}'; remove it.*install_dependencies"):
        load(f"security: {{toolGrants: {{debugger: [{tool}]}}}}")


def test_every_tool_of_an_expert_may_be_named_in_a_grant(load):
    tools = [*(spec.name for spec in (*WRITER_TOOLS, INSTALL_TOOL, READ_SKILL)), *FORMS]

    security = load(json.dumps({"security": {"toolGrants": {"debugger": tools}}})).settings.security

    assert list(security.tool_grants["debugger"]) == tools


LOCAL = "providers: {local: {base_url: 'http://127.0.0.1:9/v1'}}\n"


@pytest.mark.parametrize("provider", ["", ", provider: ", ", provider: null"])
@pytest.mark.parametrize(
    ("start", "named"),
    [
        (LOCAL + "models:\n", "local"),
        (LOCAL + "models:\n  - {name: B, model_id: b, provider: openrouter}\n", "local"),
        ("providers: {ollama: }\nmodels:\n", "ollama"),
        ("models:\n  - {name: B, model_id: b, provider: ollama}\n", "ollama"),
    ],
)
def test_a_model_without_a_provider_is_refused_among_other_providers(load, start, named, provider):
    with pytest.raises(ConfigError, match=f"'A' names no provider.*OpenRouter.*{named}"):
        load(f"{start}  - {{name: A, model_id: a{provider}}}", OPENROUTER_API_KEY="key")


def test_a_model_without_a_provider_is_refused_when_a_variable_gives_the_models(load):
    with pytest.raises(ConfigError, match="'A' names no provider"):
        load(LOCAL, AI_COUNCIL_MODELS='[{"name": "A", "model_id": "a"}]')


@pytest.mark.parametrize(
    "start",
    [
        "models:\n",
        "models:\n  - {name: B, model_id: b, provider: openai}\n"
        "  - {name: C, model_id: c, provider: custom, base_url: 'http://127.0.0.1:9/v1'}\n",
        "models:\n  - {name: B, model_id: b, provider: ollama}\n"
        "  - {name: C, model_id: c, provider: openrouter}\n",
        "providers: {ollama: , openrouter: }\nmodels:\n",
        "providers: {mine: {base_url: 'https://openrouter.ai/api/v1'}}\nmodels:\n",
    ],
)
def test_openrouter_stays_the_default_where_the_file_points_to_no_other(load, start):
    models = load(start + "  - {name: A, model_id: a}").settings.models

    assert models[-1].provider == "openrouter"


@pytest.mark.parametrize("key", ["enabled: false", "base_url: 'http://127.0.0.1:9/v1'"])
def test_a_model_that_is_disabled_or_has_an_address_needs_no_provider(load, key):
    assert load(f"{LOCAL}models: [{{name: A, model_id: a, {key}}}]").settings.models


def test_a_variable_for_one_key_leaves_the_rest_of_its_section(load):
    content = """
        security: {secret_files: [pay.csv], workspace_provisioning: {install_dependencies: "off"}}
        sandbox: {kubernetes: {registry: r.example}}
    """
    given = {"expertLifetime": "detached", "workspaceProvisioning": {"timeoutMs": 60_000}}

    loaded = load(content, AI_COUNCIL_SECURITY=json.dumps(given)).settings.security

    assert ("pay.csv" in loaded.secret_files, loaded.expert_lifetime) == (True, "detached")
    provisioning = loaded.workspace_provisioning
    assert (provisioning.install_dependencies, provisioning.timeout_ms) == ("off", 60_000)
    with pytest.raises(ConfigError, match="runtime_class"):
        load(content, AI_COUNCIL_SANDBOX='{"runtime": "runsc"}')
