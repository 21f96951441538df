"""Makes Testcontainers start a process where it would start a container.

Python loads this as it starts, if that package is installed.
"""

from __future__ import annotations

from council_imports import after_import, stay_ahead_of_pytest

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any


def use_processes(module: Any) -> None:
    from council_servers import Engine

    module.DockerClient = Engine
    module.inside_container = lambda: False
    if hasattr(module, "Reaper"):  # it would remove containers that are left over
        module.Reaper.get_instance = lambda: None


after_import("testcontainers.core.container", use_processes)
after_import("_pytest.assertion", stay_ahead_of_pytest)
