"""Giving ids of their own to tests that a runner reports under one name."""

import json
import re
from dataclasses import replace

from orchestrator.toolchains.reports import Output, json_lines


def with_unique_names(output: Output) -> Output:
    """For a hook's lines of JSON. Tests run in any order, so their `place` gives their number."""
    logs = {n: list(json_lines(log)) for n, log in output.files.items() if n.endswith(".jsonl")}
    places: dict[tuple[str, str], set[str]] = {}
    tests = [event for log in logs.values() for event in log if event.get("name")]
    for event in tests:
        key = str(event.get("file")), str(event["name"])
        places.setdefault(key, set()).add(str(event.get("place")))
    numbers = {
        (key, place): number
        for key, found in places.items()
        for number, place in enumerate(sorted(found, key=_naturally), 1)
    }
    for event in tests:
        number = numbers[(str(event.get("file")), str(event["name"])), str(event.get("place"))]
        if number > 1:
            event["name"] = f"{event['name']}[{number}]"
    files = {name: "\n".join(map(json.dumps, log)).encode() for name, log in logs.items()}
    return replace(output, files=files)


def _naturally(place: str) -> str:
    """So that line 9 comes before line 10."""
    return re.sub(r"\d+", lambda digits: digits[0].zfill(9), place)
