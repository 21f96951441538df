"""What a caller asks of a container."""

from collections.abc import Mapping
from dataclasses import dataclass, field

HOME = "/home/expert"


@dataclass(frozen=True, slots=True, kw_only=True)
class Volume:
    """A named volume, and where a container mounts it."""

    name: str
    target: str
    writable: bool = False


@dataclass(frozen=True, slots=True, kw_only=True)
class ContainerSpec:
    """The image that a container starts from, and what it is given."""

    image: str = field(kw_only=False)
    env: Mapping[str, str] = field(default_factory=dict)
    """Laid over the image's own. In the value of PATH, `$PATH` stands for the image's."""
    volumes: tuple[Volume, ...] = ()
    in_tree: tuple[Volume, ...] = ()
    """Mounted below the workspace, where the tree and the engine allow it. No transfer has them."""
    writable: tuple[str, ...] = ()
    """More folders that start empty and are kept in memory, as /tmp is."""
    hosts: tuple[str, ...] = ()
    """More names for the container itself, under which tests look for its services."""
    network: bool = False
    """Only for installs. It also brings the operator's mirrors, proxy and CA bundle."""
    credentials: bool = False
    """Whether those come with their passwords. Never where a repository's script runs."""


@dataclass(frozen=True, slots=True)
class VolumeInfo:
    """One of our volumes that an engine holds."""

    name: str
    labels: Mapping[str, str]
    created: float
    """Seconds since the epoch."""
    sealed: bool
    """False while it is being filled, and if that was cut short."""
