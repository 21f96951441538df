"""What a release depends on, where it says so in a form that only older installers accept."""

from __future__ import annotations

import json
import re
from email import message_from_string

UNREADABLE = re.compile(r"Metadata\s+for\s+`(\w[\w.-]*)`\s+\(v([\w.!+]+)\)\s+could\s+not\s+be")
DEPENDENCY = re.compile(r"([\w.-]+ ?(?:\[.*?\])?)([^;]*)(;.*)?")
LIMIT = re.compile(r"([=!]=) ?(\d[\w.!+*]*)|(~=|[<>]=?) ?(\d[\w.!+]*\w|\d)")


def unreadable_release(error: str) -> str | None:
    """Such as `celery==4.2.1`."""
    found = UNREADABLE.search(error)
    return f"{found[1]}=={found[2]}" if found else None


def in_valid_form(dependency: str) -> str:
    """`pytz (>dev)` loses its limit, and `msg (<=0.29.*)` its star."""
    found = DEPENDENCY.fullmatch(dependency.strip())
    # Without its address, a name would mean a public namesake.
    if not found or re.search("[@:/]", found[2]):
        return dependency
    limits = ",".join("".join(limit) for limit in LIMIT.findall(found[2]))
    limits = re.sub(r"~=(?=\d+(,|$))", ">=", limits)
    return found[1].strip() + limits + (found[3] or "")


def as_uv_setting(metadata: str) -> str:
    """With it, uv does not read the release's own."""
    fields = message_from_string(metadata)
    values = {
        "name": fields["Name"],
        "version": fields["Version"],
        "requires-dist": [in_valid_form(each) for each in fields.get_all("Requires-Dist", [])],
        "provides-extra": fields.get_all("Provides-Extra", []),
    }
    lines = (f"{key} = {json.dumps(value)}\n" for key, value in values.items())
    return "[[dependency-metadata]]\n" + "".join(lines)
