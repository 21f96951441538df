"""The brief form of a result: what a host needs to decide on a patch, and little else."""

from orchestrator.domain.wire import Json
from orchestrator.server.reply_size import fit, size_of, without_marked_lines
from orchestrator.support.text import clamp, clamp_tail, first_bytes

BRIEF_BYTES = 1_000
"""Without the diff. That leaves 200 for the rest of the reply of `expert_wait`."""
_KEPT = ("status", "judgement", "gate", "lostFiles", "summary", "summaryBy", "findings", "risks")
_LEFT_OUT_OF_GATE = ("reason", "fixed", "runs", "parts", "logPath")
_ALWAYS_OF_GATE = ("verdict", "basis", "advice", "lines")
_FAILURE_BYTES = 350
# (failures, characters of each), from gentle to harsh.
_FAILURE_STEPS = ((3, 600), (3, 300), (1, 500), (1, 400), (1, 300), (1, 200), (1, 100))
_WHEN_CUT = {"fullDetailHint": "Call expert_result with detail: full."}


def brief(reply: Json) -> Json:
    """From a reply of `expert_result`. Each key that stays is where it was."""
    reply = without_marked_lines(reply)
    page = {key: reply[key] for key in ("diff", "nextOffset") if key in reply}
    rest = {key: value for key, value in reply.items() if key not in (*page, "kind")}
    result = reply.get("result", {})
    if "filesChanged" not in result:
        # A reader's report is its work, as a diff is a writer's, so it has the usual room.
        report = {key: value for key, value in result.items() if key != "executionMetadata"}
        return fit(rest | ({"result": report} if result else {}), _WHEN_CUT) | page
    small = rest | {"result": _of_a_patch(result)}
    if failures := result.get("failures"):
        return _with_failures(_fitted(small, BRIEF_BYTES - _FAILURE_BYTES), failures) | page
    return _fitted(small, BRIEF_BYTES) | page


def _fitted(reply: Json, most_bytes: int) -> Json:
    """Ranges to read are joined before any is left out, so that the host misses no line."""
    fitted = fit(reply, _WHEN_CUT, most_bytes=most_bytes, cut_last="reason")
    if "toReadCount" in fitted["result"].get("gate", {}):
        gate = reply["result"]["gate"]
        gate = gate | {"toRead": _one_for_each_file(gate["toRead"])}
        joined = reply | {"result": reply["result"] | {"gate": gate}, "truncated": True} | _WHEN_CUT
        fitted = fit(joined, _WHEN_CUT, most_bytes=most_bytes, cut_last="reason")
    return fitted if size_of(fitted) <= BRIEF_BYTES else _bare(reply)


def _one_for_each_file(ranges: list[Json]) -> list[Json]:
    by_path: dict[str, list[Json]] = {}
    for each in ranges:
        by_path.setdefault(each["path"], []).append(each)
    return [
        {
            "path": path,
            "start": min(each["start"] for each in places),
            "end": max(each["end"] for each in places),
            "why": f"{len(places)} places within" if places[1:] else places[0]["why"],
        }
        for path, places in by_path.items()
    ]


def _with_failures(reply: Json, failures: list[Json]) -> Json:
    """As much of what failed in the caller's own change as there is room for."""
    for count, characters in _FAILURE_STEPS:
        shown = [
            {
                "name": clamp(each["name"], characters),
                "output": clamp_tail(each["output"], characters),
            }
            for each in failures[:count]
        ]
        more = {"failuresCount": len(failures)} if failures[count:] else {}
        longer = reply | {"result": reply["result"] | {"failures": shown} | more}
        if size_of(longer) <= BRIEF_BYTES:
            return longer
    return reply


def _of_a_patch(result: Json) -> Json:
    kept = {key: result[key] for key in _KEPT if key in result}
    if gate := result.get("gate"):
        kept["gate"] = {
            key: value
            for key, value in gate.items()
            if (value or key == "toRead") and key not in _LEFT_OUT_OF_GATE
        }
    if since := result.get("sinceParent"):
        kept["sinceParent"] = {"diffStat": since["diffStat"]}
    return kept


def _bare(reply: Json) -> Json:
    """For a result with so many parts that even a few words of each are too much."""
    result = reply["result"]
    bare: Json = reply | {"result": {"status": result["status"]}, "truncated": True} | _WHEN_CUT
    if gate := result.get("gate"):
        flags = gate.get("flags", ())
        bare["reason"] = first_bytes(reply.get("reason", ""), 200)
        bare["result"]["gate"] = {key: gate[key] for key in _ALWAYS_OF_GATE if key in gate}
        if to_read := gate.get("toRead"):
            bare["result"]["gate"]["toReadCount"] = len(to_read)
        if flags:
            bare["result"]["gate"]["flags"] = [first_bytes(flags[0], 80), f"{len(flags)} in all"]
    return bare
