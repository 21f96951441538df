"""The example settings that a project expects each developer to copy or to load. Pure.

They are tried when most tests cannot run, and no error names a cause.
"""

import posixpath
import re
import shlex
from collections.abc import Callable, Collection, Iterator

from orchestrator.environments.repairs.repair import Repair, RepairKind
from orchestrator.toolchains.folders import TreeFolder, join, within
from orchestrator.workspace.withholding.sandbox_files import is_for_deployment

_WORDS = ("example", "sample", "template", "tmpl", "dist", "default")
_WORD = re.compile(rf"[._-](?:{'|'.join(_WORDS)})(?![a-z])|^(?:{'|'.join(_WORDS)})[._-]")
_SETTINGS = re.compile(r".*\.(py|ini|cfg|conf|toml|ya?ml|json|env)|\.env[.-].*")
_OF_THE_RUNNER = re.compile(
    r"\.?(conftest|_?py\.?test|tox|setup|pyproject|noxfile|manage|\w+customize|unittest|package"
    r"|jest|vitest)\..*|test_.*\.py|.*_test\.py"
)
"""A patch could edit the example of such a file without being seen to change how tests run."""
_ELSEWHERE = re.compile(
    r"(^|/)(docs?|examples?|node_modules|helm|k8s|terraform|ansible|\.(vscode|idea|github))/"
    r"|(^|/)(migrations|versions|fixtures)/"
    r"|(^|/)(docker-)?compose[^/]*\.ya?ml[^/]*$"
)
_MOST_COPIES = 5
_BY_PREFERENCE = ("test", "ci", "local", "dev", "docker")


def copies_of_examples(
    project: TreeFolder, is_ignored: Callable[[str], bool], present: Collection[str]
) -> list[Repair]:
    """Only to a name that git ignores, which shows that everyone keeps a file of their own there.

    `present` holds the paths that the sandbox gets besides those of the tree.
    """
    copies = {
        target: source
        for source, target in _examples(project)
        if target not in present and not project.top.has(target) and is_ignored(target)
    }
    steps = (
        f"[ -e {shlex.quote(f'./{target}')} ] || {shlex.join(['cp', f'./{source}', f'./{target}'])}"
        for target, source in sorted(copies.items())[:_MOST_COPIES]
    )
    return [Repair(RepairKind.STEP, step, is_guess=True) for step in steps]


def _examples(project: TreeFolder) -> Iterator[tuple[str, str]]:
    for path in project.find(*(f"*{word}*" for word in _WORDS)):
        folder, name = posixpath.split(path)
        plain = _WORD.sub("", name, count=1)
        is_settings = _SETTINGS.fullmatch(plain) and not _OF_THE_RUNNER.fullmatch(plain)
        if plain != name and is_settings and _is_for_development(path):
            yield join(project.root, path), join(project.root, folder, plain)


def file_of_variables(project: TreeFolder, dotenv: Collection[str]) -> str | None:
    """The one that most likely serves tests. `dotenv` holds the paths of the `.env` files."""

    def rank(path: str) -> tuple[object, ...]:
        words = re.findall("[a-z]+", posixpath.basename(path))
        use = next((at for at, word in enumerate(_BY_PREFERENCE) if word in words), None)
        is_plain = posixpath.basename(path) == ".env"
        return use != 0, not is_plain, use is None, use or 0, path.count("/"), path

    for_shells = (join(project.root, path) for path in project.find("/.env?*", "/*.env?*"))
    root = project.root
    own = (p for p in dotenv if within(p, root) or within(root, posixpath.dirname(p)))
    paths = [*own, *(path for path in for_shells if _WORD.search(posixpath.basename(path)))]
    return min(filter(_is_for_development, paths), key=rank, default=None)


def _is_for_development(path: str) -> bool:
    return not _ELSEWHERE.search(path) and not is_for_deployment(path)
