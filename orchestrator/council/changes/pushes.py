"""Which commits a push would add to a remote. It blocks."""

from collections.abc import Iterator
from dataclasses import dataclass

from orchestrator.workspace.changes.history import History


@dataclass(frozen=True, slots=True, kw_only=True)
class Push:
    """The new commits of one ref."""

    ref: str
    head: str
    base: str | None
    """None if the remote has nothing of its history."""


def read_pushes(history: History, announced: str) -> Iterator[Push]:
    """`announced` is what git gives a pre-push hook: each ref with its new and its old id."""
    seen = set()
    for words in map(str.split, announced.splitlines()):
        if len(words) < 4:
            continue
        *_, new, ref, old = words
        head = history.find(new)  # a deletion has none
        if head and head not in seen:
            seen.add(head)
            base = history.newest_pushed(head, [*filter(None, [history.find(old)])])
            if base != head:
                yield Push(ref=ref.removeprefix("refs/heads/"), head=head, base=base)
