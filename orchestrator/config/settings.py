"""The whole configuration."""

import re
from pathlib import Path
from typing import Annotated, Literal, get_args

from pydantic import BeforeValidator, Field, JsonValue, SecretStr, WithJsonSchema, field_validator

from orchestrator.config.routing import (
    BillingSettings,
    ProfileSettings,
    RetrySettings,
    RoutingSettings,
)
from orchestrator.config.sandbox import SandboxSettings
from orchestrator.config.security import SecuritySettings
from orchestrator.domain.errors import ConfigError
from orchestrator.domain.verdicts import Verdict
from orchestrator.domain.wire import Section
from orchestrator.support.text import listing

ConsultantTool = Literal[
    "read_file", "list_dir", "glob_search", "content_search", "think", "git_history"
]
_OPENROUTER_URL = re.compile(r"https://openrouter\.ai/")
_ACCEPTABLE = (Verdict.UNVERIFIED, Verdict.NO_REGRESSION, Verdict.SELF_TESTED, Verdict.PROVEN)
_HEADER_NAME = re.compile(r"[\w!#$%&'*+.^`|~-]+", re.ASCII)
_OWN_HEADERS = ("content-length", "transfer-encoding")
_OWN_FIELDS = ("model", "messages", "input", "instructions", "system", "tools", "stream")
LogLevel = Annotated[
    Literal["DEBUG", "INFO", "WARNING", "ERROR", "CRITICAL"],
    BeforeValidator(lambda level: str(level).upper()),
]


class ProviderSettings(Section):
    """An endpoint that serves models."""

    base_url: str | None = Field(
        None, description="The address of its API. A well-known vendor needs none."
    )
    api_key: SecretStr | None = Field(
        None, description="The key. At a vendor's own address, its usual variable is the default."
    )
    quirks: str | None = Field(
        None, description="The vendor this endpoint behaves like, if its name or host does not say."
    )
    headers: dict[str, SecretStr] = Field(
        default_factory=dict, description="Sent with each request. The values count as secrets."
    )
    extra_body: dict[str, JsonValue] = Field(
        default_factory=dict,
        description="Fields laid over each request's body; `null` takes one of ours out.",
    )
    stream: bool | None = Field(
        None, description="Whether to ask for a stream; by default yes, unless that is refused."
    )
    idle_timeout: float | None = Field(
        None,
        gt=0,
        description="Seconds that a request may be silent; by default 300 for a stream, and 900 "
        "on your own server.",
    )
    command: str | None = Field(
        None, description="For `claude-cli` and `codex-cli`: the program, if it is not on PATH."
    )
    home: str | None = Field(
        None, description="For those two: the folder with its sign-in, if not the usual one."
    )

    @field_validator("headers", mode="before")
    @classmethod
    def _can_be_sent(cls, given: object) -> object:
        if not isinstance(given, dict):
            return given
        headers = {}
        for name, value in given.items():
            if not _HEADER_NAME.fullmatch(str(name)):  # not repeated, as it may hold the value
                raise ValueError("a header's name is not valid; write each as `Name: value`")
            if str(name).lower() in _OWN_HEADERS:
                raise ValueError(f"{name} is worked out for each request; remove it")
            # YAML reads a version as a number or a date, and a flag as a boolean.
            text = (str(value).lower() if isinstance(value, bool) else str(value)).strip()
            if isinstance(value, dict | list | None) or not (text.isascii() and text.isprintable()):
                raise ValueError(f"the value of {name} must be one line of ASCII text")
            headers[str(name)] = text
        return headers

    @field_validator("extra_body")
    @classmethod
    def _leaves_the_conversation_alone(cls, given: dict[str, JsonValue]) -> dict[str, JsonValue]:
        if own := [name for name in _OWN_FIELDS if name in given]:
            raise ValueError(f"{listing(own)} cannot be set here; remove it")
        return given


class ModelSettings(Section):
    """One model, and where it answers."""

    name: str = Field(min_length=1, description="What you call the model; unique.")
    model_id: str = Field(min_length=1, description="What the provider calls it.")
    provider: str = Field(
        "openrouter",
        description="An entry of `providers`, a well-known vendor, or `custom`. "
        "See [a model without a provider](#a-model-without-a-provider).",
    )
    base_url: str | None = Field(
        None, description="Its own address, to which its provider's key is not sent."
    )
    api_key: SecretStr | None = Field(
        None, description="A key for this model alone; required for `custom`."
    )
    code_name: str | None = Field(
        None, description="Its label in anonymous answers; by default Alpha, Beta and so on."
    )
    enabled: bool = Field(True, description="A disabled model is never called and needs no key.")
    input_cost_per_1m: float | None = Field(
        None, ge=0, description="US dollars per million prompt tokens; by default the list price."
    )
    output_cost_per_1m: float | None = Field(
        None, ge=0, description="US dollars per million output tokens; by default the list price."
    )
    context_window: int | None = Field(
        None, gt=0, description="How many tokens fit in a prompt; by default the published size."
    )


class ConsultantTools(Section):
    """The tools and budgets of consultants."""

    enabled: bool = Field(False, description="Make `translator` the default mode, not `scribe`.")
    workspace_root: Path | None = Field(
        None, description="The folder that consultants read when a call names none."
    )
    max_tool_iterations: int = Field(
        8, ge=1, le=128, description="Rounds of tool calls in `translator` mode."
    )
    scholar_max_tool_iterations: int = Field(
        64, ge=1, le=256, description="Rounds of tool calls in `scholar` mode."
    )
    allowed_tools: tuple[ConsultantTool, ...] = Field(
        get_args(ConsultantTool), description="The tools that consultants get; `[]` is none."
    )
    max_reply_bytes: int = Field(
        36_000, ge=4_000, description="Answers are cut evenly to keep a `consult` reply under this."
    )


class GateSettings(Section):
    """How much the gate demands of a patch."""

    min_verdict: Annotated[Verdict, WithJsonSchema({"enum": list(_ACCEPTABLE)})] = Field(
        Verdict.NO_REGRESSION, description="The lowest verdict that is accepted or applied."
    )
    timeout_ms: int = Field(
        600_000, ge=1_000, description="The time that one run of a suite or a check may take."
    )
    failure_repeats: int = Field(
        6,
        ge=1,
        le=20,
        description="How often a test that keeps failing is run again, to see if it is flaky.",
    )
    overlap: bool = Field(
        True, description="Whether one verdict may run several containers at once, on this machine."
    )
    lint: bool = Field(
        True, description="Whether new findings of declared type checks and linters fail a patch."
    )

    @field_validator("min_verdict")
    @classmethod
    def _can_be_accepted(cls, verdict: Verdict) -> Verdict:
        if verdict not in _ACCEPTABLE:
            raise ValueError(
                f"a patch that is {verdict} always needs force; "
                "use unverified, no-regression, self-tested or proven"
            )
        return verdict


class LineEvidenceSettings(Section):
    """The runs after a verdict that find which changed lines need reading."""

    enabled: bool = Field(True, description="Whether to measure [line evidence](lines.md).")
    budget_ms: int | None = Field(
        None, ge=1, description="Its time; by default 10 s, or half the suite's if that is more."
    )


class BudgetSettings(Section):
    """The spending limits."""

    daily_usd: float | None = Field(
        None, gt=0, description="No model is called once this much was spent in a UTC day."
    )
    run_usd: float = Field(
        5, gt=0, description="The cap on a delegation without `maxCostUsd`, and on a consultant."
    )

    @property
    def chosen_limit(self) -> str | None:
        """The name of a limit that the user set, as opposed to the default cap."""
        if self.daily_usd is not None:
            return "budget.daily_usd"
        return "budget.run_usd" if "run_usd" in self.model_fields_set else None


class Settings(Section):
    """The whole configuration file."""

    providers: dict[str, ProviderSettings] = Field(default_factory=dict)
    models: tuple[ModelSettings, ...] = ()
    openai_api_key: SecretStr | None = Field(
        None, description="The key of the `openai` models that have none of their own."
    )
    openrouter_api_key: SecretStr | None = Field(
        None, description="The key of the `openrouter` models that have none of their own."
    )

    max_models: int = Field(
        3, ge=1, le=10, description="How many models `consult` asks when it names none."
    )
    parallel_timeout: int | None = Field(
        None, ge=5, le=600, description="Seconds for each consultant; see [time](consult.md#time)."
    )
    max_concurrent_consultants: int = Field(
        3, ge=1, le=32, description="Consultants at once in one process."
    )
    anonymous_perspectives: bool = Field(
        False, description="Show code names in place of model names in `consult`."
    )
    synthesizer_tools: ConsultantTools = Field(default_factory=ConsultantTools)

    log_level: LogLevel = Field("INFO", description="How much the server logs to stderr.")
    log_format: Literal["text", "json"] = Field("text", description="The form of the server's log.")

    billing: BillingSettings = Field(default_factory=BillingSettings)
    profiles: ProfileSettings = Field(default_factory=ProfileSettings)
    routing: RoutingSettings = Field(default_factory=RoutingSettings)
    retry: RetrySettings = Field(default_factory=RetrySettings)
    security: SecuritySettings = Field(default_factory=SecuritySettings)
    sandbox: SandboxSettings = Field(default_factory=SandboxSettings)
    gate: GateSettings = Field(default_factory=GateSettings)
    line_evidence: LineEvidenceSettings = Field(default_factory=LineEvidenceSettings)
    budget: BudgetSettings = Field(default_factory=BudgetSettings)


def refuse_unintended_openrouter(settings: Settings) -> None:
    """A model's default provider is OpenRouter, which must not get code meant for another."""
    stated = [model for model in settings.models if "provider" in model.model_fields_set]
    # A House of Wisdom file may mix `openai` and `custom` models with those that use the default.
    declared = set(settings.providers) or {m.provider for m in stated} - {"openai", "custom"}
    addresses = (provider.base_url or "" for provider in settings.providers.values())
    if not declared or "openrouter" in declared or any(map(_OPENROUTER_URL.match, addresses)):
        return
    for model in settings.models:
        if model.enabled and not model.base_url and "provider" not in model.model_fields_set:
            raise ConfigError(
                f"The model {model.name!r} names no provider, so your code would go to OpenRouter, "
                f"although the configuration declares only {listing(sorted(declared))}. "
                "Set its `provider`; write `provider: openrouter` if you mean OpenRouter."
            )
