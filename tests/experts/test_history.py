import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from orchestrator.demo.model_server import call, calls, fail
from orchestrator.domain.errors import ProviderFault
from orchestrator.experts.history import both_ends
from orchestrator.support.text import even_cap
from tests.support.loops import FINISH, delegate, tool_results
from tests.support.projects import write_files

pytestmark = pytest.mark.anyio
seeded = settings(derandomize=True, database=None, deadline=None)

STATED = "request (6061 tokens) exceeds the available context size (4096 tokens)"
UNSTATED = "Your input exceeds the context window of this model."


def small_model(complaint, refused):
    """Works for 30 turns in a window of 4,096 tokens."""
    turns = [calls(call("read_file", path="long.py", offset=n)) for n in range(1, 30)]
    turns.insert(9, calls(call("write_file", path="new.py", content="x = 1\n" * 4_000)))
    turns.insert(19, calls(*(call("read_file", path="long.py", limit=n) for n in range(900, 905))))

    def answer(request):
        if request.size / 4 > 4_096:
            refused.append(request)
            return fail(400, complaint)
        return turns.pop(0) if turns else FINISH

    return answer


@pytest.mark.parametrize(
    ("window", "complaint", "overflows"),
    [(4_096, STATED, 0), (None, STATED, 1), (None, UNSTATED, 5)],
)
async def test_a_long_run_fits_a_tiny_window_and_keeps_its_task(root, window, complaint, overflows):
    write_files(root, {"long.py": "total = total + price * quantity  # 合计\n" * 2_000})
    refused = []
    run = await delegate(root, small_model(complaint, refused), window=window)

    assert run.report.summary == "All done."
    assert min(overflows, 1) <= len(refused) <= overflows
    for request in run.requests[1:]:
        assert request.messages[1]["content"].startswith("Fix the sum.")
        asked = [c["id"] for message in request.messages for c in message.get("tool_calls", ())]
        assert asked == [m["tool_call_id"] for m in request.messages if m["role"] == "tool"]
        assert "Removed to fit" not in tool_results(request)[-1]


async def test_context_is_cut_but_the_task_is_not(root):
    task = "Fix it. " * 400
    run = await delegate(root, [FINISH], window=4_096, task=task, context=["diff " * 20_000])
    opening = run.requests[0].messages[1]["content"]
    assert opening.startswith(task) and "cut to fit" in opening
    assert run.requests[0].size / 4 < 4_096


async def test_a_task_that_can_never_fit_is_sent_once(root):
    run = await delegate(root, lambda request: fail(400, STATED), task="word " * 9_000)
    assert run.report.provider_error.fault is ProviderFault.CONTEXT_OVERFLOW
    assert len(run.requests) == 1


@seeded
@given(st.text(min_size=1), st.integers(1, 200), st.integers(60, 600))
def test_a_cut_keeps_both_ends_in_whole_characters(piece, times, limit):
    text = piece * times
    cut = both_ends(text, limit)
    assert len(cut.encode()) <= limit
    if len(text.encode()) <= limit:
        assert cut == text
    else:
        head, tail = cut.split("\n[... cut to fit the context window ...]\n")
        assert head and tail and text.startswith(head) and text.endswith(tail)


@seeded
@given(st.lists(st.integers(0, 500), min_size=1), st.integers(0, 2_000))
def test_the_even_cap_is_the_largest_that_fits(sizes, room):
    cap = even_cap(sizes, room)
    assert sum(min(size, cap) for size in sizes) <= room
    assert cap == max(sizes) or sum(min(size, cap + 1) for size in sizes) > room
