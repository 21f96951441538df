"""Poetry's and Pipenv's notation for dependencies, as lines of a requirements file. Pure."""

import re
from collections.abc import Iterator, Mapping, Sequence
from itertools import pairwise
from typing import TYPE_CHECKING, Any

import packaging.version  # noqa: F401  (before Poetry puts its own copy on the path)

from orchestrator.toolchains.manifests import strings
from orchestrator.toolchains.versions import dotted

if TYPE_CHECKING:
    from poetry.core.constraints.version import VersionConstraint

_MOST_EXCLUDED_SERIES = 50


def from_poetry(dependencies: Mapping[str, Any], *, optional: bool = False) -> list[str]:
    lines = []
    for name, requirements in dependencies.items():
        for requirement in requirements if isinstance(requirements, list) else [requirements]:
            details = requirement if isinstance(requirement, dict) else {"version": requirement}
            if name != "python" and (optional or not details.get("optional")):
                lines.append(_requirement(name, details))
    return lines


def version_range(constraint: str) -> "VersionConstraint | None":
    """None if it is malformed, or allows no version."""
    from poetry.core.constraints.version import parse_constraint

    try:
        allowed = parse_constraint(constraint.strip() or "*")
    except ValueError:
        return None
    return None if allowed.is_empty() else allowed


def _specifiers(allowed: "VersionConstraint") -> Iterator[str]:
    """A requirement has no `or`, so `^1 || ^3` becomes `>=1`, `<4` and `!=2.*`."""
    ranges = allowed.flatten()
    first, last = ranges[0], ranges[-1]
    if first.min and first.min == last.max:
        yield f"=={first.min}"
    elif len(ranges) == 1 and str(allowed).endswith(".*"):
        yield str(allowed)
    else:
        if first.min:
            yield f"{'>=' if first.include_min else '>'}{first.min}"
        if last.max:
            ceiling = re.sub(r"(\.0)*\.dev0$", "", str(last.max))  # `<` leaves out 2.dev0 anyway
            yield f"<={last.max}" if last.include_max else f"<{ceiling}"
        for below, above in pairwise(ranges):
            assert below.max and above.min  # only the outer ends can be open
            series = _series_between(below.max.parts, above.min.parts)
            for versions in [str(above.min)] if below.max == above.min else series:
                if (excluded := version_range(versions)) and not allowed.allows_any(excluded):
                    yield f"!={versions}"


def _series_between(low: Sequence[int], high: Sequence[int]) -> Iterator[str]:
    """From 2 up to 3.2, these are `2.*`, `3.0.*` and `3.1.*`."""
    for depth, limit in enumerate(high):
        for number in range(max(limit - _MOST_EXCLUDED_SERIES, 0), limit):
            series = (*high[:depth], number)
            if (*series, 0, 0) >= tuple(low):
                yield f"{dotted(series)}.*"


def _requirement(name: str, details: Mapping[str, Any]) -> str:
    extras = strings(details, "extras")
    if "path" in details:
        return f"./{details['path']}[{','.join(extras)}]"
    line = f"{name}[{','.join(extras)}]" if extras else name
    if "git" in details:
        refs = [details[key] for key in ("rev", "tag", "branch", "ref") if key in details]
        line += f" @ git+{details['git']}" + (f"@{refs[0]}" if refs else "")
        line += f"#subdirectory={details['subdirectory']}" if "subdirectory" in details else ""
    elif "url" in details:
        line += f" @ {details['url']}"
    elif allowed := version_range(str(details.get("version", "*"))):
        line += ",".join(_specifiers(allowed))
    else:  # the installer will say what is wrong with it
        line += f" ({details['version']})"
    markers = []
    if (pythons := version_range(str(details.get("python", "*")))) and not pythons.is_any():
        from poetry.core.packages.utils.utils import create_nested_marker

        marker = create_nested_marker("python_version", pythons).replace('"', "'")
        markers.append(f"({marker})" if " or " in marker else marker)
    if "markers" in details:
        markers.append(f"({details['markers']})")
    if "platform" in details:
        markers.append(f"sys_platform == '{details['platform']}'")
    return f"{line} ; {' and '.join(markers)}" if markers else line
