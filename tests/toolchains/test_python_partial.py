"""The search for the part of a project's requirements that can be installed."""

from orchestrator.toolchains.python.scripts.council_partial import leave_out

MANY = [f"p{number}" for number in range(200)]


def test_only_what_fails_is_left_out_and_no_namesake_stands_in():
    private = "git+https://example.invalid/team/kit.git@v1"
    tries = []

    def attempt(lines, barred):
        tries.append(lines)
        assert private in lines or barred == ["kit<0"]
        return "it failed" if {private, "p7"} & {*lines} else None

    missing = leave_out([*MANY, private, "pytest"], "it failed", attempt)
    assert missing == {private: "it failed", "p7": "it failed"}
    assert [lines for lines in tries if "p7" not in lines][-1][-1] == "pytest"


def test_an_install_of_which_little_is_left_fails():
    def without(*absent):
        return lambda lines, _: "no" if {*absent} & {*lines} else None

    assert leave_out(["a", "pytest"], "no", without("a")) is None
    assert leave_out([*MANY, "pytest"], "no", without(*MANY)) is None
    assert leave_out([*MANY, "pytest"], "no", without("pytest")) is None
