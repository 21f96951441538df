"""What is said of an image that does not build."""

from orchestrator.sandbox.images.build import first_error


def test_the_first_error_is_shown_and_not_those_that_follow_from_it():
    lines = [
        "Unpacking libgpg-error0 ...",
        "adduser: No UID is available",
        "dpkg: error processing package redis-tools (--configure):",
        *["dpkg: dependency problems prevent configuration"] * 30,
        "E: Sub-process /usr/bin/dpkg returned an error code (1)",
    ]

    assert first_error(lines, "exit 100").startswith("adduser: No UID is available dpkg: error")
    assert first_error(["Killed"], "exit 137") == "Killed: exit 137"
