"""What a project's tests may take for granted from its Dockerfile."""

import pytest

from orchestrator.environments.dockerfiles import dockerfile_folders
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
    ],
)
def test_folders_that_it_makes_in_the_project(dockerfile, folders):
    project = TreeFolder(MemoryTree({"api/Dockerfile": dockerfile})).into("api")

    assert dockerfile_folders(project) == folders
