"""Signs that an expert is struggling. Each warns once an attempt, and none ends the run."""

from collections import Counter

import anyio

from orchestrator.config.security import GuardrailSettings
from orchestrator.domain.events import Attention, Event, EventKind
from orchestrator.domain.supervision import Supervisor, Tally
from orchestrator.experts.clock import Clock
from orchestrator.experts.tool_calls import CHANGING_TOOLS, ParsedCall
from orchestrator.support.text import clamp

MAX_NUDGES = 2
_CHANGE_COURSE = "Do not repeat it. Change your approach, ask your host, or call report_and_stop."
_WRAP_UP = "Complete what you can now, and call finish."


class Guardrails:
    """Watches one attempt's calls and time, warns the host, and advises the expert."""

    def __init__(
        self, settings: GuardrailSettings, clock: Clock, supervisor: Supervisor, tally: Tally
    ) -> None:
        self._settings = settings
        self._clock = clock
        self._supervisor = supervisor
        self._tally = tally
        self._nudge: str | None = None
        self._raised: set[tuple[str, float]] = set()
        self._calls = self._failures = self._failures_in_a_row = 0
        self._repeats: Counter[tuple[str, str]] = Counter()
        self._last_activity = 0.0

    def take_nudge(self) -> str | None:
        """After a reply's last call, since a later call of the same reply may have gone well."""
        self._judge_calls()
        nudge, self._nudge = self._nudge, None
        return nudge

    def call_started(self) -> None:
        self._last_activity = self._clock.fraction_used

    def call_finished(self, call: ParsedCall, ok: bool) -> None:
        self._last_activity = self._clock.fraction_used
        self._calls += 1
        self._failures += not ok
        self._failures_in_a_row = 0 if ok else self._failures_in_a_row + 1
        key = (call.name, call.identity)
        if ok and call.name in CHANGING_TOOLS and key not in self._repeats:
            self._repeats.clear()  # after a change, an old call may have a new result
        self._repeats[key] += 1

    def _judge_calls(self) -> None:
        settings = self._settings
        if self._failures_in_a_row >= settings.consecutive_tool_failures:
            text = f"{self._failures_in_a_row} tool calls in a row failed."
            self._warn("consecutive_tool_failures", text, _CHANGE_COURSE)
        if (
            self._calls >= settings.min_calls_for_ratio
            and self._failures / self._calls >= settings.failure_ratio
        ):
            text = f"{self._failures} of {self._calls} tool calls failed."
            self._warn("failure_ratio_high", text, _CHANGE_COURSE)
        for (name, _), repeats in self._repeats.most_common(1):
            if repeats >= settings.repeated_calls:
                text = f"The same {clamp(name, 60)} call was made {repeats} times."
                self._warn("repeated_call", text, _CHANGE_COURSE)

    async def watch_time(self) -> None:
        """Runs beside the loop, so that it warns even while a model or a tool hangs."""
        fractions = sorted(self._settings.budget_fractions)
        while True:
            await anyio.sleep(min(self._clock.limit_s / 100, 1))
            used = self._tally.budget_fraction_used = self._clock.fraction_used
            if (silence := used - self._last_activity) >= self._settings.tool_silence_fraction:
                seconds = silence * self._clock.limit_s
                self._warn("tool_silence", f"No tool call began or ended for {seconds:.0f} s.")
            for fraction in fractions:
                if used >= fraction:
                    text = f"{fraction:.0%} of the time limit is used."
                    advice = _WRAP_UP if fraction == fractions[-1] else None
                    self._warn("budget_fraction", text, advice, fraction)

    def _warn(self, code: str, text: str, advice: str | None = None, level: float = 0) -> None:
        if (code, level) in self._raised:
            return
        self._raised.add((code, level))
        may_nudge = self._settings.nudge_expert and self._tally.nudges < MAX_NUDGES
        nudged = bool(advice and may_nudge and not self._nudge)
        if nudged:
            self._tally.nudges += 1
            self._nudge = f"[Council] {text} {advice}"
        if self._settings.warn_host:
            attention = Attention(
                code=code,
                text=text,
                tool_calls=self._calls,
                tool_errors=self._failures,
                budget_fraction_used=round(self._clock.fraction_used, 3),
                nudged_expert=nudged,
            )
            self._supervisor.emit(Event(EventKind.ATTENTION, text, attention=attention))
