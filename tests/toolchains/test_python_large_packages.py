"""Packages that are larger than a container's memory, as PyTorch's are."""

import io
import zipfile

import pytest

from tests.support.gates import open_gate
from tests.support.indexes import wheel
from tests.support.projects import make_repository

TEST = """import os, sys, large

def test_it():
    assert os.path.getsize(large.__file__[:-2] + "data") == 400 << 20
    assert "downloads" not in os.listdir(f"{sys.prefix}/..")
"""


@pytest.mark.anyio
@pytest.mark.docker
async def test_a_package_is_unpacked_on_disk_and_kept_once(tmp_path):
    name, small = wheel("large", "")
    content = io.BytesIO(small)
    with zipfile.ZipFile(content, "a", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("large.data", bytes(400 << 20))
    files = {name: content.getvalue(), "requirements.txt": f"./{name}", "test_it.py": TEST}
    root = make_repository(tmp_path / "p", files)
    async with open_gate(root, {"sandbox": {"memory_mb": 400}}) as judge:
        check = await judge.preflight()

    assert (check.ok, check.failing) == (True, ())
