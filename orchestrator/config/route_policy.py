"""route-policy.json: which models may be used, and how much of each provider."""

from pathlib import Path
from typing import Annotated, Literal

from pydantic import Field, StringConstraints

from orchestrator.config.documents import read_document, validate
from orchestrator.domain.errors import ConfigError
from orchestrator.domain.profiles import Moment
from orchestrator.domain.wire import Section

_Entry = Annotated[str, StringConstraints(strip_whitespace=True, min_length=1, max_length=200)]


class _Remarks(Section):
    note: str | None = Field(None, description="For whoever reads the file.")
    workspace: str | None = Field(None, description="For whoever reads the file.")
    updated_at: Moment | None = Field(None, description="A session's rule ends 30 days later.")


class Rule(_Remarks):
    """The providers and models that are allowed or denied."""

    allow: tuple[_Entry, ...] = Field((), max_length=32, description="If any, only these.")
    deny: tuple[_Entry, ...] = Field((), max_length=32, description="Never these.")


class ProviderLimits(_Remarks):
    """How much of one provider may be used."""

    max_concurrency: int = Field(0, ge=0, description="Experts at once; 0 is no limit.")
    daily_token_cap: int = Field(20_000_000, gt=0, description="Weighted tokens per UTC day.")
    weekly_token_cap: int = Field(150_000_000, gt=0, description="Weighted tokens per ISO week.")


class RoutePolicy(Section):
    """The whole of route-policy.json."""

    version: Literal[1] = Field(1, description="The format's version.")
    system: Rule = Field(default_factory=Rule, description="The rule for every session.")
    sessions: dict[str, Rule] = Field(default_factory=dict, description="Narrower rules.")
    providers: dict[str, ProviderLimits] = Field(
        default_factory=dict, description="Limits by provider, or by base URL for `custom`."
    )


def read_route_policy(path: Path) -> RoutePolicy:
    # A link whose target is gone must not pass for "no policy".
    if not path.exists() and not path.is_symlink():
        return RoutePolicy()
    document = read_document(path)
    if not document and b"{" not in path.read_bytes():  # as a save that was cut short leaves it
        raise ConfigError(f"{path} is empty; restore it, or delete it to allow every model.")
    return validate(RoutePolicy, document, str(path))
