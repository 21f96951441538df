from orchestrator.sandbox.mount_points import folders_above, mountable
from orchestrator.sandbox.spec import Volume
from tests.support.projects import write_files


def test_a_volume_hides_no_file_and_follows_no_link(tmp_path):
    tree = write_files(tmp_path / "tree", {"a/b/package.json": "", "kept/node_modules/x.js": ""})
    (tree / "link").symlink_to(tmp_path)
    places = ("a/b", "kept", "link", "gone")
    volumes = [Volume(name="v", target=f"/workspace/{place}/node_modules") for place in places]
    assert mountable(volumes, tree) == (volumes[0],)
    assert not (tmp_path / "node_modules").exists()
    assert folders_above(volumes[:1]) == ["a", "a/b"]
