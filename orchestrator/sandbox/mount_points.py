"""The places in a tree at which a volume may be mounted."""

from collections.abc import Sequence
from pathlib import Path, PurePosixPath

from orchestrator.domain.tools import WORKSPACE
from orchestrator.sandbox.spec import Volume


def mountable(volumes: Sequence[Volume], tree: Path) -> tuple[Volume, ...]:
    """Those that hide no file and that no link leads elsewhere. Makes their folders, and blocks."""
    kept = []
    for volume in volumes:
        place = tree.resolve() / PurePosixPath(volume.target).relative_to(WORKSPACE)
        try:
            if place.resolve() == place:
                place.mkdir(exist_ok=True)  # the engine would make it as root
                kept += [] if any(place.iterdir()) else [volume]
        except (OSError, RuntimeError):  # a missing parent, a file, or a loop of links
            continue
    return tuple(kept)


def folders_above(volumes: Sequence[Volume]) -> list[str]:
    """From the workspace, each before those inside it."""
    places = (PurePosixPath(volume.target).relative_to(WORKSPACE) for volume in volumes)
    return sorted({str(folder) for place in places for folder in place.parents} - {"."})
