import pytest

from devkit.core import paths


def test_a_failed_write_leaves_the_old_content_and_no_draft(tmp_path):
    file = tmp_path / "out" / "file"
    paths.write_atomically(file, "old")

    def breaks_off():
        yield b"half"
        raise OSError("disk full")

    with pytest.raises(OSError, match="disk full"):
        paths.write_atomically(file, breaks_off())
    assert [(path.name, path.read_text()) for path in file.parent.iterdir()] == [("file", "old")]


def test_removing_a_tree_spares_what_its_links_point_at(tmp_path):
    (tmp_path / "precious").mkdir()
    (tmp_path / "precious/data").touch()
    (tmp_path / "tree/locked/inner").mkdir(parents=True)
    (tmp_path / "tree/link").symlink_to(tmp_path / "precious")
    (tmp_path / "tree/locked").chmod(0)
    paths.remove_tree(tmp_path / "tree")
    assert not (tmp_path / "tree").exists()
    assert (tmp_path / "precious/data").exists()
