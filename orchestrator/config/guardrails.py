"""When an expert counts as struggling."""

from typing import Annotated

from pydantic import Field

from orchestrator.domain.wire import Section

Fraction = Annotated[float, Field(gt=0, le=1)]


class GuardrailSettings(Section):
    warn_host: bool = Field(True, description="Show warnings in status, results and the stream.")
    nudge_expert: bool = Field(
        True, description="Tell a struggling expert to change course, at most twice."
    )
    consecutive_tool_failures: int = Field(
        3, ge=1, description="Failed tool calls in a row that raise a warning."
    )
    min_calls_for_ratio: int = Field(
        8, ge=1, description="Tool calls made before the failure ratio counts."
    )
    failure_ratio: Fraction = Field(
        0.5, description="The share of failed tool calls that raises a warning."
    )
    budget_fractions: tuple[Fraction, ...] = Field(
        (0.6, 0.85), description="Shares of the time limit that raise a warning; the last nudges."
    )
    tool_silence_fraction: Fraction = Field(
        0.4, description="The share of the time limit without tool activity that raises a warning."
    )
    repeated_calls: int = Field(
        3, ge=2, description="Identical calls, with no change in between, that raise a warning."
    )
    max_total_wall_ms: int | None = Field(
        None, ge=1_000, description="A time limit on all attempts of one delegation together."
    )
