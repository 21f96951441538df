import re
import subprocess
from functools import partial

import anyio
import pytest
import yaml

from orchestrator.sandbox.images.catalogue import ensure_custom_image
from tests.support.deploying import built, local_engine
from tests.support.product import REPOSITORY

pytestmark = pytest.mark.slow


@pytest.fixture(scope="module")
def actionlint():
    dockerfile = (
        f"FROM {built('base')}\n"
        "RUN conda-forge-install /opt/lint actionlint\n"
        "ENV PATH=/opt/lint/bin:$PATH\n"
    )
    image = anyio.run(partial(ensure_custom_image, local_engine(), print, dockerfile=dockerfile))
    # actionlint reads the local action that a workflow uses only in a repository, at its top.
    script = (
        "mkdir -p /tmp/r/.git /tmp/r/.github/workflows && cd /tmp/r && "
        'printf %s "$ACTION" >action.yml && cat >.github/workflows/w.yaml && actionlint'
    )
    action = f"ACTION={(REPOSITORY / 'action.yml').read_text()}"
    command = ["docker", "run", "--rm", "-i", "--network=none", "-e", action, image]
    command += ["sh", "-c", script]
    return lambda text: subprocess.run(command, input=text, capture_output=True, text=True)


def test_actionlint_passes_every_workflow(actionlint):
    workflows = list((REPOSITORY / ".github/workflows").iterdir())
    assert workflows
    for workflow in workflows:
        done = actionlint(workflow.read_text())
        assert done.returncode == 0, done.stdout + done.stderr


def test_actionlint_would_notice_a_mistake(actionlint):
    text = (REPOSITORY / ".github/workflows/ci.yaml").read_text()
    done = actionlint(text.replace("matrix.target", "matrix.targte"))
    assert done.returncode == 1
    assert '"targte" is not defined' in done.stdout


def test_actionlint_passes_the_action_its_steps_and_the_manuals_workflow(actionlint):
    action = yaml.safe_load((REPOSITORY / "action.yml").read_text())
    inputs = {name: {"type": "string"} for name in action["inputs"]}
    job = {"runs-on": "ubuntu-latest", "steps": action["runs"]["steps"]}
    steps = yaml.safe_dump({"on": {"workflow_call": {"inputs": inputs}}, "jobs": {"gate": job}})
    page = (REPOSITORY / "docs/judging.md").read_text()
    shown = re.search(r"^```yml\n(.*?)^```", page, re.S | re.M)[1]
    workflow = re.sub(r"uses: OWNER/\S+", "uses: ./", shown)

    for text in (steps, workflow):
        done = actionlint(text)
        assert done.returncode == 0, done.stdout + done.stderr
    assert (
        '"may-chnage" is not defined' in actionlint(workflow.replace("change:", "chnage:")).stdout
    )
