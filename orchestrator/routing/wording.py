"""Short, bounded phrases for reasons and errors."""

from collections.abc import Iterable, Mapping
from datetime import UTC, datetime

from orchestrator.support.text import clamp, one_line


def listing(items: Iterable[str], most: int = 12) -> str:
    names = [clamp(one_line(item), 100) for item in items]
    rest = f" and {len(names) - most} more" if len(names) > most else ""
    return ", ".join(names[:most]) + rest if names else "none"


def grouped(reasons: Mapping[str, str]) -> str:
    """Each reason once, after the models that share it."""
    models: dict[str, list[str]] = {}
    for model, reason in reasons.items():
        models.setdefault(reason, []).append(model)
    return "; ".join(f"{listing(keys, 8)}: {reason}" for reason, keys in models.items())


def timestamp(seconds: float) -> str:
    return datetime.fromtimestamp(seconds, UTC).strftime("%Y-%m-%dT%H:%M:%SZ")
