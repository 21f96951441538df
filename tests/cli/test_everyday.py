"""What a user meets in the first minutes: pipes, times, names in messages, help and completion."""

import subprocess

import pytest

from orchestrator.cli.durations import timeout_in_ms
from orchestrator.cli.main import build_app
from orchestrator.cli.views.flag_names import with_flag_names
from orchestrator.demo.model_server import say
from orchestrator.domain.errors import UsageError
from tests.support.product import text_sent


@pytest.mark.parametrize(
    ("typed", "milliseconds"),
    [("90", 90_000), ("1.5m", 90_000), ("1h 30M", 5_400_000), ("1500ms", 1_500)],
)
def test_a_time_is_read_as_people_type_it(typed, milliseconds):
    assert timeout_in_ms(typed, None) == milliseconds


@pytest.mark.parametrize("typed", ["", "soon", "-5s", "0", "5d", "1.2.3", "5m3", "9" * 400])
def test_what_is_no_time_is_refused(typed):
    with pytest.raises(UsageError, match="90s"):
        timeout_in_ms(typed, None)


@pytest.mark.parametrize(
    ("message", "shown"),
    [
        ("acceptanceCommand cannot run.", "--accept cannot run."),
        ("Leave out `basedOn`.", "Leave out --based-on."),
        ("See mayChangeTests (--may-change).", "See --may-change."),
        ("max_cost_usd: it is too low.", "--max-cost-usd: it is too low."),
        ("It breaks t.py::must_pass, mustPass.py and src/basedOn.", None),
    ],
)
def test_a_terminal_is_told_of_flags_and_its_own_names_stay(message, shown):
    assert with_flag_names(message) == (shown or message)


def test_a_refusal_names_flags(product):
    product.script([])

    said = product.cli("delegate", "scout", "Look", "--accept", "true", code=2).stderr

    assert "leave out --accept, --accept-file and --must-pass" in said


def test_help_opens_with_the_daily_commands(user):
    daily, _, rest = user.run("--help").out.partition("Set-up")

    assert all(f" {name} " in daily for name in ("run", "diff", "apply", "status"))
    assert "doctor" in rest and "doctor" not in daily and "compositions" not in daily


def test_bash_completes_commands_and_flags(user):
    script = user.write("completion.bash", user.run("completion", "bash").out)
    complete = (
        'source "$0"; COMP_WORDS=(expert-council "$@"); COMP_CWORD=$#; COMP_LINE="${COMP_WORDS[*]}"'
        "; COMP_POINT=${#COMP_LINE}; $(complete -p expert-council | sed 's/.*-F //; s/ .*//')"
        '; echo "${COMPREPLY[@]}"'
    )

    def completed(*words):
        command = ["bash", "-c", complete, script, *words]
        return subprocess.run(command, capture_output=True, text=True).stdout.split()

    assert completed("reb") == ["rebase"]
    assert completed("run", "--test") == ["--test-first"]


def test_verify_takes_its_command_after_two_hyphens():
    _, bound, _ = build_app().parse_args(["verify", "--timeout", "5m", "--", "cargo", "--json"])

    assert (bound.args, bound.kwargs) == (("cargo", "--json"), {"timeout": "5m"})


def test_consult_reads_a_pipe_and_goes_on_if_it_stays_silent(product):
    model = product.script([say("See gone.py:3."), say("Fine.")])

    piped = product.cli("consult", "Review", "--context", "Given.", typed="\ufeff+piped\r\n")
    silent = product.start("consult", "Review", stdin=subprocess.PIPE)
    too_long = product.cli("consult", "Review", typed="x" * 200_001, code=2)

    assert "Given.\n\n+piped\n" in text_sent(model.requests[0])
    assert "read no files" in piped.stderr and "does not exist: gone.py:3" in piped.stdout
    assert silent.wait(120) == 0 and "No piped input" in silent.stderr.read()
    assert "200,000" in too_long.stderr and len(model.requests) == 2
