"""SKILL.md folders: offered to an expert by name and description, and read on request."""

import logging
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from orchestrator.config.documents import parse_foreign_yaml
from orchestrator.config.security import SecuritySettings
from orchestrator.domain.roles import Role
from orchestrator.domain.tools import ToolOutcome, ToolSpec
from orchestrator.experts.toolboxes import ReadOnlyToolbox
from orchestrator.support.text import clamp, one_line
from sandbox_tools.secret_files import SecretFiles
from sandbox_tools.signatures import Parameter, Signature

_log = logging.getLogger(__name__)

_PROJECT_FOLDERS = (".agents/skills", ".claude/skills", ".codex/skills", ".pi/skills")
_USER_FOLDERS = (".agents/skills", ".claude/skills", ".codex/skills", ".pi/agent/skills")
_HOST_SKILL = "expert-council"  # teaches delegating, which an expert cannot do
_FRONT_MATTER = re.compile(r"---[ \t]*\n(.*?)\n---", re.DOTALL)
_MAX_OFFERED = 30
_ROLES_BY_STEM = {
    "plan": (Role.PLANNER, Role.ORACLE),
    "architect": (Role.PLANNER, Role.ORACLE, Role.REVIEWER),
    "explor": (Role.SCOUT, Role.PLANNER),
    "debug": (Role.DEBUGGER, Role.WORKER),
    "test": (Role.WORKER, Role.DEBUGGER, Role.VERIFIER),
    "review": (Role.REVIEWER, Role.VERIFIER),
    "verif": (Role.VERIFIER, Role.WORKER, Role.DEBUGGER),
}
_READ = Signature(
    "Read a skill's instructions, or with `path` another file in its folder.",
    (
        Parameter("name", required=True),
        Parameter("path"),
        Parameter("offset", "integer"),
        Parameter("column", "integer"),
    ),
)
READ_SKILL = ToolSpec("read_skill", _READ.description, _READ.schema())


@dataclass(frozen=True, slots=True, kw_only=True)
class Skill:
    """A folder of instructions that an expert may read."""

    name: str
    description: str
    folder: Path
    roles: frozenset[Role] = frozenset(Role)
    secrets: SecretFiles = field(default_factory=SecretFiles, compare=False)


def available_skills(
    security: SecuritySettings, home: Path, project_root: Path | None
) -> tuple[Skill, ...]:
    """All of the user's, then the project's that are trusted. The first of a name wins."""
    skills = list(_skills_in(home, _USER_FOLDERS, security.secrets))
    if project_root and (trusted := security.trusted_skills):
        skills += [
            skill
            for skill in _skills_in(project_root, _PROJECT_FOLDERS, security.secrets)
            if skill.name in trusted and skill.folder.is_relative_to(project_root.resolve())
        ]
    by_name = {skill.name: skill for skill in reversed(skills) if skill.name != _HOST_SKILL}
    return tuple(by_name[name] for name in sorted(by_name))


def skills_for(role: Role, skills: Iterable[Skill]) -> tuple[Skill, ...]:
    """Those meant for fewer roles come first, in case there are too many to offer."""
    fitting = sorted((s for s in skills if role in s.roles), key=lambda skill: len(skill.roles))
    return tuple(fitting[:_MAX_OFFERED])


def offer(skills: Sequence[Skill]) -> str:
    lines = [f"- {skill.name}: {skill.description}" for skill in skills]
    return "\n".join(["Skills; if one fits the task, read it with read_skill first:", *lines])


async def read_skill(skills: Sequence[Skill], arguments: Mapping[str, Any]) -> ToolOutcome:
    rest = {name: value for name, value in arguments.items() if name != "name" and value}
    for skill in skills:
        if skill.name == arguments.get("name"):
            files = ReadOnlyToolbox(skill.folder, skill.secrets)
            return await files.call("read_file", {"path": "SKILL.md", **rest})
    return ToolOutcome(f"`name` must be one of: {', '.join(s.name for s in skills)}.", ok=False)


def _skills_in(top: Path, folders: Iterable[str], secrets: SecretFiles) -> Iterator[Skill]:
    for folder in folders:
        for path in filter(Path.is_file, sorted(top.glob(f"{folder}/*/SKILL.md"))):
            try:
                yield replace(_load(path), secrets=secrets)
            except (OSError, ValueError) as error:
                _log.warning("The skill %s is left out: %s", path, one_line(str(error)))


def _load(path: Path) -> Skill:
    with path.open(encoding="utf-8-sig") as stream:
        match = _FRONT_MATTER.match(stream.read(20_000))
    head = parse_foreign_yaml(match[1]) if match else None
    if not isinstance(head, dict) or not isinstance(head.get("description"), str):
        raise ValueError("its front matter has no description; add one")
    name = head.get("name")
    name = clamp(one_line(name if isinstance(name, str) and name else path.parent.name), 64)
    description = clamp(one_line(head["description"]), 300)
    roles = _roles(name, head.get("roles"))
    return Skill(name=name, description=description, folder=path.parent.resolve(), roles=roles)


def _roles(name: str, declared: Any) -> frozenset[Role]:
    """As declared; else those whose work the name mentions; else all."""
    if declared:
        names = declared.replace(",", " ").split() if isinstance(declared, str) else declared
        if not all(name in list(Role) for name in names):
            raise ValueError(f"its `roles` must be among: {', '.join(Role)}")
        return frozenset(map(Role, names))
    words = re.findall(r"[a-z]+", name.lower())
    named = [
        roles for stem, roles in _ROLES_BY_STEM.items() if any(w.startswith(stem) for w in words)
    ]
    return frozenset(role for roles in named for role in roles) or frozenset(Role)
