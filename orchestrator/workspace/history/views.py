"""The three views of `git_history`. Each answers with one page. Everything here blocks."""

import posixpath
import re
import tempfile
from collections.abc import Collection, Iterable, Iterator
from contextlib import suppress
from datetime import UTC, datetime
from functools import cached_property
from itertools import filterfalse, islice
from pathlib import Path
from typing import Literal

from orchestrator.domain.errors import WorkspaceError
from orchestrator.domain.tools import WORKSPACE
from orchestrator.domain.trees import Project
from orchestrator.workspace.history.commits import FileChange, bare_view, changes_in, sizes_of
from orchestrator.workspace.history.secret_names import secret_names, with_old_credentials
from orchestrator.workspace.history.secrets_on_disk import SecretsOnDisk, secrets_on_disk
from orchestrator.workspace.storage.entries import folders_of, is_safe
from orchestrator.workspace.storage.git import Git, repository_at
from orchestrator.workspace.storage.objects import Objects
from orchestrator.workspace.withholding.exclusions import SECRET
from orchestrator.workspace.withholding.ignore_rules import ignored_among
from orchestrator.workspace.withholding.marks import Marks
from sandbox_tools.read_tools import LINE_CHARACTERS, PAGE_CHARACTERS, PAGE_ROWS, whole_words
from sandbox_tools.secret_files import SecretFiles
from sandbox_tools.signatures import ToolError

MOST_COMMITS = 10_000
"""Content is shown only from commits that were searched for other names of secret files."""
_LOG_ROWS = 30
_LARGEST_FILE = 2 * 2**20
_REF = re.compile(r"\w[\w./+~^-]{0,200}")
_BLAME_HEADER = re.compile(r"([0-9a-f]{40,64}) \d+ (\d+)")
_OTHER_NAME = "another name of a secret file"
_OLD_CREDENTIAL = "it has held a credential"
_IGNORED = "ignored by git"


class ProjectHistory:
    """The commits that lead to HEAD. Other branches and the stash are not the task's."""

    def __init__(
        self, project: Project, secrets: SecretFiles, withheld: dict[str, str], folder: str = ""
    ) -> None:
        """Paths are relative to `folder`, and no file outside it is shown."""
        self._project, self._root = project, project.root
        self._secrets, self._withheld = secrets, withheld
        self._prefix = f"{folder}/" if folder else ""
        self._marks = Marks(project.root)
        self._commits: list[str] = []
        self._secret_names: dict[str, str] | None = None

    def answer(self, view: str, path: str = "", ref: str = "", offset: int = 0) -> str:
        views = {"log": self._log, "blame": self._blame, "show": self._show}
        if view not in views:
            raise ToolError("`view` must be log, blame or show.")
        try:
            with bare_view(self._root) as git:
                commit, whole = self._commit(git, ref or "HEAD"), self._from_root(path)
                if whole != self._prefix.removesuffix("/"):
                    self._refuse_if_withheld(git, whole, commit)
                return views[view](git, commit, whole, offset)
        except WorkspaceError as error:
            raise ToolError(f"The history could not be read: {error}") from error

    def _log(self, git: Git, commit: str, path: str, offset: int) -> str:
        options = ["--format=%h %as %an: %s", f"--max-count={offset + _LOG_ROWS + 1}"]
        scope = ["--follow", "--", path] if path else []
        rows = _lines(git.run("log", *options, commit, *scope))
        return self._page(rows, offset, _LOG_ROWS) or "No commit changed that path."

    def _blame(self, git: Git, commit: str, path: str, offset: int) -> str:
        self._content(git, commit, path)
        return self._page(
            _blame_rows(_lines(git.run("blame", "--porcelain", commit, "--", path))), offset
        )

    def _show(self, git: Git, commit: str, path: str, offset: int) -> str:
        if _id_of(git, "blob", commit, path):
            rows = (f"{n}\t{line}" for n, line in enumerate(self._content(git, commit, path), 1))
            return self._page(rows, offset) or "[The file is empty]"
        return self._page(self._commit_rows(git, commit, path), offset)

    def _commit_rows(self, git: Git, commit: str, path: str) -> Iterator[str]:
        first_parent = git.line("rev-parse", "--verify", "--quiet", f"{commit}^") or ""
        changes = [
            change
            for change in changes_in(git, [f"{commit} {first_parent}".strip()])
            if not path or f"{change.path}/".startswith(f"{path}/")
            if change.old or change.new
        ]
        reasons = self._reasons(git, [change.path for change in changes])
        shown = [change for change in changes if change.path not in reasons]
        yield from _lines(git.run("log", "-1", "--format=%h %as %an%n%B", commit))
        yield from map(self._headline, shown)
        if reasons:
            yield f"[{len(reasons)} more files are withheld]"
        for change in shown:
            yield from ("", f"=== {self._headline(change)}")
            yield from _diff(git, change)

    def _page(self, rows: Iterable[str], offset: int, most: int = PAGE_ROWS) -> str:
        values = self._secrets_on_disk.values
        return _page((_without(values, row) for row in rows), offset, most)

    @cached_property
    def _secrets_on_disk(self) -> SecretsOnDisk:
        return secrets_on_disk(self._root, self._is_secret)

    def _headline(self, change: FileChange) -> str:
        kind = "modified" if change.old and change.new else "added" if change.new else "deleted"
        return f"{kind} {change.path.removeprefix(self._prefix)}"

    def _content(self, git: Git, commit: str, path: str) -> list[str]:
        if not (name := _id_of(git, "blob", commit, path)):
            raise ToolError("`path` must name a file that exists in that commit; see the log.")
        if (lines := _text(git, name)) is None:
            raise ToolError("That file is binary or too large to show.")
        return lines

    def _commit(self, git: Git, ref: str) -> str:
        if not self._commits:  # HEAD is read once, so that what was searched is what is shown
            if not (head := self._resolve("HEAD")):
                raise ToolError("The repository has no commit yet.")
            self._commits = _lines(git.run("rev-list", f"--max-count={MOST_COMMITS}", head))
        commit = self._resolve(re.sub(r"^HEAD\b", self._commits[0], ref))
        if commit is None or commit not in self._commits:
            raise ToolError(
                f"`ref` must name one of the last {MOST_COMMITS:,} commits that lead to HEAD, by "
                "an id from the log, a tag, or as in HEAD~2. Give a file in `path`."
            )
        return commit

    def _resolve(self, ref: str) -> str | None:
        if not _REF.fullmatch(ref):
            return None
        return repository_at(self._root).line("rev-parse", "--verify", "-q", f"{ref}^{{commit}}")

    def _from_root(self, path: str) -> str:
        for root in (WORKSPACE, str(self._root / self._prefix)):
            path = "." if path == root else path.removeprefix(f"{root}/")
        path = posixpath.normpath(path)
        if path == ".":
            return self._prefix.removesuffix("/")
        if not is_safe(path):
            raise ToolError("That path is outside the workspace; give one relative to its root.")
        return self._prefix + path

    def _refuse_if_withheld(self, git: Git, path: str, commit: str) -> None:
        if _id_of(git, "tree", commit, path):  # each file in it is judged by itself
            return
        if reason := self._reasons(git, [path]).get(path):
            shown = path.removeprefix(self._prefix)
            self._withheld.setdefault(shown, reason)
            raise ToolError(f"The history of {shown} is withheld ({reason}); go on without it.")

    def _reasons(self, git: Git, paths: Collection[str]) -> dict[str, str]:
        """Why no version of a file is shown, for each that is withheld."""
        if self._secret_names is None:
            changes = changes_in(git, self._commits, "-c")
            once = filterfalse(self._secrets.exempts, with_old_credentials(git, changes))
            known = dict.fromkeys(once, _OLD_CREDENTIAL)
            names = secret_names(
                git,
                self._root,
                changes,
                self._secrets_on_disk.contents,
                lambda path: path in known or self._is_secret(path),
            )
            self._secret_names = dict.fromkeys(names, _OTHER_NAME) | known
        reasons = dict.fromkeys(self._ignored(paths), _IGNORED)
        reasons |= {path: why for path in paths if (why := self._secret_names.get(path))}
        return reasons | {path: why for path in paths if (why := self._why_secret(path))}

    def _is_secret(self, path: str) -> bool:
        return bool(self._why_secret(path))

    def _why_secret(self, path: str) -> str | None:
        if self._secrets.matches(path) or self._secrets.lists(f"{self._root.as_posix()}/{path}"):
            return SECRET
        return None if self._secrets.exempts(path) else self._marks.against(path)

    def _ignored(self, paths: Collection[str]) -> set[str]:
        """Files that were committed once, and that the user has since taken out of git."""
        tracked = repository_at(self._root).records("ls-files", "-z")
        if not (untracked := set(paths).difference(tracked)):
            return set()
        rules = {}
        for folder in ("", *folders_of(untracked)):
            name = posixpath.join(folder, ".gitignore")
            with suppress(OSError):
                if is_safe(name) and (self._root / name).is_file():
                    rules[name] = (self._root / name).read_bytes()
        with tempfile.TemporaryDirectory() as scratch:
            empty = Objects(Path(scratch))
            empty.create()
            return ignored_among(untracked, rules, empty, self._project)


def _id_of(git: Git, kind: Literal["blob", "tree"], commit: str, path: str) -> str | None:
    """Never by `COMMIT:PATH`, which git reads as the object `1234` if it ends in `-g1234`."""
    entries = git.records("ls-tree", "-z", commit, "--", path) if path else []
    _, found, name = entries[0].partition("\t")[0].split() if entries else ("", "", "")
    return name if found == kind else None


def _lines(output: bytes) -> list[str]:
    text = output.decode("utf-8-sig", errors="replace").replace("\r\n", "\n")
    return text.removesuffix("\n").split("\n") if text else []


def _text(git: Git, name: str) -> list[str] | None:
    """None for content that is binary, large or not fetched."""
    if sizes_of(git, [name]).get(name, _LARGEST_FILE + 1) > _LARGEST_FILE:
        return None
    (content,) = git.blobs([name])
    return None if content is None or b"\0" in content else _lines(content)


def _diff(git: Git, change: FileChange) -> Iterable[str]:
    """Of two contents, never of paths: a path could also stand for a folder with a secret in it."""
    old, new = (_text(git, name) if name else [] for name in (change.old, change.new))
    if old is None or new is None:
        return ["[Binary, or too large to show]"]
    if not (change.old and change.new):
        return [*(f"-{line}" for line in old), *(f"+{line}" for line in new)]
    rows = _lines(git.run("diff", change.old, change.new))
    return rows[next((n for n, row in enumerate(rows) if row.startswith("@@")), len(rows)) :]


def _blame_rows(porcelain: Iterable[str]) -> Iterator[str]:
    """Numbered lines, each run of them under the commit that wrote it."""
    facts: dict[str, dict[str, str]] = {}
    commit = previous = number = ""
    for row in porcelain:
        if header := _BLAME_HEADER.match(row):
            commit, number = header.groups()
        elif not row.startswith("\t"):
            name, _, value = row.partition(" ")
            facts.setdefault(commit, {})[name] = value
        else:
            if commit != previous:
                known, previous = facts[commit], commit
                day = _day(known["author-time"])
                yield f"[{commit[:10]} {day} {known['author']}: {known['summary']}]"
            yield number + row


def _day(seconds: str) -> str:
    with suppress(ValueError, OverflowError, OSError):
        return datetime.fromtimestamp(int(seconds), UTC).date().isoformat()
    return "undated"


def _without(values: Iterable[str], row: str) -> str:
    for value in values:
        row = row.replace(value, "[withheld]")
    return row


def _page(rows: Iterable[str], offset: int, most: int) -> str:
    shown: list[str] = []
    room = PAGE_CHARACTERS
    for row in islice(rows, offset, None):
        if len(row) > LINE_CHARACTERS:
            row = f"{whole_words(row[:LINE_CHARACTERS])} [cut]"
        room -= len(row) + 1
        if room < 0 or len(shown) == most:
            shown.append(f"[More follows; go on with offset={offset + len(shown)}]")
            break
        shown.append(row)
    if offset and not shown:
        raise ToolError("Nothing follows that offset; use a smaller one.")
    return "\n".join(shown)
