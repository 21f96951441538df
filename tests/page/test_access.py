import os

import pytest

from orchestrator.page.address import current_address, opener_file, published
from tests.support.stored_runs import one_of_each

pytestmark = pytest.mark.anyio


async def test_the_secret_becomes_a_cookie_and_leaves_the_address(stranger, address):
    assert (await stranger.get("")).status_code == 401
    assert (await stranger.get("?secret=é")).status_code == 401

    welcome = await stranger.get(address.with_secret)

    assert (welcome.status_code, welcome.headers["location"]) == (303, address.prefix)
    assert f"HttpOnly; Path={address.prefix};" in welcome.headers["set-cookie"]
    page = await stranger.get("")
    assert page.status_code == 200
    assert address.secret not in page.text
    policy = page.headers["content-security-policy"]
    assert policy.startswith("default-src 'none'")
    assert "frame-ancestors 'none'" in policy
    assert "unsafe" not in policy


async def test_a_refusal_does_not_give_the_address_away(stranger, address):
    for path in ("/", address.prefix.rstrip("/"), "/favicon.ico"):
        refusal = await stranger.get(address.origin + path)

        assert refusal.status_code == 401
        assert address.prefix.strip("/") not in refusal.text + str(refusal.headers)


async def test_only_a_post_from_the_page_itself_acts(client, runs, address):
    run = runs.start("Go on")
    abort, ours = f"runs/{run.id}/abort", {"origin": address.origin}

    for method, headers, status in [
        ("GET", {}, 405),
        ("POST", {}, 403),
        ("POST", {"origin": "null"}, 403),
        ("POST", {"origin": "http://127.0.0.1:8768"}, 403),
        ("POST", {"origin": "http://a.invalid:8767", "host": "a.invalid:8767"}, 421),
        ("POST", ours | {"cookie": "expert-council=guess"}, 401),
        ("GET", {"sec-fetch-site": "same-site", "sec-fetch-dest": "script"}, 403),
    ]:
        assert (await client.request(method, abort, headers=headers)).status_code == status, headers
    assert runs.services.executions.get(run.id).abort_reason is None

    await client.post(abort, headers=ours)
    assert runs.services.executions.get(run.id).abort_reason


async def test_showing_a_page_never_writes(client, runs, tmp_path):
    def everything():
        files = (p for p in tmp_path.rglob("*") if not p.name.endswith("-shm"))
        return {p: (p.stat().st_mtime_ns, p.stat().st_size) for p in files}

    ids = one_of_each(runs)
    (runs.services.paths.data / "owners" / "gone").touch()
    paths = ["", "?q=split", "spend", f"runs/{ids['proven']}/patch"]
    before = everything()

    for path in paths + [f"runs/{each}" for each in ids.values()]:
        assert (await client.get(path)).status_code == 200, path

    assert everything() == before


async def test_the_address_is_private_and_known_only_while_the_page_is_up(services, address):
    paths = services.paths
    with published(address, paths):
        assert current_address(paths) == address
        files = [opener_file(address, paths), paths.data / "page.json"]
        assert [os.stat(file).st_mode & 0o077 for file in files] == [0, 0]
        left_by_a_crash = files[1].read_bytes()

    assert not any(file.exists() for file in files)
    files[1].write_bytes(left_by_a_crash)
    assert current_address(paths) is None
