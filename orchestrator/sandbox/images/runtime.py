"""The Python and ripgrep that our tools need, and how another's image gets them."""

import json
from pathlib import Path

from orchestrator.domain.tools import WORKSPACE
from orchestrator.sandbox.images.build import Build

PYTHON_LABEL = "expert-council.python"
"""`system` in an image made from our base; `carried` in another's that was given our runtime."""

_CARRIED = "/opt/expert-council"
_LOADER = (f"{_CARRIED}/lib/ld.so", "--library-path", f"{_CARRIED}/lib")
PYTHONS = {"system": ("/usr/bin/python3",), "carried": (*_LOADER, f"{_CARRIED}/bin/python3")}
RIPGREPS = {"system": "/usr/bin/rg", "carried": f"{_CARRIED}/bin/rg"}

# What is mounted on these folders takes on their mode, and a volume their content too.
_MAKE_MOUNT_POINTS = f"""
import os, shutil
shutil.rmtree({WORKSPACE!r}, ignore_errors=True)
for folder, mode in ({WORKSPACE!r}, 0o777), ("/tmp", 0o1777):
    os.makedirs(folder, exist_ok=True)
    os.chmod(folder, mode)
"""


def carrying(image_id: str, base: str) -> Build:
    script = Path(__file__).with_name("pack_runtime.sh").read_text()
    prepare = json.dumps([*PYTHONS["carried"], "-I", "-S", "-c", _MAKE_MOUNT_POINTS])
    lines = (
        f"FROM {base} AS runtime",
        "COPY pack_runtime.sh /",
        f"RUN sh /pack_runtime.sh {_CARRIED}",
        f"FROM {image_id}",
        f"COPY --from=runtime {_CARRIED} {_CARRIED}",
        "USER 0",
        f"RUN {prepare}",
        f"LABEL {PYTHON_LABEL}=carried",
    )
    return Build(
        name="custom", dockerfile="\n".join(lines), files={"pack_runtime.sh": script.encode()}
    )
