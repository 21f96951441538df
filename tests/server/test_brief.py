"""The brief form of a result keeps its limit, and what a host must not miss."""

from hypothesis import given, settings
from hypothesis import strategies as st

from orchestrator.server.brief import BRIEF_BYTES, brief
from orchestrator.server.reply_size import size_of

TEXTS = st.builds(str.__mul__, st.sampled_from('x"\n🙂'), st.sampled_from([1, 30, 5_000]))
LISTS = st.builds(lambda text, count: [text] * count, TEXTS, st.sampled_from([0, 1, 300]))
LINES = {"changed": 9_000, "run": 8_000, "held": 7_000}


def place(path, line, why="no test runs it"):
    return {"path": path, "start": line, "end": line + 1, "why": why}


def of_a_patch(**gate):
    gate = {"verdict": "proven", "lines": LINES, **gate}
    result = {"status": "success", "summary": "Done.", "filesChanged": ["calc.py"], "gate": gate}
    return {"executionId": "exec_0123456789ab", "status": "completed", "result": result}


@settings(derandomize=True, deadline=None, max_examples=60)
@given(reason=TEXTS, summary=TEXTS, flags=LISTS, others=LISTS, paths=LISTS, failing=LISTS)
def test_any_result_of_a_patch_fits_and_keeps_its_verdict_and_a_flag(
    reason, summary, flags, others, paths, failing
):
    gate = {"verdict": "needs-review", "basis": "none", "reason": reason, "flags": flags}
    gate |= dict.fromkeys(("broken", "stillFailing", "flaky", "untested"), others)
    result = {"status": "partial", "summary": summary, "risks": others, "gate": gate}
    to_read = [place(f"{number}{path}", 1, why=path) for number, path in enumerate(paths)]
    gate |= {"advice": "read-listed", "lines": LINES, "toRead": to_read}
    result["filesChanged"] = ["calc.py"]
    result["failures"] = [{"name": text, "output": text} for text in failing]
    top = {"executionId": "exec_0123456789ab", "status": "completed", "verdict": "needs-review"}

    made = brief(top | {"reason": reason, "result": result, "diff": "+" * 9_000})

    assert made.pop("diff") == "+" * 9_000
    assert size_of(made) <= BRIEF_BYTES
    assert made["verdict"] == made["result"]["gate"]["verdict"] == "needs-review"
    assert made["reason"][0] == reason[0]
    assert bool(made["result"]["gate"].get("flags")) is bool(flags)
    assert made.get("truncated") or made["result"]["summary"] == summary
    kept = made["result"]["gate"]
    assert (kept["advice"], kept["lines"]) == ("read-listed", LINES)
    assert kept.get("toReadCount", len(kept.get("toRead", ()))) == len(to_read)


def test_a_few_ranges_come_whole_and_the_state_of_each_line_stays_out():
    to_read = [place("calc.py", 3), place("calc.py", 9)]

    made = brief(of_a_patch(toRead=to_read, markedLines=[place("calc.py", 3)]))

    assert made["result"]["gate"] == {"verdict": "proven", "lines": LINES, "toRead": to_read}
    assert brief(of_a_patch(toRead=[]))["result"]["gate"]["toRead"] == []


def test_too_many_ranges_are_joined_and_no_line_is_left_out():
    to_read = [*(place("calc.py", line) for line in range(5, 200, 5)), place("io.py", 7)]

    made = brief(of_a_patch(toRead=to_read))

    assert made["truncated"] and size_of(made) <= BRIEF_BYTES
    assert made["result"]["gate"]["toRead"] == [
        {"path": "calc.py", "start": 5, "end": 196, "why": "39 places within"},
        place("io.py", 7),
    ]


def test_the_first_failure_of_many_is_shown_with_its_output():
    output = "def test_sum():\n" + "    step()\n" * 300 + "E   assert 12 == 8"
    names = [f"tests/test_calc.py::test_{number}" for number in range(10)]
    reply = of_a_patch(broken=names)
    reply["result"]["failures"] = [{"name": name, "output": output} for name in names]

    result = brief(reply)["result"]

    assert (result["failures"][0]["name"], result["failuresCount"]) == (names[0], 10)
    assert result["failures"][0]["output"].endswith("assert 12 == 8")


def test_a_readers_report_is_not_cut_to_the_size_of_a_verdict():
    result = {"status": "success", "summary": "x" * 3_900, "executionMetadata": {"attempts": 1}}

    made = brief({"executionId": "exec_1", "status": "completed", "result": result})

    assert made["result"] == {"status": "success", "summary": "x" * 3_900}
