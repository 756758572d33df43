import pytest

from pipeline_core.files import fingerprint, whole_file, whole_folder


def fail_midway(writer, path):
    with writer(path) as partial:
        (partial / "a" if partial.is_dir() else partial).write_text("new")
        raise OSError("the disk is full")


def test_a_failed_write_leaves_the_old_content_and_no_litter(tmp_path):
    (tmp_path / "folder").mkdir()
    (tmp_path / "folder/a").write_text("old")
    before = fingerprint(tmp_path)
    for writer, path in ((whole_folder, tmp_path / "folder"), (whole_file, tmp_path / "folder/a")):
        with pytest.raises(OSError, match="full"):
            fail_midway(writer, path)
    assert fingerprint(tmp_path) == before
    assert [path.name for path in sorted(tmp_path.rglob("*"))] == ["folder", "a"]


def test_a_folder_is_replaced_and_not_merged(tmp_path):
    for name in ("old", "new"):
        with whole_folder(tmp_path / "folder") as partial:
            (partial / name).touch()
    assert [path.name for path in sorted(tmp_path.rglob("*"))] == ["folder", "new"]


def test_a_fingerprint_follows_names_as_well_as_bytes(tmp_path):
    (tmp_path / "a").write_text("same")
    before = fingerprint(tmp_path)
    (tmp_path / "a").rename(tmp_path / "b")
    assert fingerprint(tmp_path) != before
