import json
import os
import pty
import re
import shutil

import pytest

COPIES = 70  # Enough for a second process.


@pytest.fixture
def folder(done, tmp_path):
    for number in range(COPIES):
        shutil.copy(done.folder / "out.ipynb", tmp_path / f"{number:02}.ipynb")
    (tmp_path / "40.ipynb").write_text((tmp_path / "40.ipynb").read_text().replace("# Tune", "# Tuned"))
    return tmp_path


def on_a_terminal(world, *arguments):
    """The command's answer, and what it drew on standard error."""
    master, slave = pty.openpty()
    answer, drawn = world.root / "answer.json", b""
    with answer.open("w") as out, os.fdopen(master, "rb", buffering=0) as terminal:
        process = world.start("nbgate", *arguments, "--json", stdout=out, stderr=slave)
        os.close(slave)
        try:
            while chunk := terminal.read(4096):
                drawn += chunk
        except OSError:  # Linux says so when the other end has closed.
            pass
    process.wait()
    return json.loads(answer.read_text()), drawn.decode()


def test_verify_keeps_the_order_and_draws_a_bar(done, folder):
    answer, drawn = on_a_terminal(done, "verify", folder)
    assert [one["verdict"] for one in answer["results"]] == ["authentic"] * 40 + ["altered"] + ["authentic"] * 29
    assert (answer["exit"], answer["notebook"]) == (20, str(folder / "40.ipynb"))
    assert re.search(rf"\[#+-+\] +35/{COPIES}[^\r]*\r\x1b\[K", drawn)


def test_the_register_checks_each_file_against_the_head_and_draws_a_bar(done, folder):
    assert done.cli("register", "--head-out", folder / "head.json").code == 0
    answer, drawn = on_a_terminal(done, "register", folder, "--head", folder / "head.json")
    (gap,) = answer["completeness"]["gaps"]
    assert (gap["kind"], gap["text"].count(".ipynb"), len(answer["runs"])) == ("repeated", COPIES - 1, COPIES)
    assert f"#]  {COPIES}/{COPIES}" in drawn


def test_a_log_gets_no_bar(done):
    assert done.cli("verify", "out.ipynb", "out.ipynb").err == ""
