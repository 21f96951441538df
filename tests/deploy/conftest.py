import shutil
import subprocess

import pytest

from tests.support.product import REPOSITORY


@pytest.fixture(scope="module")
def checkout(tmp_path_factory):
    """What a clone would hold if the working files were committed."""
    copy = tmp_path_factory.mktemp("checkout")
    command = ["git", "ls-files", "-z", "--cached", "--others", "--exclude-standard"]
    for name in subprocess.check_output(command, cwd=REPOSITORY, text=True).split("\0"):
        if (REPOSITORY / name).is_file():
            (copy / name).parent.mkdir(parents=True, exist_ok=True)
            shutil.copy(REPOSITORY / name, copy / name)
    return copy
