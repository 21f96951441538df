"""Which folders outside the project may be given to tests, empty and in memory like /tmp. Pure."""

import re
import shlex
from collections.abc import Iterable

from orchestrator.toolchains.folders import within

_PLAIN_PATH = re.compile(r"(/\.?\w[\w.-]{0,60}){1,8}", re.ASCII)
_OF_THE_SANDBOX = re.compile(
    r"/(bin|boot|dev|etc|lib\w*|proc|root|run|sbin|sys|tmp|deps|services|workspace)(/.*)?"
    r"|/usr(?!/src/).*|/home(/expert(/.*)?)?|/var(/(lib|cache)|/(run|lock)(/.*)?)?"
    r"|/opt(/(expert-council|rattler|uv|python|node|manager|go|rust|jvm|ruby|elixir|dotnet)\b.*)?"
    r"|.*/(site-packages|node_modules)(/.*)?"
)
"""An empty folder there would hide what a container needs, or lies on a link."""


def may_be_writable(folder: str) -> bool:
    return bool(_PLAIN_PATH.fullmatch(folder)) and not _OF_THE_SANDBOX.fullmatch(folder)


def outermost(folders: Iterable[str]) -> tuple[str, ...]:
    found = sorted(set(folders))
    return tuple(f for f in found if not any(f != other and within(f, other) for other in found))


def linking(source: str, folder: str) -> str:
    """A command that puts a link to each entry of `source` into that writable folder."""
    entries = ["find", source, "-mindepth", "1", "-maxdepth", "1"]
    return shlex.join([*entries, "-exec", "ln", "-sft", folder, "{}", "+"])
