"""The brief form of a result: what a host needs to decide on a patch, and little else."""

from orchestrator.domain.wire import Json
from orchestrator.server.reply_size import fit, size_of
from orchestrator.support.text import first_bytes

BRIEF_BYTES = 1_000
"""Without the diff. That leaves 200 for the rest of the reply of `expert_wait`."""
_KEPT = ("status", "judgement", "gate", "lostFiles", "summary", "summaryBy", "findings", "risks")
_LEFT_OUT_OF_GATE = ("reason", "fixed", "runs", "parts", "logPath")
_WHEN_CUT = {"fullDetailHint": "Call expert_result with detail: full."}


def brief(reply: Json) -> Json:
    """From a reply of `expert_result`. Each key that stays is where it was."""
    page = {key: reply[key] for key in ("diff", "nextOffset") if key in reply}
    rest = {key: value for key, value in reply.items() if key not in (*page, "kind")}
    result = reply.get("result", {})
    if "filesChanged" not in result:
        # A reader's report is its work, as a diff is a writer's, so it has the usual room.
        report = {key: value for key, value in result.items() if key != "executionMetadata"}
        return fit(rest | ({"result": report} if result else {}), _WHEN_CUT) | page
    small = rest | {"result": _of_a_patch(result)}
    fitted = fit(small, _WHEN_CUT, most_bytes=BRIEF_BYTES, cut_last="reason")
    return (fitted if size_of(fitted) <= BRIEF_BYTES else _bare(small)) | page


def _of_a_patch(result: Json) -> Json:
    kept = {key: result[key] for key in _KEPT if key in result}
    if gate := result.get("gate"):
        kept["gate"] = {k: v for k, v in gate.items() if v and k not in _LEFT_OUT_OF_GATE}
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
        bare["result"]["gate"] = {key: gate[key] for key in ("verdict", "basis") if key in gate}
        if flags:
            bare["result"]["gate"]["flags"] = [first_bytes(flags[0], 80), f"{len(flags)} in all"]
    return bare
