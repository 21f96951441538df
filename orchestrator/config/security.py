"""What experts may see and do."""

from pathlib import Path
from typing import Literal

from pydantic import Field

from orchestrator.config.guardrails import GuardrailSettings
from orchestrator.config.observability import ObservabilitySettings
from orchestrator.config.provisioning import ProvisioningSettings
from orchestrator.domain.roles import Role
from orchestrator.domain.wire import Section
from sandbox_tools.secret_files import DEFAULT_PATTERNS, SecretFiles


class SecuritySettings(Section):
    workspace_strategy: Literal["auto", "git-worktree", "read-only", "bounded-in-place"] = Field(
        "auto", description="`read-only` refuses writers. The others all work on a copy."
    )
    allow_in_place_mutations: bool = Field(
        False, description="`true` loads with a warning: only apply changes files."
    )
    allowed_workspace_roots: tuple[Path, ...] = Field(
        (), description="If set, every workspace must lie in one of these folders."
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

    def warnings(self) -> list[str]:
        """The settings that load but are not followed."""
        asked = {
            "workspaceStrategy: bounded-in-place": self.workspace_strategy == "bounded-in-place",
            "allowInPlaceMutations": self.allow_in_place_mutations,
        }
        weakening = [
            f"security.{setting} is ignored: writers work on a copy, and only apply changes files."
            for setting, is_set in asked.items()
            if is_set
        ]
        idle_grants = [
            f"security.toolGrants cannot give a {role} {tool!r}: "
            "a role has all its tools already, except a writer's install_dependencies."
            for role, tools in self.tool_grants.items()
            for tool in tools
            if not (role.writes and tool == "install_dependencies")
        ]
        return weakening + idle_grants + self.workspace_provisioning.warnings()
