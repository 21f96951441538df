"""Questions about the commits of the user's repository. All block, and none writes."""

import os
from collections.abc import Callable, Sequence
from pathlib import Path

from orchestrator.domain.errors import UsageError
from orchestrator.support.text import listing
from orchestrator.workspace.storage.git import Git, as_lines, repository_at

_FETCH_MORE = (
    "this clone is shallow; run `git fetch --unshallow`, or check out with `fetch-depth: 0`"
)


class History:
    """The commits of one repository."""

    def __init__(self, root: Path) -> None:
        self._root = root
        self._git = repository_at(root)

    def find(self, ref: str) -> str | None:
        """The id of the commit that `ref` names."""
        arguments = ("rev-parse", "--quiet", "--verify", "--end-of-options")
        name = self._git.line(*arguments, ref)
        # A range or an exclusion prints something else than one id.
        return self._git.line(*arguments, f"{name}^{{commit}}") if name and name.isalnum() else None

    def require(self, ref: str) -> str:
        if commit := self.find(ref):
            return commit
        if not self._git.line("rev-parse", "--git-dir"):
            raise UsageError(f"git cannot open {self._root}; see what `git status` says there.")
        if ref == "HEAD":
            raise UsageError(
                f"{self._root} has no commit yet, so there is nothing to compare with; commit the "
                "files as they were before the change, or give the change as a patch (--patch)."
            )
        if self.find(f"origin/{ref}"):
            raise UsageError(f"There is no local branch {ref!r}; give origin/{ref}.")
        if self._is_shallow():
            raise UsageError(f"There is no commit {ref!r} here, and {_FETCH_MORE}.")
        branches = self._lines(
            "for-each-ref", "--sort=-committerdate", "--format=%(refname:short)", "refs/heads"
        )
        raise UsageError(
            f"There is no branch, tag or commit {ref!r}; check its spelling, or `git fetch` it. "
            f"The branches are: {listing(branches, 5)}."
        )

    def merge_base(self, one: str, other: str) -> str:
        """The newest commit that both refs hold."""
        if base := self._git.line("merge-base", self.require(one), self.require(other)):
            return base
        if self._is_shallow():
            raise UsageError(f"{one} and {other} share no commit here, and {_FETCH_MORE}.")
        raise UsageError(f"{one} and {other} share no commit; name the branch it was made from.")

    def require_content(self, commit: str) -> None:
        """We fetch nothing. A sparse checkout is meant to lack files, and they are named later."""
        if not self._git.line("config", "--get-regexp", r"^remote\..*\.promisor$"):
            return
        if self._git.line("config", "--type=bool", "--get", "core.sparseCheckout") == "true":
            return
        listed = self._lines("rev-list", "--objects", "--no-walk", "--missing=print", commit)
        if any(line.startswith("?") for line in listed):
            raise UsageError(
                f"This is a partial clone, which lacks files of the commit {commit[:10]}; "
                "run `git fetch --refetch --no-filter`."
            )

    def holds(self, commit: str, ancestor: str) -> bool:
        return self._git.succeeds("merge-base", "--is-ancestor", ancestor, commit)

    def branch(self) -> str | None:
        return self._git.line("symbolic-ref", "--quiet", "HEAD")

    def newest_pushed(self, commit: str, known: Sequence[str] = ()) -> str | None:
        """The newest of `commit` and its ancestors that a remote branch or one of `known` holds."""
        listed = self._git.run(
            *("rev-list", "--boundary", "--stdin", commit, "--not", "--remotes"),
            feed=[as_lines(f"^{each}" for each in known)],
        ).split()
        if not listed:
            return commit
        boundary = [each[1:].decode() for each in listed if each.startswith(b"-")]
        return self._git.line("merge-base", commit, *boundary[:1_000]) if boundary else None

    def subjects(self, base: str, head: str, most: int) -> list[str]:
        """A line for each of the newest commits that `head` has and `base` lacks."""
        return self._lines(
            "rev-list", f"--max-count={most}", "--oneline", "--no-merges", head, f"^{base}"
        )

    def converts_line_endings(self) -> Callable[[str], bool]:
        """Tells of a path whether git may check it out with CRLF, and store it with LF."""
        user_settings = {
            "GIT_CONFIG_NOSYSTEM": "0",
            "GIT_CONFIG_GLOBAL": os.environ.get("GIT_CONFIG_GLOBAL")
            or os.path.expanduser("~/.gitconfig"),
        }
        reader = Git(self._git.directory, self._root, user_settings)
        if (reader.line("config", "--get", "core.autocrlf") or "false").lower() != "false":
            return lambda _: True
        if not self._git.succeeds(
            *("grep", "--cached", "--quiet", "-E", "[[:space:]](text|eol=|crlf)"),
            *("--", ":(glob)**/.gitattributes"),
        ):
            return lambda _: False
        not_text = (":(attr:!text !eol !crlf)", ":(attr:-text)")
        as_stored = set(self._git.records("ls-files", "-z", "--", *not_text))
        return lambda path: path not in as_stored

    def _is_shallow(self) -> bool:
        return self._git.line("rev-parse", "--is-shallow-repository") == "true"

    def _lines(self, *arguments: str) -> list[str]:
        return self._git.run(*arguments).decode(errors="replace").splitlines()
