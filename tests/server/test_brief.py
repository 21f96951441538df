"""The brief form of a result keeps its limit, and what a host must not miss."""

from hypothesis import given, settings
from hypothesis import strategies as st

from orchestrator.server.brief import BRIEF_BYTES, brief
from orchestrator.server.reply_size import size_of

TEXTS = st.builds(str.__mul__, st.sampled_from('x"\n🙂'), st.sampled_from([1, 30, 5_000]))
LISTS = st.builds(lambda text, count: [text] * count, TEXTS, st.sampled_from([0, 1, 300]))


@settings(derandomize=True, deadline=None, max_examples=60)
@given(reason=TEXTS, summary=TEXTS, flags=LISTS, others=LISTS)
def test_any_result_of_a_patch_fits_and_keeps_its_verdict_and_a_flag(
    reason, summary, flags, others
):
    gate = {"verdict": "needs-review", "basis": "none", "reason": reason, "flags": flags}
    gate |= dict.fromkeys(("broken", "stillFailing", "flaky", "untested"), others)
    result = {"status": "partial", "summary": summary, "risks": others, "gate": gate}
    result["filesChanged"] = ["calc.py"]
    top = {"executionId": "exec_0123456789ab", "status": "completed", "verdict": "needs-review"}

    made = brief(top | {"reason": reason, "result": result, "diff": "+" * 9_000})

    assert made.pop("diff") == "+" * 9_000
    assert size_of(made) <= BRIEF_BYTES
    assert made["verdict"] == made["result"]["gate"]["verdict"] == "needs-review"
    assert made["reason"][0] == reason[0]
    assert bool(made["result"]["gate"].get("flags")) is bool(flags)
    assert made.get("truncated") or made["result"]["summary"] == summary


def test_a_readers_report_is_not_cut_to_the_size_of_a_verdict():
    result = {"status": "success", "summary": "x" * 3_900, "executionMetadata": {"attempts": 1}}

    made = brief({"executionId": "exec_1", "status": "completed", "result": result})

    assert made["result"] == {"status": "success", "summary": "x" * 3_900}
