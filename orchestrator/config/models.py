"""Which models there are, and where they answer."""

from pydantic import Field, SecretStr

from orchestrator.domain.wire import Section


class ProviderSettings(Section):
    base_url: str | None = Field(
        None, description="The OpenAI-compatible address. A well-known vendor needs none."
    )
    api_key: SecretStr | None = Field(
        None, description="The key. At a vendor's own address, its usual variable is the default."
    )
    quirks: str | None = Field(
        None, description="The vendor this endpoint behaves like, if its name or host does not say."
    )


class ModelSettings(Section):
    name: str = Field(min_length=1, description="What you call the model; unique.")
    model_id: str = Field(min_length=1, description="What the provider calls it.")
    provider: str = Field(
        "openrouter",
        description="An entry of `providers`, a well-known vendor, or `custom`, "
        "which is the default for a model with a `base_url`.",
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
