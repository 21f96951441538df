"""Saving the changes of a sandbox that cannot see our files."""

import shutil
from types import SimpleNamespace

import pytest

from orchestrator.domain.errors import SandboxError, SandboxLost
from orchestrator.sandbox.container import CopiedTree
from sandbox_tools.transfer import Receiver, Sender

pytestmark = pytest.mark.anyio


class Channel:
    is_lost = False

    def __init__(self, sender):
        self._sender = sender

    async def request(self, _, arguments, **__):
        if arguments["first"]:
            self._batches = self._sender.batches(again=arguments["again"])
        elif self.is_lost:
            raise SandboxLost("The pod is gone.")
        return SimpleNamespace(data=next(self._batches, b""))


@pytest.fixture
def after_a_move(tmp_path):
    """Our tree, a channel, and a copy of that tree in which `src` has become `lib`."""
    ours, theirs = tmp_path / "ours", tmp_path / "theirs"
    (ours / "src").mkdir(parents=True)
    for name in "abc":
        (ours / "src" / name).write_bytes(b"x" * 2**20)
    shutil.copytree(ours, theirs)
    sender = Sender(str(theirs))
    sender.skip_what_is_there()
    (theirs / "src").rename(theirs / "lib")
    channel = Channel(sender)
    return ours, channel, lambda disk_mb=100: CopiedTree(ours, channel, disk_mb)


def files(root):
    return sorted(str(path.relative_to(root)) for path in root.glob("*/*"))


async def test_a_loss_part_of_the_way_leaves_the_tree_as_it_was(after_a_move):
    ours, channel, copied = after_a_move
    channel.is_lost = True
    with pytest.raises(SandboxLost):
        await copied().fetch()
    assert files(ours) == ["src/a", "src/b", "src/c"]


async def test_what_came_but_was_not_saved_comes_again(after_a_move, monkeypatch):
    def full(*_):
        raise OSError(28, "No space left on device")

    ours, _, copied = after_a_move
    tree = copied()
    with monkeypatch.context() as patch, pytest.raises(SandboxError, match="No space"):
        patch.setattr(Receiver, "_write", full)
        await tree.fetch()
    await tree.fetch()
    assert files(ours) == ["lib/a", "lib/b", "lib/c"]


async def test_changes_over_the_disk_limit_are_refused(after_a_move):
    *_, copied = after_a_move
    with pytest.raises(SandboxError, match="over the disk limit of 2 MB"):
        await copied(disk_mb=2).fetch()
