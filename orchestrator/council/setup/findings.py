"""What `doctor` reports."""

from typing import Literal

from orchestrator.domain.wire import Wire


class Finding(Wire):
    """The outcome of one check."""

    check: str
    status: Literal["ok", "warning", "failed"]
    message: str
    """Unless all is well: the cause, then the remedy."""


def ok(check: str, message: object) -> Finding:
    return Finding(check=check, status="ok", message=str(message))


def warning(check: str, message: object) -> Finding:
    return Finding(check=check, status="warning", message=str(message))


def failed(check: str, message: object) -> Finding:
    return Finding(check=check, status="failed", message=str(message))
