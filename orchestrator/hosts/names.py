"""The hosts that we know, and what they call us."""

from typing import Literal

HostName = Literal[
    "claude-code", "claude-desktop", "codex", "cursor", "vscode", "gemini", "kilo", "pi"
]
HookHost = Literal[HostName, "git"]
NAME = "expert-council"
