"""What comes out of a container is not trusted."""

import pytest

from sandbox_tools.transfer import BadTransfer, Frame, FrameKind, Receiver, Sender, TooMuch


@pytest.fixture
def root(tmp_path):
    (tmp_path / "outside").mkdir()
    (tmp_path / "outside/victim").write_text("safe")
    (tmp_path / "tree").mkdir()
    yield tmp_path / "tree"
    assert {path.name for path in tmp_path.iterdir()} == {"outside", "tree"}
    assert [path.read_text() for path in (tmp_path / "outside").iterdir()] == ["safe"]


def receive(root, *records, limit=100_000):
    Receiver(str(root), limit).take(b"".join(record.pack() for record in records))


@pytest.mark.parametrize("path", ["../outside/victim", "{outside}/victim", "a/../..", "", "a\0b"])
@pytest.mark.parametrize("kind", [FrameKind.FILE, FrameKind.GONE])
def test_a_path_outside_the_tree_is_refused(root, path, kind):
    with pytest.raises(BadTransfer):
        receive(root, Frame(kind, path.format(outside=root.parent / "outside"), b"x"))


def test_no_link_is_followed(root):
    link = Frame(FrameKind.LINK, "link", b"../outside")
    with pytest.raises(BadTransfer):
        receive(root, link, Frame(FrameKind.FILE, "link/victim", b"x"))
    receive(root, link, Frame(FrameKind.GONE, "link/victim"), Frame(FrameKind.GONE, "link"))
    receive(
        root,
        Frame(FrameKind.LINK, "f", b"../outside/victim"),
        Frame(FrameKind.FILE, "f", b"x", 0o6777),
    )
    assert (root / "f").lstat().st_mode == 0o100755


@pytest.mark.parametrize(
    "batch", [b"\x04", b"\xff" * 40, Frame(FrameKind.FILE, "a", b"xy").pack()[:-1]]
)
def test_a_malformed_batch_is_refused(root, batch):
    with pytest.raises(BadTransfer):
        Receiver(str(root), 100_000).take(batch)


def test_too_much_leaves_no_half_of_a_file(root):
    with pytest.raises(TooMuch):
        receive(root, *[Frame(FrameKind.PART, "big", b"x" * 40_000)] * 3)
    assert list(root.iterdir()) == []


def test_the_limit_is_on_what_is_held_over_all_transfers(root):
    receiver = Receiver(str(root), 100_000)
    for name in "aaaab":
        receiver.begin()
        receiver.take(Frame(FrameKind.FILE, name, b"x" * 40_000).pack())
    receiver.begin()
    with pytest.raises(TooMuch):
        receiver.take(Frame(FrameKind.FILE, "c", b"x" * 40_000).pack())


def test_an_interrupted_transfer_is_made_good_by_the_next(root):
    source, target = root / "source", root / "target"
    source.mkdir()
    target.mkdir()
    sender, receiver = Sender(str(source)), Receiver(str(target), 1 << 30)
    (source / "brief").write_text("soon gone")
    (source / "large").write_bytes(b"x" * 3_000_000)
    receiver.take(next(sender.batches()))
    assert [path.name for path in target.iterdir()] == ["brief"]

    (source / "brief").unlink()
    receiver.begin()
    for batch in sender.batches():
        receiver.take(batch)
    assert {path.name: path.stat().st_size for path in target.iterdir()} == {"large": 3_000_000}
    assert list(sender.batches()) == []
