"""Messages name the MCP tools' arguments. In a terminal they name the flags that give those."""

import re

from pydantic.alias_generators import to_snake

_FLAGS = {
    "acceptanceCommand": "--accept",
    "acceptanceFiles": "--accept-file",
    "mustPass": "--must-pass",
    "mayChangeTests": "--may-change",
    "allowedPaths": "--allow",
    "basedOn": "--based-on",
    "maxCostUsd": "--max-cost-usd",
    "councilId": "--council-id",
    "reasoningLevel": "--reasoning-level",
    "taskDescription": "--task-description",
    "sinceParent": "--since-parent",
}
_NAMES = {
    **_FLAGS,
    **{to_snake(name): flag for name, flag in _FLAGS.items()},
    **{f"`{name}`": f"--{name}" for name in ("workspace", "rebase", "goal", "force")},
    "executionId": "--exec",
    "timeout_ms:": "--timeout:",
    "workspace_root:": "--workspace:",
    "expert_availability_reset or `reset`": "`expert-council reset`",
}
# Not where the name is part of a path, a test's id or a setting. Some messages give both forms.
_NAME = re.compile(
    rf"(?<![\w./:'\"\[-])(`?)({'|'.join(map(re.escape, _NAMES))})\1(?![\w/(-]|\.[a-z])"
    r"(?: \(--[a-z-]+\))?"
)


def with_flag_names(message: str) -> str:
    return _NAME.sub(lambda found: _NAMES[found[2]], message)
