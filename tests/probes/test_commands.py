import pytest

from nbgate import probes


def test_words_stay_words_and_only_standard_output_is_data(tmp_path):
    assert probes.command(["printf", "%s|%s\n\n", "a b; $HOME", 7]) == "a b; $HOME|7\n"
    script = 'echo warning >&2; echo "[$N, \\"$(ls)\\"]"; exit 3'
    (tmp_path / "here").touch()
    assert probes.command_json(["sh", "-c", script], cwd=tmp_path, env={"N": "1"}, ok_exit=(3,)) == [1, "here"]


@pytest.mark.parametrize(
    ("words", "options", "cause"),
    [
        (["sh", "-c", "echo []; echo refused >&2; exit 4"], {}, "status 4: refused"),
        (["true"], {}, "as JSON"),
        (["sleep", "600"], {"timeout": 0.1}, "timed out"),
        (["true"], {"cwd": "no such folder"}, "not a folder"),
        ("uname -r", {}, "list of words"),
    ],
)
def test_a_command_that_gives_no_answer_raises(words, options, cause):
    with pytest.raises(probes.ProbeError, match=cause):
        probes.command_json(words, **options)
