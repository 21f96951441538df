"""The steps that a task runner such as tox runs before the tests. Pure."""

from collections.abc import Sequence
from itertools import takewhile

from orchestrator.environments.ci.commands import Command, commands_of
from orchestrator.environments.ci.job import Step
from orchestrator.environments.ci.setup import CiSetup
from orchestrator.environments.ci.steps import offline_steps
from orchestrator.toolchains.folders import TreeFolder


def steps_of_job_and_task(
    setup: CiSetup, task_lines: Sequence[str], project: TreeFolder
) -> tuple[Command, ...]:
    """The job's come first. One that both have runs once."""
    commands = commands_of([Step(script=line, folder=project.root) for line in task_lines], {})
    before = takewhile(lambda command: not command.tests("python"), commands)
    # A `{` is left where the task runner would fill in a value that is not known.
    known = [command for command in before if command.is_plain and "{" not in command.text]
    of_job = [(step.folder, step.words) for step in setup.steps]
    found = offline_steps(known, project.top, setup.env)
    return (*setup.steps, *(step for step in found if (step.folder, step.words) not in of_job))
