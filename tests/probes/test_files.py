import hashlib
import os

import pytest

from nbgate import probes


def test_a_file_has_its_exact_content_and_mode_and_no_times(tmp_path):
    path = tmp_path / "a"
    path.write_bytes("é\r\n".encode())
    path.chmod(0o640)
    found = probes.file(path)
    assert (found["content"], found["mode"]) == ("é\r\n", "0640")
    assert found["sha256"] == hashlib.sha256(path.read_bytes()).hexdigest()
    os.utime(path, (0, 0))
    assert probes.file(path) == found
    assert probes.file(path, content=False) == {key: found[key] for key in found if key != "content"}
    path.write_bytes(b"\xff")
    (tmp_path / "b").symlink_to("a")
    assert (probes.file(tmp_path / "b")["link"], probes.file(tmp_path / "b")["content"]) == ("a", b"\xff")


def test_only_a_name_that_its_folder_lacks_may_be_missing(tmp_path):
    assert probes.file(tmp_path / "a", missing_ok=True) == {"type": "missing"}
    (tmp_path / "dangling").symlink_to("nowhere")
    os.mkfifo(tmp_path / "pipe")
    for name, missing_ok in [("a", False), ("no/a", True), ("dangling", True), ("pipe", True), (".", True)]:
        with pytest.raises(probes.ProbeError):
            probes.file(tmp_path / name, missing_ok=missing_ok)


def test_a_tree_lists_without_following_links_or_opening_pipes(tmp_path):
    for name in ("d/a.conf", "d/a.log", "cache/x", "own[1]"):
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).write_text(name)
    (tmp_path / "d/loop").symlink_to("..")
    os.mkfifo(tmp_path / "pipe")
    found = probes.tree(tmp_path, exclude=["*.log", "cache", tmp_path / "own[1]"])
    kinds = {name: one["type"] for name, one in found.items()}
    assert kinds == {".": "folder", "d": "folder", "d/a.conf": "file", "d/loop": "link", "pipe": "special"}
    assert "content" not in found["d/a.conf"]
    assert probes.tree(tmp_path / "d", content=True, exclude="*.log")["a.conf"]["content"] == "d/a.conf"


@pytest.mark.parametrize("name", ["missing", "file"])
def test_what_is_no_folder_is_no_empty_tree(tmp_path, name):
    (tmp_path / "file").touch()
    with pytest.raises(probes.ProbeError, match=name):
        probes.tree(tmp_path / name)
