"""How a project's dependencies are installed."""

from typing import Annotated, Literal, Self

from pydantic import BeforeValidator, Field, model_validator

from orchestrator.domain.wire import Section

# A command typed as one string is a shell line.
_Argv = Annotated[
    tuple[str, ...],
    BeforeValidator(lambda words: ("sh", "-c", words) if isinstance(words, str) else words),
]


class ProvisioningSettings(Section):
    mode: Literal["auto", "none", "custom"] = Field(
        "auto", description="Install what the manifests ask for, nothing, or also run `command`."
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

    def warnings(self) -> list[str]:
        """The settings that load but are not followed."""
        ignored = {
            "strategy `in-place` is ignored: installs always run in a container": (
                self.strategy == "in-place"
            ),
            "runtimeEnv `host-env` is ignored: tests always run in a container": (
                self.runtime_env == "host-env"
            ),
            "scrubEnv `false` is ignored: no container gets the host's variables": (
                not self.scrub_env
            ),
            "command is ignored unless mode is `custom`": (
                bool(self.command) and self.mode != "custom"
            ),
        }
        return [f"security.workspaceProvisioning.{text}." for text, on in ignored.items() if on]
