"""The limits of a container, and where containers run."""

from pathlib import Path
from typing import Annotated, Literal, Self

from pydantic import Field, StringConstraints, model_validator

from orchestrator.config.documents import text_means
from orchestrator.domain.wire import Section

Transport = Literal["auto", "mount", "copy"]
_Word = Annotated[str, StringConstraints(strip_whitespace=True, pattern=r"^\S+$")]
_Variable = Annotated[str, StringConstraints(pattern=r"^[A-Za-z_][A-Za-z0-9_]*$")]
_Name = Annotated[str, StringConstraints(pattern=r"^[a-z0-9]([a-z0-9.-]*[a-z0-9])?$")]
_Registry = Annotated[
    str, StringConstraints(pattern=r"^(localhost|[\w-]+(\.[\w-]+)+|[\w.-]+:\d+)(/[a-z0-9._-]+)*$")
]


class EngineSettings(Section):
    """One Docker engine."""

    host: _Word | None = Field(
        None, description="The engine's address, as in DOCKER_HOST. Default: Docker's own choice."
    )
    cert_path: Path | None = Field(
        None, description="A folder with ca.pem, cert.pem and key.pem, for an engine behind TLS."
    )
    transport: Transport | None = Field(
        None, description="Overrides `sandbox.transport` for this engine."
    )


class KubernetesSettings(Section):
    """A cluster that runs the containers as pods."""

    registry: _Registry = Field(
        description="Where images are pushed for the nodes, such as registry.example.com/council."
    )
    context: str | None = Field(
        None, description="A context of the kubeconfig. Default: the current one, or the pod's own."
    )
    namespace: _Name = Field("expert-council-sandboxes", description="Where the pods run.")
    runtime_class: _Name | None = Field(
        None, description="A RuntimeClass for every pod, such as that of gVisor or Kata."
    )
    storage_class: _Name | None = Field(
        None, description="A ReadWriteMany class for installs. Default: the cluster's own."
    )
    node_selector: dict[str, str] = Field(
        default_factory=dict, description="Labels that a node needs to get these pods."
    )
    cpu_request: float = Field(
        0.5, ge=0.01, description="Cores reserved for one pod, at most `sandbox.cpus`."
    )
    memory_request_mb: int = Field(
        1024, ge=16, description="Memory reserved for one pod, at most `sandbox.memory_mb`."
    )


class MirrorSettings(Section):
    """Package mirrors for image builds and installs."""

    debian: _Word | None = Field(None, description="A mirror of Debian's archive.")
    conda_forge: _Word | None = Field(None, description="A mirror of the conda-forge channel.")
    pypi: _Word | None = Field(None, description="A Python package index, for pip and uv.")
    npm: _Word | None = Field(None, description="A registry for npm, pnpm, yarn and bun.")
    go: _Word | None = Field(None, description="A Go module proxy.")


class SandboxSettings(Section):
    """The limits of containers, and where they run."""

    memory_mb: int = Field(
        4096, ge=64, description="Memory of one container, its /tmp and home folder included."
    )
    cpus: float = Field(4, ge=0.01, description="Processor cores that one container may use.")
    processes: int = Field(2048, ge=16, description="Processes and threads in one container.")
    disk_mb: int = Field(
        10_240, ge=1, description="How much one container may write to its tree and volumes."
    )
    lifetime_ms: int = Field(
        14_400_000, ge=1_000, description="A container ends itself after this long."
    )
    runtime: _Word | None = Field(
        None, description="A container runtime that the engine knows, such as runsc or kata."
    )
    engines: tuple[Annotated[EngineSettings, text_means("host")], ...] = Field(
        (), description="Engines to share runs between, each an address or a section."
    )
    kubernetes: KubernetesSettings | None = Field(
        None, description="Runs containers in a cluster. The engine then only builds images."
    )
    transport: Transport = Field(
        "auto", description="Whether a tree is mounted or copied; auto mounts it where that works."
    )
    base_image: _Word | None = Field(
        None, description="A Debian bookworm image to build on, in place of the official one."
    )
    ca_bundle: Path | None = Field(
        None, description="All CA certificates that downloads trust. Default: SSL_CERT_FILE."
    )
    proxy: _Word | None = Field(None, description="An HTTP proxy for image builds and installs.")
    no_proxy: str | None = Field(None, description="Comma-separated hosts that skip the proxy.")
    mirrors: MirrorSettings = Field(
        default_factory=MirrorSettings, description="Where image builds and installs get packages."
    )
    download_env: dict[_Variable, str] = Field(
        default_factory=dict,
        description="More variables for image builds and installs. No script gets the secret ones.",
    )

    @model_validator(mode="after")
    def _suits_a_cluster(self) -> Self:
        if self.kubernetes is None:
            return self
        if self.runtime:
            raise ValueError("a cluster has no `runtime`; set kubernetes.runtime_class instead")
        if "mount" in (self.transport, *(engine.transport for engine in self.engines)):
            raise ValueError("a cluster cannot mount trees; remove `transport`")
        if len(self.engines) > 1:
            raise ValueError("one engine builds a cluster's images; list no more in `engines`")
        return self
