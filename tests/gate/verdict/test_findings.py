import pytest

from orchestrator.gate.verdict.findings import cause_of
from tests.support.evidence import check, decision, exiting


@pytest.mark.parametrize(
    ("output", "cause"),
    [
        (
            ">   assert f() == 1\nE   assert 7 == 1\nE    +  where\n\nt.py:2: AssertionError",
            "assert 7 == 1",
        ),
        (
            "Compiling\nerror[E0425]: no `f`\n --> src/lib.rs:3:5\nerror: could not compile `a`",
            "error[E0425]: no `f` --> src/lib.rs:3:5",
        ),
        (
            "thread 'a' panicked at t.rs:3:5:\nassertion failed\n  left: 5\n right: 6\nnote: x",
            "assertion failed left: 5 right: 6",
        ),
        (
            "E   ValidationError: 1 validation error for Settings\nE   region\n"
            "E     Input should be 'eu' [type=literal_error, input_value='secret']",
            "ValidationError: 1 validation error for Settings region Input should be 'eu'",
        ),
        (
            "pydantic.ValidationError: 2 validation errors for Settings\nunit\n"
            "  field required (type=value_error.missing)\nport\n  field required",
            "pydantic.ValidationError: 2 validation errors for Settings unit field required",
        ),
        ("> tsc\na.ts(3,7): error TS2322: no\nFound 1", "a.ts(3,7): error TS2322: no"),
        (
            "\x1b[31mTypeError: f is not a function\x1b[0m\n    at x",
            "TypeError: f is not a function",
        ),
        (
            "ImportError: Failed to import test module: a\nTraceback\n  File\nKeyError: 'auth'\n",
            "KeyError: 'auth'",
        ),
        (
            "SystemCheckError: Some issues:\n\nERRORS:\n?: No host\n?: No port",
            "SystemCheckError: Some issues: ERRORS: ?: No host",
        ),
        (
            'E     File "a.py", line 1\nE       x = 1 +\nE              ^\nE   SyntaxError: no',
            "SyntaxError: no",
        ),
        (
            'Traceback (most recent call last):\n  File "t.py", line 3, in test_a\n'
            "    assertGet(url)\n    ^^^^\nshop.models.Item.DoesNotExist: no such item\n\nRan 1",
            "shop.models.Item.DoesNotExist: no such item",
        ),
        (
            '  File "t.py", line 3, in test_a\n    assert next(rows)\nStopIteration\n',
            "StopIteration",
        ),
        ("first\nlast\n", "last"),
        ("", ""),
    ],
)
def test_the_cause_is_the_assertion_or_the_first_error(output, cause):
    assert cause_of(output) == cause


@pytest.mark.parametrize("mark", ["", "E   "])
def test_a_cause_of_several_lines_is_known_again_on_the_base(mark):
    lines = ["ValidationError: 1 validation error for Settings", "unit", "  Field required [a]"]
    before, after = (exiting(1, t, "\n".join(mark + line for line in lines)) for t in ("-t", "+t"))

    decided = decision("+a -t", "+a +t", acceptance=check(before, after))

    assert decided.verdict == "needs-review"
