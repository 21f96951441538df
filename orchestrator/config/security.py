"""The `security` settings: what experts may see and do, and how they are watched."""

from enum import StrEnum
from itertools import chain
from operator import attrgetter
from pathlib import Path
from typing import Annotated, Literal, Self

from pydantic import BeforeValidator, Field, field_validator, model_validator
from pydantic.alias_generators import to_snake

from orchestrator.domain.roles import Role
from orchestrator.domain.wire import Section
from sandbox_tools.secret_files import DEFAULT_PATTERNS, SecretFiles
from sandbox_tools.signatures import SIGNATURES

Fraction = Annotated[float, Field(gt=0, le=1)]
# A command typed as one string is a shell line.
_Argv = Annotated[
    tuple[str, ...],
    BeforeValidator(lambda words: ("sh", "-c", words) if isinstance(words, str) else words),
]

_TOOLS = (
    *SIGNATURES,
    *("install_dependencies", "read_skill", "git_history"),
    *("finish", "report_and_stop", "request_decision", "request_tool"),
)
_ONLY_APPLY = "writers work on a copy, and only apply changes files"
# Values that would weaken isolation. They load with a warning, and have no effect.
_IGNORED = (
    ("workspaceStrategy", "bounded-in-place", _ONLY_APPLY),
    ("allowInPlaceMutations", True, _ONLY_APPLY),
    ("workspaceProvisioning.strategy", "in-place", "installs always run in a container"),
    ("workspaceProvisioning.runtimeEnv", "host-env", "tests always run in a container"),
    ("workspaceProvisioning.scrubEnv", False, "no container gets the host's variables"),
)


class Content(StrEnum):
    """How much text is recorded. Each level includes the one before it."""

    NONE = "none"
    ASSISTANT = "assistant"
    TOOL_TAIL = "assistant+tool-tail"
    TRANSCRIPT = "transcript"
    ARGUMENTS = "transcript+args"

    def includes(self, other: "Content") -> bool:
        return list(Content).index(self) >= list(Content).index(other)


class ObservabilitySettings(Section):
    """How much of a run is shown and recorded."""

    expert_window: Literal["off", "events", "interactive"] = Field(
        "off", description="`events` adds progress to status; `interactive` also a stream."
    )
    stream_to_host: bool = Field(True, description="Whether `expert_status` shows that progress.")
    redact_tool_args: bool = Field(True, description="Record tool calls by name only.")
    auto_open_window: bool = Field(
        False, description="Open a pane or terminal that follows each execution."
    )
    record_reasoning: bool = Field(
        False, description="Record reasoning wherever assistant text is recorded."
    )
    content_stream: Content = Field(Content.NONE, description="How much text the stream holds.")
    content_by_role: dict[Role, Content] = Field(
        default_factory=dict, description="Overrides `content_stream` for a role."
    )
    content_window_lines: int = Field(
        10, ge=1, le=50, description="Lines of each tool output in an opened window."
    )
    content_window_chars: int = Field(
        120, ge=20, le=400, description="Characters of each such line."
    )
    content_event_bytes: int = Field(65_536, ge=256, description="The most text in one event.")
    content_file_bytes: int = Field(
        10_485_760, ge=1_024, description="The most content in one stream."
    )
    content_total_bytes: int = Field(
        209_715_200,
        ge=1_024,
        description="The most in all streams; the oldest finished ones give way.",
    )


class GuardrailSettings(Section):
    """When an expert counts as struggling."""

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


class ProvisioningSettings(Section):
    """How a project's dependencies are installed."""

    mode: Literal["auto", "none", "custom"] = Field(
        "auto",
        description="Install what the manifests ask for, nothing, or those and `command`, "
        "which replaces the project's `setup`.",
    )
    command: _Argv = Field((), description="The install command of `mode: custom`.")
    verify_command: _Argv = Field(
        (), description="Replaces every project's tests, type check and linter in the gate."
    )
    strategy: Literal["auto", "drivers", "as-code", "in-place"] = Field(
        "auto", description="`drivers` ignores a .devcontainer; `as-code` installs nothing in one."
    )
    image: str | None = Field(
        None, pattern=r"^\S+$", description="An image for every project, used as it is."
    )
    install_dependencies: Literal["allow", "ask", "off"] = Field(
        "allow", description="Whether the dependencies that a patch adds are installed."
    )
    timeout_ms: int = Field(600_000, ge=1_000, description="The time that one install may take.")
    max_concurrent: int = Field(2, ge=1, description="Installs at once in one process.")
    cache_days: float = Field(14, gt=0, description="An install unused for this long is removed.")
    cache_mb: int = Field(
        10_240, ge=1, description="Above this size, the least recently used installs are removed."
    )
    removal_timeout_ms: int = Field(
        300_000, ge=1_000, description="The time that removing old installs may take."
    )
    runtime_env: Literal["isolated", "host-env"] = Field(
        "isolated", description="`host-env` loads with a warning: runs are always isolated."
    )
    scrub_env: bool = Field(
        True, description="`false` loads with a warning: no container gets the host's variables."
    )

    @model_validator(mode="after")
    def _custom_has_command(self) -> Self:
        if self.mode == "custom" and not self.command:
            raise ValueError("`mode: custom` needs `command`; give one or use `mode: auto`")
        return self


class SecuritySettings(Section):
    """What experts may see and do."""

    workspace_strategy: Literal["auto", "git-worktree", "read-only", "bounded-in-place"] = Field(
        "auto", description="`read-only` refuses writers. The others all work on a copy."
    )
    allow_in_place_mutations: bool = Field(
        False, description="`true` loads with a warning: only apply changes files."
    )
    allowed_workspace_roots: tuple[Path, ...] = Field(
        (), description="If set, every workspace must lie in one of these folders."
    )
    linked_folders: tuple[Path, ...] = Field(
        (), description="Folders outside a project whose files a sandbox gets through its links."
    )
    trusted_skills: tuple[str, ...] = Field(
        (), description="A project's own skills that experts may be offered, by name."
    )
    worktree_retention_ms: int = Field(
        86_400_000, ge=1_000, description="How long idle worktrees are kept."
    )
    patch_retention_days: float = Field(
        30, gt=0, description="How long patches, logs and undo records last after their last use."
    )
    tool_grants: dict[Role, tuple[str, ...]] = Field(
        default_factory=dict, description="By role, the tools that need no `request_tool`."
    )
    expert_lifetime: Literal["host-bound", "detached"] = Field(
        "host-bound", description="`detached` experts outlive the server that started them."
    )
    interaction_rounds: int = Field(
        3, ge=0, le=20, description="Questions that one execution may ask."
    )
    interaction_timeout_ms: int = Field(
        900_000, ge=1_000, description="How long a question waits for its answer."
    )
    secret_files: tuple[str, ...] = Field(
        (), description="Patterns of files that reach no model, besides the built-in ones."
    )
    secret_exemptions: tuple[str, ...] = Field(
        (), description="Patterns of files that only look secret, such as test keys."
    )
    observability: ObservabilitySettings = Field(default_factory=ObservabilitySettings)
    guardrails: GuardrailSettings = Field(default_factory=GuardrailSettings)
    workspace_provisioning: ProvisioningSettings = Field(default_factory=ProvisioningSettings)

    @property
    def secret_patterns(self) -> tuple[str, ...]:
        return (*DEFAULT_PATTERNS, *self.secret_files)

    @property
    def secrets(self) -> SecretFiles:
        return SecretFiles(self.secret_patterns, self.secret_exemptions)

    @field_validator("tool_grants")
    @classmethod
    def _tools_exist(cls, grants: dict[Role, tuple[str, ...]]) -> dict[Role, tuple[str, ...]]:
        for tool in chain(*grants.values()):
            if tool not in _TOOLS:
                raise ValueError(
                    f"there is no tool {tool!r}; remove it, since only a writer's "
                    "install_dependencies needs a grant"
                )
        return grants

    def warnings(self) -> list[str]:
        """The settings that load but are not followed."""
        found = [
            f"security.{key} `{str(value).lower()}` is ignored: {why}."
            for key, value, why in _IGNORED
            if attrgetter(to_snake(key))(self) == value
        ]
        found += [
            f"security.toolGrants cannot give a {role} {tool!r}: "
            "a role has all its tools already, except a writer's install_dependencies."
            for role, tools in self.tool_grants.items()
            for tool in tools
            if not (role.writes and tool == "install_dependencies")
        ]
        if self.workspace_provisioning.command and self.workspace_provisioning.mode != "custom":
            found += ["security.workspaceProvisioning.command is ignored unless mode is `custom`."]
        return found
