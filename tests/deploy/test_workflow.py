import subprocess
from functools import partial

import anyio
import pytest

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
    command = ["docker", "run", "--rm", "-i", "--network", "none", image, "actionlint", "-"]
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
