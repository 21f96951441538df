"""Errors whose message is one sentence for a person: the cause, then the remedy."""

from enum import StrEnum


class CouncilError(Exception):
    """The work could not be done."""


class UsageError(CouncilError):
    """The request is wrong, and nothing was changed."""


class ConfigError(UsageError):
    """A file or variable of the operator's is wrong."""


class WorkspaceError(CouncilError):
    """Files could not be snapshotted, captured or applied."""


class SandboxError(CouncilError):
    """The engine or a container failed. A command that exits non-zero is data, not this."""


class SandboxLost(SandboxError):
    """A container was taken away, or the connection to it broke. What ran in it had no part."""


class BudgetExceeded(CouncilError):
    """Another model call would pass a spending limit."""


class ProviderFault(StrEnum):
    """Why a model request failed."""

    THROTTLED = "throttled"
    OUT_OF_QUOTA = "out-of-quota"
    BAD_KEY = "bad-key"
    DEAD_MODEL = "dead-model"
    TRANSPORT = "transport"
    HUNG = "hung"
    """It took the request, and sent nothing back."""
    CONTEXT_OVERFLOW = "context-overflow"
    NO_TOOL_SUPPORT = "no-tool-support"
    MALFORMED_CALL = "malformed-call"
    REFUSED = "refused"
    UNUSABLE_PROGRAM = "unusable-program"
    """A plan's program is absent or too old, or cannot be confined."""


class ProviderError(CouncilError):
    """A model request failed for good. The message is the provider's own, with keys removed."""

    def __init__(
        self,
        fault: ProviderFault,
        message: str,
        *,
        retry_after: float | None = None,
        requests: int = 1,
        about_one_model: bool = False,
        resets_at: float | None = None,
    ) -> None:
        """`about_one_model` says that a limit which was reached is this model's own."""
        super().__init__(message)
        self.fault = fault
        self.retry_after = retry_after
        self.requests = requests
        self.about_one_model = about_one_model
        self.resets_at = resets_at
