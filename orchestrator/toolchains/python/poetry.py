"""Poetry's and Pipenv's dependency tables as standard requirements."""

import re
from collections.abc import Mapping
from typing import Any

from orchestrator.toolchains.sections import strings

_CONSTRAINT = re.compile(r"(\^|~=|~|===?|=|!=|<=|>=|<|>)?\s*(\d[\w.*+!-]*)")


def from_poetry(dependencies: Mapping[str, Any], *, optional: bool = False) -> list[str]:
    lines = []
    for name, wishes in dependencies.items():
        for wish in wishes if isinstance(wishes, list) else [wishes]:
            details = wish if isinstance(wish, dict) else {"version": wish}
            if name != "python" and (optional or not details.get("optional")):
                lines.append(_requirement(name, details))
    return lines


def specifiers(constraint: str) -> list[str]:
    """`^1.2` as `>=1.2` and `<2`. Of alternatives, the last and so the newest is taken."""
    found = []
    for operator, version in _CONSTRAINT.findall(constraint.rpartition("|")[2]):
        if operator in ("^", "~"):
            numbers = [int(part) for part in re.findall(r"\d+", re.split("[a-z]", version)[0])]
            first_nonzero = next((i for i, n in enumerate(numbers) if n), len(numbers) - 1)
            kept = first_nonzero if operator == "^" else min(1, len(numbers) - 1)
            ceiling = ".".join(map(str, [*numbers[:kept], numbers[kept] + 1]))
            found += [f">={version}", f"<{ceiling}"]
        else:
            found.append(("==" if operator in ("", "=") else operator) + version)
    return found


def _requirement(name: str, details: Mapping[str, Any]) -> str:
    extras = strings(details, "extras")
    if "path" in details:
        return f"./{details['path']}[{','.join(extras)}]"
    line = f"{name}[{','.join(extras)}]" if extras else name
    if "git" in details:
        refs = [details[key] for key in ("rev", "tag", "branch", "ref") if key in details]
        line += f" @ git+{details['git']}" + (f"@{refs[0]}" if refs else "")
    elif "url" in details:
        line += f" @ {details['url']}"
    else:
        line += ",".join(specifiers(str(details.get("version", "*"))))
    markers = [
        re.sub(r"^(\W+)(.*)", r"python_version \1 '\2'", specifier)
        for specifier in specifiers(str(details.get("python", "*")))
    ]
    if "markers" in details:
        markers.append(f"({details['markers']})")
    if "platform" in details:
        markers.append(f"sys_platform == '{details['platform']}'")
    return f"{line} ; {' and '.join(markers)}" if markers else line
