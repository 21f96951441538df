"""The paths that a script works out from its own place and its working folder."""

import pytest

from orchestrator.environments.ci.commands import commands_of
from orchestrator.environments.ci.job import Step
from tests.support.trees import project_plan
from tests.support.workflows import PROJECT, steps


@pytest.mark.parametrize(
    ("lines", "expected"),
    [
        ('ROOT=$(dirname "$(readlink -f "$0")")/..', "/workspace/bin/.."),
        ('ROOT="$( cd "$( dirname "${BASH_SOURCE[0]}" )/.." >/dev/null && pwd )"', "/workspace"),
        ('ROOT=$(cd -- "$(dirname -- "$0")"/../tests; pwd -P)', "/workspace/tests"),
        ("ROOT=`dirname $0`", "/workspace/bin"),
        ("ROOT=${0%/*}", "/workspace/bin"),
        ("ROOT=$(git rev-parse --show-toplevel)", "/workspace"),
        ('cd "$(dirname "$0")"\nROOT=$(pwd)\ncd ..', "/workspace/bin"),
        ("ROOT=$PWD", "/workspace"),
        ("ROOT=$(mktemp -d)", None),
    ],
)
def test_a_script_knows_where_it_lies(lines, expected):
    script = f"#!/bin/bash\n{lines}\nexport SETTINGS=$ROOT/test.py\npytest"
    found = project_plan(steps("./bin/ci", files=PROJECT | {"bin/ci": script}))

    assert found.needs.env.get("SETTINGS") == (expected and f"{expected}/test.py")


def test_the_working_folder_makes_no_command_much_longer():
    step = Step(script=f"cd {'a' * 150}\necho '' {'$PWD ' * 100}\nls {'$PWD ' * 100}", folder="")
    assert max(len(command.text) for command in commands_of([step], {})) < 2_000
