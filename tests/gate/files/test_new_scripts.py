"""Which exit statuses of an acceptance command a script of the patch gives as it likes."""

import pytest

from orchestrator.gate.files.new_scripts import decided_by_new_scripts

ADDED = {"go.py", "tools/make.py"}


@pytest.mark.parametrize(
    ("command", "is_decided"),
    [
        ("python go.py --case 3", True),
        ("pip list && python3 -u -W error 'go.py' 'a;b' 2>&1 | tee log", True),
        ("DEBUG=1 timeout 60 ./go.py 3 &>/dev/null", True),
        ("uv run python -m go 3", True),
        ("bash -c 'python go.py 3'", True),
        ("(cd tools && python make.py 3)", True),
        ("python go.py < input.txt;", True),
        ("python go.py 3 | grep -q PASS || exit 1", True),
        ("python go.py 3 | grep -x 5", False),
        ("bash -c 'python go.py 3 | grep -x 5'", False),
        ("diff expected.txt <(python go.py 3)", False),
        ("test 5 = $(python go.py 3)", False),
        ("python go.py out.csv && test -s out.csv", False),
        ("python -c 'import go; assert go.total() == 5'", False),
        ("python old.py go.py", False),
        ("python make.py", False),
        ("grep -q PASS go.py", False),
        ("", False),
    ],
)
def test_a_new_script_decides_unless_its_output_is_compared(command, is_decided):
    assert (command in decided_by_new_scripts(command, ADDED)) == is_decided


def test_in_a_chain_it_decides_only_its_own_part():
    command = "python go.py && pytest -q"
    assert decided_by_new_scripts(command, ADDED) == {f"`python go.py` in `{command}`"}
