"""How dependencies are installed, and how much the gate demands."""

from typing import Annotated

from pydantic import Field, WithJsonSchema, field_validator

from orchestrator.domain.verdicts import Verdict
from orchestrator.domain.wire import Section

_ACCEPTABLE = (Verdict.UNVERIFIED, Verdict.NO_REGRESSION, Verdict.SELF_TESTED, Verdict.PROVEN)


class GateSettings(Section):
    min_verdict: Annotated[Verdict, WithJsonSchema({"enum": list(_ACCEPTABLE)})] = Field(
        Verdict.UNVERIFIED, description="The lowest verdict that is accepted or applied."
    )
    timeout_ms: int = Field(
        600_000, ge=1_000, description="The time that one run of a suite or a check may take."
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
