"""Runs the conformance suite on other engines: `python -m tests.support.other_engines [NAME...]`.

Each engine has network and mount namespaces and storage of its own. Debian's packages are unpacked
into a temporary folder, so nothing is installed on the machine.
"""

import functools
import json
import os
import subprocess
import sys
import tempfile
from contextlib import ExitStack, closing, contextmanager
from pathlib import Path

import docker

from tests.support.deploying import built
from tests.support.engines import second_engine
from tests.support.product import REPOSITORY, eventually

_PRIVATE_MOUNTS = ["unshare", "--mount", "setpriv", "--pdeathsig", "TERM", "sh", "-ec"]


def run(*command, **options):
    done = subprocess.run(command, capture_output=True, text=True, **options)
    assert done.returncode == 0, done.stderr
    return done.stdout


def unpacked(folder, *packages):
    """The root of these packages' files. Fetched with package lists of our own."""
    for name in ("lists/partial", "cache/archives/partial"):
        (folder / name).mkdir(parents=True)
    apt = ["apt-get", f"-oDir::State::Lists={folder}/lists", f"-oDir::Cache={folder}/cache"]
    run(*apt, "update")
    run(*apt, "download", *packages, cwd=folder)
    for package in folder.glob("*.deb"):
        run("dpkg-deb", "--extract", package, folder / "root")
    return folder / "root"


def as_if_installed(root):
    """Commands for a private mount namespace."""
    overlays = (f"mount -t overlay -o lowerdir={root}{at}:{at} own {at}" for at in ("/usr", "/etc"))
    return "; ".join((*overlays, "mount -t tmpfs own /run"))


@contextmanager
def running(command, log, is_ready):
    with log.open("w") as output:
        process = subprocess.Popen(command, stdout=output, stderr=output)

    def answers():
        assert process.poll() is None, log.read_text()
        return is_ready()

    try:
        eventually(answers)
        yield
    finally:
        process.terminate()
        process.wait(60)


def start_docker(stack, folder, **options):
    """Its loopback is its own, so only a command that enters its network can reach a port."""
    options["storage-driver"] = "overlay2"
    engine = stack.enter_context(second_engine(folder / "hidden", options=options))
    run(*engine.in_its_network("ip", "link", "set", "lo", "up"))
    load_base(engine.host)
    return engine


def load_base(host):
    with closing(docker.APIClient(host, timeout=600)) as api:
        list(api.load_image(saved_base()))


@functools.cache
def saved_base():
    with closing(docker.from_env(timeout=600)) as machine:
        return b"".join(machine.api.get_image(built("base")))


def ssh(stack, folder):
    root = unpacked(folder, "openssh-server", "libwrap0")
    engine = start_docker(stack, folder)
    for name in ("host_key", "user_key"):
        run("ssh-keygen", "-q", "-t", "ed25519", "-N", "", "-f", folder / name)
    (folder / "known_hosts").write_text(f"127.0.0.1 {(folder / 'host_key.pub').read_text()}")
    (root / "etc/passwd").write_text(f"root:*:0:0::{folder}:/bin/sh\nsshd:*:99:99::/:/bin/false\n")
    (folder / "sshd_config").write_text(
        f"ListenAddress 127.0.0.1\nHostKey {folder}/host_key\nStrictModes no\nPidFile none\n"
        f"AuthorizedKeysFile {folder}/user_key.pub\nSetEnv DOCKER_HOST={engine.host}\n"
    )
    (folder / "ssh_config").write_text(
        f"Host Builder\nHostName 127.0.0.1\nIdentityFile {folder}/user_key\nIdentitiesOnly yes\n"
        f"UserKnownHostsFile {folder}/known_hosts\n"
    )
    (folder / "bin").mkdir()  # `ssh` finds its configuration by /etc/passwd, and not by HOME
    (folder / "bin/ssh").write_text(f'#!/bin/sh\nexec /usr/bin/ssh -F {folder}/ssh_config "$@"\n')
    (folder / "bin/ssh").chmod(0o755)
    script = (
        f"{as_if_installed(root)}; mkdir /run/sshd; exec /usr/sbin/sshd -De -f {folder}/sshd_config"
    )
    command, log = engine.in_its_network(*_PRIVATE_MOUNTS, script), folder / "sshd.log"
    stack.enter_context(running(command, log, lambda: "listening" in log.read_text()))
    prefix = engine.in_its_network("env", f"PATH={folder}/bin:{os.environ['PATH']}")
    return {"engines": ["ssh://root@Builder"]}, prefix


def make_certificates(folder):
    """An authority, a server's pair for 127.0.0.1, and a client's under Docker's names."""
    new = "openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -days 2"
    signed = f"{new} -CA ca.pem -CAkey ca.key -addext basicConstraints=CA:FALSE"
    for line in (
        f"{new} -subj /CN=ca -out ca.pem -keyout ca.key -addext keyUsage=keyCertSign",
        f"{signed} -subj /CN=server -out server.pem -keyout server.key"
        " -addext subjectAltName=IP:127.0.0.1",
        f"{signed} -subj /CN=client -out cert.pem -keyout key.pem",
    ):
        run(*line.split(), cwd=folder)


def tls(stack, folder):
    make_certificates(folder)
    host = "tcp://127.0.0.1:2376"
    files = {"tlscacert": "ca.pem", "tlscert": "server.pem", "tlskey": "server.key"}
    paths = {option: str(folder / name) for option, name in files.items()}
    engine = start_docker(stack, folder, hosts=[host], tlsverify=True, **paths)
    return {"engines": [{"host": host, "cert_path": str(folder)}]}, engine.in_its_network()


def gvisor(stack, folder):
    # On a recent kernel, Debian's runsc takes every network namespace for the host's, and refuses.
    program = unpacked(folder, "runsc") / "usr/bin/runsc"
    runtimes = {"runsc": {"path": str(program), "runtimeArgs": ["--network=none"]}}
    engine = start_docker(stack, folder, runtimes=runtimes)
    return {"engines": [engine.host], "runtime": "runsc"}, []


def podman(stack, folder):
    packages = ("podman", "conmon", "golang-github-containers-common", "libgpgme11", "libsubid4")
    root, host = unpacked(folder, *packages), f"unix://{folder}/podman.sock"
    (root / "etc/containers/containers.conf").write_text(
        '[containers]\nnetns = "host"\n'  # builds use it, and it is the engine's own namespace
        # Its own defaults are more than a root without CAP_SYS_RESOURCE can give.
        'default_ulimits = ["nofile=4096:4096", "nproc=4096:4096"]\n'
        '[engine]\nruntime = "runc"\ncgroup_manager = "cgroupfs"\nevents_logger = "file"\n'
        f'[network]\nnetwork_config_dir = "{folder}/networks"\n'
    )
    script = (
        f"{as_if_installed(root)}; mount -t tmpfs own /var/lib; mount -t tmpfs own /dev/shm; "
        f"exec podman --root {folder}/storage --storage-driver overlay system service -t 0 {host}"
    )
    command = ["unshare", "--net", *_PRIVATE_MOUNTS, script]
    stack.enter_context(running(command, folder / "podman.log", (folder / "podman.sock").exists))
    load_base(host)
    return {"engines": [host]}, []


ENGINES = {start.__name__: start for start in (ssh, tls, podman, gvisor)}


def passes(name):
    with ExitStack() as stack:
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory(prefix=f"{name}-")))
        folder.chmod(0o755)
        (folder / "hidden").mkdir()
        settings, prefix = ENGINES[name](stack, folder)
        # An engine that is reached over the network cannot see the trees, so they are copied.
        trees = folder / ("hidden/tests" if prefix else "tests")
        print(f"The conformance suite on {name}", flush=True)
        return not subprocess.call(
            [*prefix, sys.executable, "-m", "pytest", f"--basetemp={trees}", "tests/conformance"],
            env={**os.environ, "CONFORMANCE_SANDBOX": json.dumps(settings)},
            cwd=REPOSITORY,
        )


if __name__ == "__main__":
    failed = [name for name in sys.argv[1:] or ENGINES if not passes(name)]
    sys.exit(f"Failed on {', '.join(failed)}" if failed else 0)
