"""Getting the programs of a cluster, into a folder of the repository."""

import os
import shutil
import subprocess
import tempfile
from pathlib import Path

FOLDER = Path(os.environ.get("CLUSTER_PROGRAMS") or Path(__file__).parents[3] / ".cluster")
CNI_PLUGINS = FOLDER / "conda/lib/cni"

_CONDA = (
    "kubernetes-server=1.34", "kubernetes-node=1.34", "kubernetes-client=1.34",
    "etcd", "cni-plugins", "slirp4netns",
)  # fmt: skip
_DEBIAN = {"ip": "iproute2", "nft": "nftables", "openssl": "openssl"}


def search_path():
    """Fetches what is missing. containerd and runc are those that came with Docker."""
    if not (FOLDER / "complete").exists():
        if not shutil.which("micromamba"):
            raise SystemExit(
                "The test cluster's programs come from conda-forge; install micromamba."
            )
        shutil.rmtree(FOLDER, ignore_errors=True)
        _run("micromamba", "create", "-qy", "-p", FOLDER / "conda", "-c", "conda-forge", *_CONDA)
        _run("apt-get", "update", "-qq", check=False)  # one dead source must not stop the others
        # Unpacked and not installed, since its package would start a registry on this machine.
        with tempfile.TemporaryDirectory() as downloads:
            _run("apt-get", "download", "-qq", "docker-registry", cwd=downloads)
            _run("dpkg-deb", "--extract", *Path(downloads).glob("*.deb"), FOLDER / "debian")
        (FOLDER / "complete").touch()
    if missing := [package for program, package in _DEBIAN.items() if not shutil.which(program)]:
        _run("apt-get", "install", "-qqy", "--no-install-recommends", *missing)
    return f"{FOLDER}/conda/bin:{FOLDER}/debian/usr/bin:{os.environ['PATH']}"


def _run(*command, cwd=None, check=True):
    subprocess.run(command, cwd=cwd, check=check, stdin=subprocess.DEVNULL)
