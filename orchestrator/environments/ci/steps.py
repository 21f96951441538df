"""Which commands of a CI job prepare its tests and need no network. Pure."""

import posixpath
import re
import shlex
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from itertools import pairwise

from orchestrator.domain.tools import WORKSPACE
from orchestrator.environments.ci.commands import Command
from orchestrator.environments.variables import UNKNOWN, for_the_sandbox
from orchestrator.toolchains.folders import TreeFolder, join, within

_FIRST_DATA = r"pre_?start|initial_data|(init|create|setup)[\w-]{0,40}?(db(?!ox)|database)"
_PREPARES = re.compile(
    r"(psql|createdb|createuser|mysql|mariadb|redis-cli) |chmod (-R )?[^-\s]\S* [\w.]"
    r"|(python[\d.]* -m )?(alembic .*|aerich )upgrade"
    r"|(python[\d.]* )?\S*manage\.py (migrate|createcachetable|loaddata|compress"
    r"|(tailwind )?build\b|(collect|compile)\w+)"
    r"|(django-admin|python -m django) compilemessages|pybabel compile|flask .*db upgrade"
    r"|(bundle exec |bin/)?(rails|rake) db:|mix ecto\.(create|migrate|setup)"
    r"|php artisan (key:generate|migrate)|(npx |pnpm (exec )?|yarn )prisma (migrate|db push)"
    r"|(npm run|pnpm( run)?|yarn( run)?|make) [\w:-]*(migrat|seed|db[:-](setup|create|push))"
    rf"|((ba)?sh |python[\d.]* |\./)[\w./-]{{0,200}}(migrat|seed|{_FIRST_DATA})"
    rf"|python[\d.]* -m ([\w.]{{1,200}}\.)?(migrate|seed|{_FIRST_DATA})( |$)"
)
_ASKS = re.compile(r"manage\.py collectstatic(?!.*--no-?input)")
"""It waits for a `yes` if its folder holds anything, which it may not on the CI's machine."""
_NO_WEB_SERVER = re.compile(r"docker|podman|Xvfb|driver|celery|redis|mongod|memcached|\bsleep\b")
_WRITES_A_FILE = re.compile(r"""(?<![-=<])>>? *(?!/dev/null|/tmp/)[\w./-]+$""")
_MAKES_A_KEY = re.compile(
    r"ssh-keygen |openssl (?!.* --?\w+=)(genrsa|genpkey|ecparam|rsa|ec|pkey|req(?=.* -key(out)? )) "
)
"""Without a `-keyout`, `openssl req` writes to a file that it does not name."""
_REDIRECTED = re.compile(r"(?:echo|printf|cat) [^>]*>>?\s*([\w./-]+)(?:\s|$)", re.DOTALL)


def offline_steps(
    commands: Sequence[Command], top: TreeFolder, tests_env: Mapping[str, str]
) -> Iterator[Command]:
    """Each keeps only the variables in which it differs from the tests."""
    covered = 0
    for at, command in enumerate(commands):
        if at < covered or command.is_nested or re.search(f"[{UNKNOWN}\0]|GITHUB_", command.text):
            continue
        if any(each.container != command.container for each in command.inner):
            continue  # what it runs comes next, without the container
        if _is_elsewhere(command.folder):
            if not re.fullmatch(r"(createdb|createuser) [^<>]*", command.text):
                continue  # only these do the same in any folder
            command = replace(command, folder="")
        if _runs_manage_in_a_container(command):
            if not (scripts := top.into(command.folder).find("manage.py")):
                continue  # it is another project's
            command = _beside_its_manage_script(command, scripts)
        if _PREPARES.match(command.text) and not _WRITES_A_FILE.search(command.text):
            covered = at + 1 + len(command.inner)
            env = for_the_sandbox(command.env)
            env = {name: value for name, value in env.items() if tests_env.get(name) != value}
            text = _ASKS.sub(r"\g<0> --noinput", command.text)
            # Its file is often a tool that the CI downloads.
            yield replace(command, text=text + " || true" * text.startswith("chmod "), env=env)
        elif adding := _adding_files(command, top):
            yield replace(command, text=adding, env={})


def _runs_manage_in_a_container(command: Command) -> bool:
    return bool(command.container and {"manage.py", "./manage.py"}.intersection(command.words))


def _beside_its_manage_script(command: Command, scripts: Sequence[str]) -> Command:
    """A container may start in a subfolder."""
    folder = join(command.folder, posixpath.dirname(scripts[0])) if len(scripts) == 1 else None
    return replace(command, folder=folder) if folder else command


def _is_elsewhere(folder: str) -> bool:
    """After `cd ~`, or a `cd` to what only the CI system knows."""
    return bool(re.search(f"(^|/)~|{UNKNOWN}", folder))


def background_commands(commands: Iterable[Command]) -> Iterator[Command]:
    """Each without its `&`."""
    for command in commands:
        is_ours_to_run = command.is_plain and not (command.container or command.caller)
        text = command.text.removesuffix("&").strip()
        if is_ours_to_run and text != command.text and not _NO_WEB_SERVER.search(text):
            yield replace(command, text=text)


def _adding_files(command: Command, top: TreeFolder) -> str | None:
    """The command in a form that overwrites nothing that the project or a patch holds."""
    program, *arguments = command.words
    paths = [word for word in arguments if not word.startswith("-")]
    if redirected := _REDIRECTED.match(command.text):
        paths = [redirected[1]]
    elif re.search(r"[*?|<>&${`~]", command.text):
        return None
    elif _MAKES_A_KEY.match(command.text):
        paths = _written_keys(command.words)
    elif program not in ("cp", "ln", "touch", "mkdir"):
        return None
    if program in ("cp", "ln") and len(paths) > 1:
        *sources, target = paths
        place = _place(command, target)
        is_folder = any(path != place and within(path, place) for path in top.paths)
        paths = [join(target, posixpath.basename(s)) for s in sources] if is_folder else [target]
    places = [_place(command, path) for path in paths]
    if not places or any(p.startswith(("/", "..")) and not p.startswith("/tmp/") for p in places):
        return None
    if any(re.search(r"(^|/)(node_modules|\.?venv)(/|$)", place) for place in places):
        return None
    if program == "mkdir":
        return shlex.join(["mkdir", "-p", *paths])
    if any(within(path, place) for place in places for path in top.paths):
        return None
    inside = [f":/{place}" for place in places if not place.startswith("/")]
    is_tracked = f'[ -n "$({shlex.join(["git", "ls-files", *inside])})" ]'
    # ssh-keygen would ask before it replaces its own earlier key.
    is_there = f"[ -e {shlex.quote(paths[0])} ] || " if program == "ssh-keygen" else ""
    return f"{is_tracked} || " * bool(inside) + is_there + command.text


def _written_keys(words: Sequence[str]) -> list[str]:
    if words[0] == "openssl":
        return [word for option, word in pairwise(words) if option in ("-out", "-keyout")]
    private = [word for option, word in pairwise(words) if option == "-f"]
    return [*private, *(f"{path}.pub" for path in private)]


def _place(command: Command, path: str) -> str:
    """From the repository's root, if it lies inside."""
    whole = join(WORKSPACE, command.folder, path)
    return whole[len(WORKSPACE) + 1 :] if within(whole, WORKSPACE) else whole
