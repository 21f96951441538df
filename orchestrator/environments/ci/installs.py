"""What the commands of a CI job install or start. Pure."""

import re
from collections.abc import Iterator, Sequence

from packaging.utils import canonicalize_name

from orchestrator.environments.ci.commands import Command
from orchestrator.environments.services.containers import service_of_container
from orchestrator.environments.services.service import Service
from orchestrator.toolchains.python.tasks.task import may_take_a_value, sync_options

_APT = re.compile(r"apt(?:-get)? (?:\S+ )*?install ")
_DEBIAN_NAME = re.compile(r"[a-z0-9][a-z0-9+.-]+")
_SERVER = re.compile(
    r"(postgres)ql(?:-\d+)?|(mysql|mariadb|redis|valkey)(?:-server\S*)?|(mongo)d(?:b\S*)?|(memcached)"
)
# Gigabytes that no offline test needs, and programs that cannot run in a sandbox.
_LEFT_OUT = re.compile(
    r"texlive.*|.*chrom.*|firefox.*|docker.*|podman|snapd|libreoffice.*|python3?.*"
    r"|yarn"  # Debian's package of that name is another program
)
_STARTS = re.compile(r"service (\S+) (?:re)?start|systemctl (?:re)?start ([\w-]+)")
_PIP = re.compile(r"(?:python[\d.]* -\w*m |uv )?pip3? install ")
_PIP_SYNC = re.compile(r"(?:pip-sync|uv pip sync|python[\d.]* -m piptools sync) ")
_REGISTRY_PACKAGE = re.compile(r"([A-Za-z][\w.-]*)(\[[\w,-]+\])?([<>=!~]=?[\w.*,<>=!~]+)?")
_CI_TOOLS = re.compile(
    r"pip|wheel|uv|poetry.*|pipenv|pdm|hatch|tox.*|nox|coveralls|codecov|twine|build|virtualenv"
    r"|pre-commit|flake8.*|ruff|black|isort|mypy|pylint|pip-tools|pytest-github-actions.*"
    r"|docker-compose",
    re.IGNORECASE,
)
_OWN_INDEX = re.compile(
    r"index.url|find.links|UV_\w*INDEX|pip config"
    r"|pip.* (-[Uqv]*[if]|--(default-|no-)?index)\b",
    re.IGNORECASE,
)
_END_OF_ARGUMENTS = re.compile(r"\d?[<>|&#]")


def system_packages(commands: Sequence[Command]) -> Iterator[str]:
    """But for servers, which become services."""
    for name in _apt_packages(commands):
        if not _SERVER.fullmatch(name) and not _LEFT_OUT.fullmatch(name):
            yield name


def services_started(commands: Sequence[Command]) -> Iterator[Service]:
    names = list(_apt_packages(commands))
    for command in commands:
        if started := _STARTS.match(command.text):
            names.append(started[1] or started[2])
        elif command.words[:2] == ["docker", "run"]:
            yield from _docker_run(command.words[2:])
        elif command.words[0] in ("redis-server", "valkey-server", "memcached", "mongod"):
            names.append(command.words[0])
    for server in filter(None, map(_SERVER.fullmatch, names)):
        yield from filter(None, [service_of_container(next(filter(None, server.groups())))])


def _apt_packages(commands: Sequence[Command]) -> Iterator[str]:
    for command in commands:
        if start := _APT.match(command.text):
            listed = re.split(r"[|>]", command.text[start.end() :])[0].split()
            yield from filter(_DEBIAN_NAME.fullmatch, listed)


def _docker_run(words: Sequence[str]) -> Iterator[Service]:
    """Of all its options, only the variables and the ports mean anything here."""
    pairs = list(zip(["", *words], words, strict=False))
    env = dict(word.partition("=")[::2] for option, word in pairs if option in ("-e", "--env"))
    ports = [word for option, word in pairs if option in ("-p", "--publish")]
    for at, (option, word) in enumerate(pairs):
        if option not in ("--name", "-v", "-e", "--env", "--network") and "=" not in word:
            command = " ".join(words[at + 1 :])
            if service := service_of_container(word, env=env, ports=ports, command=command):
                yield service
                return


def python_requirements(commands: Sequence[Command], root: str) -> Iterator[str]:
    """For `CiHints.requirements`. It names no address, so a job cannot say where to fetch from."""
    for line in _python_installs(commands, root):
        package = _REGISTRY_PACKAGE.fullmatch(line)
        version = (package and package[3]) or ""
        # Any other version mostly comes from a matrix, or stands in the project's manifest too.
        yield line if version.startswith("<") else line.removesuffix(version)


def python_pins(commands: Sequence[Command], root: str) -> list[str]:
    """For `CiHints.pins`. Of two for one package, the later counts."""
    packages = filter(None, map(_REGISTRY_PACKAGE.fullmatch, _python_installs(commands, root)))
    pins = {canonicalize_name(each[1]): each[3] or "" for each in packages}
    return [name + pin for name, pin in pins.items() if re.fullmatch(r"==\d+(\.\d+)*", pin)]


def _python_installs(commands: Sequence[Command], root: str) -> Iterator[str]:
    # With another index, a name may mean another package than the one in the usual registry.
    has_own_index = any(_OWN_INDEX.search(" ".join([c.text, *c.env])) for c in commands)
    for command in commands:
        if command.folder == root and (start := _PIP.match(command.text)):
            lines = _pip_arguments(command.words[len(start[0].split()) :])
            yield from (line for line in lines if line.startswith("-") or not has_own_index)
        elif command.folder == root and (start := _PIP_SYNC.match(command.text)):
            yield from _synced_files(command.words[len(start[0].split()) :])
        elif command.folder == root:
            yield from sync_options(command.text)


def _synced_files(words: Sequence[str]) -> Iterator[str]:
    for option, word in zip(["", *words], words, strict=False):
        if _END_OF_ARGUMENTS.match(word):
            return
        if re.fullmatch(r"[\w.][\w./-]*\.txt", word) and not may_take_a_value(option):
            yield f"-r {word}"


def _pip_arguments(words: Sequence[str]) -> Iterator[str]:
    for option, word, after in zip(["", *words], words, [*words[1:], ""], strict=False):
        package = None if after.startswith("@") else _REGISTRY_PACKAGE.fullmatch(word)
        if _END_OF_ARGUMENTS.match(word):
            return
        if option in ("-r", "--requirement") or re.fullmatch(r"-r[\w./-]+", word):
            yield f"-r {word.removeprefix('-r')}"
        elif option == "--group":
            yield f"--group {word}"
        elif extras := re.fullmatch(r"(?:-e)?\./?\[([\w, -]+)\]", word):
            yield from (f"--extra {name.strip()}" for name in extras[1].split(","))
        elif package and not may_take_a_value(option):
            is_file = word.endswith((".whl", ".gz", ".txt", ".zip"))
            if not is_file and not _CI_TOOLS.fullmatch(package[1]):
                yield word
