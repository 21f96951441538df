"""When the stop hook sends an agent back. It never does so for ever."""

from hypothesis import given, seed
from hypothesis import strategies as st

from orchestrator.council.changes.turns import MOST_ROUNDS, Answer, Outcome, Turn, answer_stop


def outcome(objection, trees="a", said="Mend it."):
    return Outcome(
        fingerprint=trees, trees=trees, objection=objection, for_agent=said, for_user="!"
    )


def answers(outcomes, turn=None):
    turn, given = turn or Turn(), []
    for each in outcomes:
        turn, answer = answer_stop(turn, each)
        given.append(answer)
    return given


BACK, TOLD, SILENT = Answer(send_back="Mend it."), Answer(notice="!"), Answer()


def test_a_failure_is_sent_back_three_times_and_then_left_to_the_user():
    assert answers([outcome("failed")] * 5) == [BACK, BACK, BACK, TOLD, SILENT]


def test_a_review_is_asked_for_once_and_a_later_failure_is_still_sent_back():
    doubt, other = outcome("needs-review"), outcome("needs-review", "b", "Another.")

    assert answers([doubt, other]) == [BACK, TOLD]
    assert answers([doubt, outcome("failed", "b"), outcome(None, "c")]) == [BACK, BACK, TOLD]
    assert answers([doubt, doubt, outcome("needs-review", "b")]) == [BACK, TOLD, TOLD]


@seed(17)
@given(
    st.lists(
        st.builds(
            outcome,
            st.sampled_from(["failed", "needs-review", None]),
            st.sampled_from("abc"),
            st.sampled_from("xyz"),
        ),
        max_size=20,
    )
)
def test_no_agent_is_held_for_more_than_the_rounds(outcomes):
    held = "".join("b" if answer.send_back else " " for answer in answers(outcomes))

    assert "b" * (MOST_ROUNDS + 1) not in held
