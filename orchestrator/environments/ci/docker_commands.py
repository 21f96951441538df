"""The command that `docker run`, `docker exec` or `docker compose` runs in a container. Pure.

No option is read but for the variables and the entry point.
"""

import re
from collections.abc import Sequence
from dataclasses import dataclass

_TAKES_A_VALUE = re.compile(
    r"-[efpuvw]|--(env|env-file|file|project-name|project-directory|profile|entrypoint|name|user"
    r"|volume|mount|publish|workdir|network|net|link|label|platform|add-host|exit-code-from)"
)


@dataclass(frozen=True, slots=True)
class InContainer:
    """A command, and where it runs."""

    container: str
    """Its name in a compose file, or else that of a container or an image."""
    words: Sequence[str]
    """Empty for the container's own command."""
    env: dict[str, str]
    env_files: tuple[str, ...]


def in_container(words: Sequence[str]) -> InContainer | None:
    if words[0] not in ("docker", "docker-compose", "podman", "podman-compose"):
        return None
    _, rest = _options(words[2:] if list(words[1:2]) == ["compose"] else words[1:])
    options, after = _options(rest[1:])

    def given(*names: str) -> list[str]:
        return [value for name, value in options if name in names]

    if list(rest[:1]) == ["up"]:
        after = given("--exit-code-from")
    elif list(rest[:1]) not in (["run"], ["exec"]):
        return None
    if not after:
        return None
    pairs = (each.partition("=") for each in given("-e", "--env"))
    return InContainer(
        container=after[0],
        words=[*" ".join(given("--entrypoint")).split(), *after[1:]],
        env={name: value for name, equals, value in pairs if equals},
        env_files=tuple(given("--env-file")),
    )


def _options(words: Sequence[str]) -> tuple[list[tuple[str, str]], Sequence[str]]:
    """Those at the start, with their values, and the words after them."""
    found, at = [], 0
    while at < len(words) and words[at].startswith("-"):
        name, equals, value = words[at].partition("=")
        takes_next = not equals and bool(_TAKES_A_VALUE.fullmatch(name))
        found.append((name, "".join(words[at + 1 : at + 2]) if takes_next else value))
        at += 1 + takes_next
    return found, words[at:]
