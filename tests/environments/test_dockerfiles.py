"""What a project's tests may take for granted from its Dockerfile."""

import pytest

from orchestrator.environments.dockerfiles import dockerfile_folders, dockerfile_variables
from orchestrator.toolchains.folders import TreeFolder
from tests.support.trees import MemoryTree


@pytest.mark.parametrize(
    ("dockerfile", "folders"),
    [
        ("WORKDIR /app\nRUN mkdir -p /app /home/me/.cache && \\\n mkdir /app/img", {"api/img"}),
        ("RUN mkdir -p /app/media/new\nWORKDIR /app/", {"api/media/new"}),
        ('ENV HOME=/srv/a\nWORKDIR "$HOME"\nRUN mkdir ${HOME}/img ./logs', {"api/img", "api/logs"}),
        ("WORKDIR /app\nRUN mkdir /application/img ../img /app/../img $OTHER/img", set()),
        ("WORKDIR /app\nRUN rm -r /app/img", set()),
        ("FROM a\nWORKDIR /tmp/lib\nRUN mkdir build\nFROM b\nWORKDIR /app", set()),
        ("WORKDIR /app\nWORKDIR web\nRUN mkdir dist\nWORKDIR ..", {"api/web/dist"}),
        ("WORKDIR .\nRUN mkdir /etc/shop", set()),
        ("WORKDIR /app\nRUN mkdir -m 755 img && mkdir -pm 700 keys", {"api/img", "api/keys"}),
    ],
)
def test_folders_that_it_makes_in_the_project(dockerfile, folders):
    project = TreeFolder(MemoryTree({"api/Dockerfile": dockerfile})).into("api")

    assert dockerfile_folders(project) == folders


def test_a_value_that_doubles_with_each_line_stays_short():
    top = TreeFolder(MemoryTree({"Dockerfile": "ENV A=x\n" + "ENV A=$A$A\n" * 24}))

    assert 1_000 < len(dockerfile_variables(top, [])["A"]) < 100_000


def test_each_value_of_a_long_instruction_is_read():
    pairs = " ".join(f"A{at}=$ROOT/{'x' * 50}" for at in range(110))
    top = TreeFolder(MemoryTree({"Dockerfile": f"ARG ROOT=/srv\nENV {pairs} B=${{C:-a b}}"}))

    found = dockerfile_variables(top, [])

    assert (len(found), found["A109"]) == (111, f"/srv/{'x' * 50}")
