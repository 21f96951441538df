"""Matching the paths that a caller gives in `allowedPaths` and `mayChangeTests`. Pure."""

from collections.abc import Callable, Sequence

from orchestrator.domain.trees import Change
from orchestrator.toolchains.folders import matcher


def disallowed_paths(
    changes: Sequence[Change], allowed: Sequence[str], subfolder: str
) -> tuple[str, ...]:
    allows = path_matcher(allowed, subfolder)
    return tuple(change.path for change in changes if allowed and not allows(change.path))


def path_matcher(given: Sequence[str], subfolder: str) -> Callable[[str], bool]:
    """A glob starts at the repository's root or at the workspace. `*.py` matches at any depth."""
    globs = [glob.strip().replace("\\", "/").removeprefix("./") for glob in given]
    # A bare name is a path, and must not stand for that name in every folder.
    globs = ["*" if g in ("", ".") else g if "*" in g or g[0] in "/!" else f"/{g}" for g in globs]
    rules = [(not glob.startswith("!"), matcher(glob.removeprefix("!"))) for glob in globs]

    def matches(path: str) -> bool:
        forms = (path, path.removeprefix(f"{subfolder}/"))
        return next((says for says, rule in reversed(rules) if any(map(rule, forms))), False)

    return matches
