"""Time limits as people type them."""

import re

from orchestrator.domain.errors import UsageError

_MILLISECONDS = {"ms": 1, "s": 1_000, "m": 60_000, "h": 3_600_000}
_PART = re.compile(r"(\d{1,9}(?:\.\d{1,9})?)(ms|s|m|h)", re.ASCII)


def timeout_in_ms(timeout: str | None, timeout_ms: int | None) -> int | None:
    """From `--timeout`, where a bare number is seconds, or from `--timeout-ms`."""
    if timeout is None:
        return timeout_ms
    if timeout_ms is not None:
        raise UsageError("Both --timeout and --timeout-ms were given; give one.")
    typed = timeout.strip().lower().replace(" ", "")
    if re.fullmatch(r"[\d.]+", typed):
        typed += "s"
    total = sum(float(number) * _MILLISECONDS[unit] for number, unit in _PART.findall(typed))
    if _PART.sub("", typed) or total < 1:
        raise UsageError(f"--timeout {timeout[:40]} is no time; write it as 90s, 5m or 1h30m.")
    return round(total)
