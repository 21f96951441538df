from contextlib import closing
from dataclasses import replace

import docker
import pytest

from orchestrator.domain.errors import ConfigError, SandboxError, UsageError
from orchestrator.sandbox.images.catalogue import (
    Recipe,
    ensure_custom_image,
    ensure_image,
    with_packages,
)
from orchestrator.sandbox.spec import ContainerSpec

pytestmark = [pytest.mark.anyio, pytest.mark.docker]

# A shell and nothing else, set up to get in the way.
SHELL_ONLY = """
FROM {base} AS source
RUN mkdir /out && cp -L --parents /bin/sh $(ldd /bin/sh | grep -o '/[^ ]*') /out \\
 && mkdir /out/workspace && touch /out/workspace/stale
FROM scratch
COPY --from=source /out /
ENV PYTHONHOME=/nowhere OWN=kept
LABEL expert-council.python=unheard-of
USER 77
ENTRYPOINT ["/missing"]
"""


async def test_an_image_without_python_works(local, base, worktree):
    image = await ensure_custom_image(local, print, dockerfile=SHELL_ONLY.format(base=base.image))
    async with local.open(ContainerSpec(image), worktree) as sandbox:
        assert (await sandbox.call("content_search", {"pattern": "41"})).text.startswith("app.py:1")
    async with local.open(ContainerSpec(image), None) as sandbox:
        result = await sandbox.run("command -v python3; : > /tmp/a; : > new; echo $OWN *", 60)
    assert result.output == "kept new\n"


async def test_download_settings_reach_builds_and_installs_only(make_engines, base, tmp_path):
    bundle = tmp_path / "ca.pem"
    bundle.write_text("company CA\n")
    engine = make_engines(
        ca_bundle=bundle,
        proxy="http://proxy.invalid",
        mirrors={"pypi": "https://index.invalid", "debian": "http://debian.invalid"},
        download_env={"EXTRA": "more"},
    ).all[0]
    show = 'echo $(cat "${SSL_CERT_FILE:-/dev/null}") $https_proxy $UV_DEFAULT_INDEX $EXTRA'
    expected = "company CA http://proxy.invalid https://index.invalid more\n"
    saved_on_windows = f"\ufeffFROM {base.image}\r\nRUN {show} > /seen\r\n"
    image = await ensure_custom_image(engine, print, dockerfile=saved_on_windows)
    async with engine.open(ContainerSpec(image), None) as offline:
        assert (await offline.run(f"cat /seen; {show}", 60)).output == f"{expected}\n"
    async with engine.open(ContainerSpec(image=image, network=True), None) as online:
        assert (await online.run(show, 60)).output == expected


async def test_a_missing_ca_bundle_is_named(make_engines, base):
    with pytest.raises(ConfigError, match=r"correct sandbox\.ca_bundle"):
        engine = make_engines(ca_bundle="/nowhere.pem").all[0]
        async with engine.open(replace(base, network=True), None):
            pass


async def test_a_failed_build_shows_what_the_step_said(local, base):
    with pytest.raises(SandboxError, match="says 42"):
        failing = f"FROM {base.image}\nRUN echo says $((6 * 7)); exit 1"
        await ensure_custom_image(local, print, dockerfile=failing)


async def test_system_packages_are_added_once(local, base):
    image = await with_packages(local, base.image, ["tree"], print)
    messages = []
    assert await with_packages(local, base.image, ["tree", "tree"], messages.append) == image
    assert messages == []
    async with local.open(ContainerSpec(image), None) as sandbox:
        assert (await sandbox.run("tree --version", 60)).exit_code == 0


@pytest.mark.parametrize("name", ["a; reboot", "--option", "a\nRUN x", "git-", "./local.deb", ""])
async def test_a_package_name_is_only_a_name(local, name):
    with pytest.raises(UsageError, match="not the name of a system package"):
        await with_packages(local, "any", [name], print)


@pytest.mark.parametrize(
    ("name", "cause"),
    [
        ("expert-council/python:removed", "is gone"),
        *((name, "not the name of an image") for name in ("../own", "a/../b", "a b", "")),
    ],
)
async def test_no_registry_is_asked_for_our_own_image_or_a_malformed_name(
    local, monkeypatch, name, cause
):
    monkeypatch.setattr(docker.APIClient, "pull", lambda *_, **__: pytest.fail("pulled"))
    with pytest.raises(SandboxError, match=cause):
        await ensure_custom_image(local, print, image=name)


async def test_an_unknown_recipe_lists_the_known(local):
    with pytest.raises(UsageError, match=r"choose from base, .*python"):
        await ensure_image(local, Recipe("../base"), print)


@pytest.mark.slow
async def test_pruning_keeps_the_current_images_and_those_of_others(make_engines, remote, base):
    engine = make_engines(engines=[remote.host]).all[0]
    with closing(docker.DockerClient(remote.host)) as client:
        client.api.tag(base.image, "expert-council/base", "older")
        client.api.tag(base.image, "someone/else", "1")
        assert await engine.images.prune() == ["expert-council/base:older"]
        assert [image.tag for image in await engine.images.listing()] == [base.image]
        assert client.api.images("someone/else")
