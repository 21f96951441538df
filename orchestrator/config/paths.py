"""Where state lives."""

import os
import sys
from collections.abc import Mapping
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import platformdirs


def absolute(path: str | Path) -> Path:
    """`~` is the home folder. Unlike `Path.expanduser`, an unknown `~name` stays as typed."""
    return Path(os.path.expanduser(path)).absolute()


def path_in(environ: Mapping[str, str], variable: str, default: Path) -> Path:
    return absolute(environ.get(variable) or default)


@dataclass(frozen=True, slots=True)
class Paths:
    """The folders and files of one data directory."""

    data: Path
    worktrees: Path
    route_policy: Path
    compositions: Path

    @classmethod
    def from_environment(cls, environ: Mapping[str, str]) -> "Paths":
        path = partial(path_in, environ)
        name = "expert-council" if sys.platform == "linux" else "ExpertCouncil"
        data = path("EXPERT_COUNCIL_DATA_DIR", platformdirs.user_state_path(name, appauthor=False))
        return cls(
            data=data,
            worktrees=path("EXPERT_COUNCIL_WORKTREES", data) / "worktrees",
            route_policy=path("EXPERT_COUNCIL_ROUTE_POLICY", data / "route-policy.json"),
            compositions=path("EXPERT_COUNCIL_COMPOSITIONS", data / "council-compositions.json"),
        )

    @classmethod
    def under(cls, data: Path) -> "Paths":
        return cls.from_environment({"EXPERT_COUNCIL_DATA_DIR": str(data)})

    @property
    def database(self) -> Path:
        return self.data / "council.db"

    @property
    def streams(self) -> Path:
        return self.data / "observability"

    def execution(self, execution_id: str) -> Path:
        """The patch, the gate's log and the whole result of one execution."""
        return self.data / "executions" / execution_id
