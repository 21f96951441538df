"""The whole configuration."""

from typing import Annotated, Literal

from pydantic import BeforeValidator, Field, SecretStr

from orchestrator.config.consulting import ConsultantTools
from orchestrator.config.gate import GateSettings
from orchestrator.config.models import ModelSettings, ProviderSettings
from orchestrator.config.routing import (
    BillingSettings,
    ProfileSettings,
    RetrySettings,
    RoutingSettings,
)
from orchestrator.config.sandbox import SandboxSettings
from orchestrator.config.security import SecuritySettings
from orchestrator.domain.wire import Section

LogLevel = Annotated[
    Literal["DEBUG", "INFO", "WARNING", "ERROR", "CRITICAL"],
    BeforeValidator(lambda level: str(level).upper()),
]


class BudgetSettings(Section):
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
    parallel_timeout: int = Field(60, ge=5, le=600, description="Seconds for each consultant.")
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
    budget: BudgetSettings = Field(default_factory=BudgetSettings)
