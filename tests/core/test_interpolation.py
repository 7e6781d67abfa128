"""Against real bash: whatever a value holds, the program receives it as it is."""

import subprocess

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from nbgate.core.code.interpolation import UnsafeValue, expand
from support.world import program

AWKWARD = [*"'\"`$\\ \t\n*?[]{}()<>|&;!#~=,é世🚀", "$(echo x)", "${HOME}", "..", "if", "-n", "a", "1"]
VALUES = st.lists(st.sampled_from(AWKWARD) | st.characters(codec="utf-8", min_codepoint=1), max_size=6).map("".join)
PLACES = {
    "{x}": "@",
    "a{x}b": "a@b",
    '"{x}"': "@",
    "'<{x}>'": "<@>",
    "$'{x}\\t'": "@\t",
    '"$v{x}"': "V@",
    "$v{x}": "V@",
    "\"it's {x}\"'\"{x}'": "it's @\"@",
    "--flag={ x }": "--flag=@",
    '\'{{"k": "{x}"}}\'': '{"k": "@"}',
}


def filled(line, **names):
    return expand(line, lambda hole: eval(hole.expression, {"__builtins__": {"len": len}}, names))


def received(words, **names):
    script = filled(f"v=V; printf '%s\\0' start {words}", **names)
    done = subprocess.run([program("bash"), "-euc", script], capture_output=True, check=True)
    return done.stdout.decode().split("\0")[1:-1]


@settings(max_examples=300)
@given(VALUES)
def test_a_value_stays_data_in_any_quotes(value):
    assert received(" ".join(PLACES) + " # {x}", x=value) == [shape.replace("@", value) for shape in PLACES.values()]


@given(st.lists(VALUES, max_size=4))
def test_a_list_gives_a_word_for_each_item(items):
    assert received("{items}", items=items) == items


@pytest.mark.parametrize(
    "line",
    [
        "sh -c 'echo {x}'",
        "sudo bash -lc {x}",
        "ssh host cat {x}",
        "echo $(cat {x})",
        'echo "`cat {x}`"',
        "echo {x} | sh",
        "cat <<END {x}",
        "kubectl exec pod -- sh -c {x}",
        "ansible all -a 'cat {x}'",
        "psql -c \"select '{x}'\"",
        "sed 's/a/{x}/' file",
    ],
)
def test_a_second_parser_gets_only_plain_words(line):
    assert "a/b.c" in filled(line, x="a/b.c")
    with pytest.raises(UnsafeValue, match="would read it as code"):
        filled(line, x="a; b")
    assert "a; b" in filled(line.replace("{x}", "{x!raw}"), x="a; b")


@pytest.mark.parametrize(
    ("line", "result"),
    [
        ("awk '{print $1}' {x}", "awk '{print $1}' 'a b'"),
        ("grep -E '[0-9]{1,3}' ${HOME} {}", "grep -E '[0-9]{1,3}' ${HOME} {}"),
        ("curl -w '%{http_code}' -d '{\"a\":{\"b\":{n}}}'", "curl -w '%{http_code}' -d '{\"a\":{\"b\":7}}'"),
        ("get -o jsonpath={{.items[0].name}} {n:03d} {len(x)}", "get -o jsonpath={.items[0].name} 007 3"),
        ("sh -c 'cat \"$1\"' _ {x}; ssh h true; echo {x}", "sh -c 'cat \"$1\"' _ 'a b'; ssh h true; echo 'a b'"),
    ],
)
def test_ordinary_lines_are_left_to_work(line, result):
    assert filled(line, x="a b", n=7) == result


@pytest.mark.parametrize("line", ["rm /data/{typo}", "rm /data/{nothing}", "rm /data/{pair}", "rm {nul}"])
def test_a_line_that_cannot_be_filled_in_is_refused(line):
    with pytest.raises(UnsafeValue, match="did not run"):
        filled(line, nothing=None, pair=["a", "b"], nul="a\0")


@pytest.mark.parametrize(
    "line",
    [
        "kubectl get pods -o jsonpath='{range .items[*]}{.metadata.name}{end}'",
        "awk '/x/{next} {print}'",
        """promtool query instant url 'up{job!="a"} + up{job!="a",env!=""}'""",
    ],
)
def test_the_braces_of_other_languages_stay(line):
    assert filled(line) == line


@pytest.mark.parametrize("line", ["echo '{end}'", "echo '{next}'", "awk '/{typo}/'", """q 'up{job!="{typo}"}'"""])
def test_an_unknown_name_in_quotes_is_still_refused(line):
    with pytest.raises(UnsafeValue, match="is not defined"):
        filled(line)


def test_a_wrong_format_names_its_place():
    with pytest.raises(UnsafeValue, match=r"\{x:03d\} cannot be formatted"):
        filled("echo {x:03d}", x="a")
