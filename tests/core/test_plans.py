import json

import pytest

from nbgate.cli.parameters import Given
from nbgate.core.errors import BadInput
from nbgate.core.runbook import parameters
from nbgate.core.runbook.contract import parse_contract
from nbgate.core.runbook.headers import split_header
from nbgate.core.runbook.lint import lint
from nbgate.core.runbook.notebook import parse_json, parse_notebook
from nbgate.core.runbook.yamltext import parse_yaml
from nbgate.files import library, read_notebook, to_python
from nbgate.rules import builtin_rules
from support import books
from support.books import CONTRACT, FIRST, ONE_STEP, SECOND, Parameters, Prose, head


def linted(document):
    return lint(parse_notebook(document), to_python, builtin_rules())


def fingerprint(document):
    return linted(document)[0].fingerprint


@pytest.mark.parametrize("path", sorted(library().glob("*.ipynb")), ids=lambda path: path.name)
def test_the_library_lints_clean(path):
    assert lint(read_notebook(path), to_python, builtin_rules())[1] == []


@pytest.mark.parametrize(
    ("cells", "cell", "fix"),
    [
        ([*head(), FIRST[0], FIRST[2]], 7, "Add a `%%verify first`"),
        ([*head(), *FIRST[:2]], 7, "--irreversible REASON"),
        ([*head(), *FIRST, *FIRST], 10, "Rename one"),
        ([*head(), *FIRST, "%%snapshot late\n1"], 10, "Move this one up"),
        ([*head(), *FIRST, "%%check late\nassert 1"], 10, "Move it above one"),
        ([*head(), *FIRST, "%%preview first\n1"], 10, "Move it above the step"),
        ([*head(), *FIRST, *SECOND, FIRST[1]], 13, "below step first and above the next"),
        ([*head(), *FIRST, "%%verify frist\nassert 1"], 10, "Did you mean first?"),
        ([*head(), "%%stpe x\npass"], 7, "Did you mean %%step?"),
        ([*head(), "# why\n%%step x\npass"], 7, "first line"),
        ([*head(), Prose("%%step x\npass")], 7, "Make it code"),
        ([*head(), "%%step x --chnages conf\npass"], 7, "Did you mean --changes?"),
        ([*head(), "%%step x --timeout 30\npass"], 7, "such as 30s"),
        ([*head(), "%%step x --reason 'open\npass"], 7, "quote is not closed"),
        ([*head(), *books.step("pass", "--changes cnof.a")], 7, "Did you mean conf?"),
        ([*head(), *books.step("if x")], 7, "not valid Python"),
        ([*head("riks: low"), *FIRST], 4, "Did you mean risk?"),
        ([*head("risk: high"), *FIRST], 4, "risk is repeated"),
        ([*head("parameters: {wokers: {min: 1}}"), *FIRST], 4, "Did you mean workers?"),
        (["%load_ext nbgate", "import os", CONTRACT], 2, "Move the other code below"),
        (["%load_ext nbgate\n!rm x", CONTRACT], 1, "Move the other code below"),
        ([*head(), *books.step("pass", verify="assert (1 == 2, 'no')")], 8, "Remove the parentheses"),
        ([*head(), *books.step("pass", verify="workers == 1\nTrue")], 8, "Put assert in front"),
        ([*head(), *books.step("pass", verify="%%bash\n! grep -q a b\ntrue")], 8, "|| exit 1"),
        ([*head(), *books.step("pass", verify="print('looks fine')")], 8, "tests nothing"),
        ([*head(), "!kubectl delete pod {label}"], 7, "Put it in a %%step"),
        ([*head(), "%%observe\nwrite('x', {})"], 7, '`%%observe --read-only "REASON"`'),
        ([*head(), "%%writefile app.json\n{}"], 7, "Put it in a %%step"),
        ([*head(), "%%sql\ndelete from jobs"], 7, "Put it in a %%step"),
        ([*head(), "%%perl\nunlink 'x'"], 7, "%%observe if it only reads"),
        ([*head(), "!frobnicate"], 7, "%%observe if it only reads"),
        ([*head(), *books.step("!git push --force")], 7, "denied by the rule"),
        ([*head("secrets: {token: hunter22}")], 4, "one reference"),
        ([*head("secrets: {label: {env: X}}")], 4, "both a parameter and a secret"),
        ([CONTRACT], 1, "%load_ext nbgate"),
        (["%load_ext nbgate", Parameters("a = open('x')"), CONTRACT], 2, "Compute it in a set-up cell"),
        (["%load_ext nbgate", Parameters("a: int = 'x'"), CONTRACT], 2, "not a whole number"),
    ],
)
def test_a_finding_names_the_cell_and_the_fix(cells, cell, fix):
    found = [str(finding) for finding in linted(books.document(cells))[1] if finding.blocking]
    assert any(text.startswith(f"cell {cell}: error") and fix in text for text in found), found


@pytest.mark.parametrize("tag", ["raises-exception", "skip-execution"])
def test_tags_that_hide_a_failure_block(tag):
    document = books.document(ONE_STEP)
    document["cells"][7]["metadata"]["tags"] = [tag]
    assert [(finding.cell, finding.blocking) for finding in linted(document)[1]] == [(8, True)]


def test_a_missing_footprint_or_before_is_only_a_notice():
    findings = linted(books.document([*head(), *books.step("pass")]))[1]
    assert [(finding.cell, finding.blocking) for finding in findings] == [(7, False), (8, False)]


def test_the_fingerprint_ignores_what_does_not_run():
    document = books.document(
        [*ONE_STEP[:2], Parameters(books.PARAMETERS.replace("8", "9")), *ONE_STEP[3:], " ", "%nbgate status"]
    )
    for cell in document["cells"]:
        cell |= {"id": "x", "source": cell["source"].replace("\n", "\r\n").splitlines(keepends=True)}
    document["cells"][4] |= {"outputs": [{"output_type": "stream"}], "metadata": {"tags": ["note"]}}
    document["cells"].insert(
        3, {"cell_type": "code", "source": "workers = 3", "metadata": {"tags": ["injected-parameters"]}}
    )
    saved = b"\xef\xbb\xbf" + json.dumps(document, sort_keys=True).encode()
    assert fingerprint(parse_json(saved)) == fingerprint(books.document(ONE_STEP))


@pytest.mark.parametrize("position", range(len(ONE_STEP)))
def test_the_fingerprint_covers_every_cell(position):
    document = books.document(ONE_STEP)
    document["cells"][position]["source"] += " "
    assert fingerprint(document) != fingerprint(books.document(ONE_STEP))


def test_headers_keep_quotes_in_paths_only():
    header, body = split_header('\n%%step a-1 --changes c."x.y" --changes="c.z" --reason "it\'s due" # why \nrun()')
    assert (header.name, header.changes, header.reason, body) == ("a-1", ('c."x.y"', "c.z"), "it's due", "run()")


DECLARED = parameters.declare(
    "s = 'a'\nn: int = 1\nx: float = 1\nb = False\nhosts: list[str] = []\no: str | None = None\nany = None",
    parse_contract(CONTRACT[10:] + "parameters: {n: {min: 1, max: 9}, s: {choices: [a, no, 1.10]}}").parameters,
)


@pytest.mark.parametrize(
    ("name", "text", "value"),
    [
        ("s", "no", "no"),
        ("s", "1.10", "1.10"),
        ("x", "2", 2.0),
        ("b", "false", False),
        ("hosts", "[007, on]", ["007", "on"]),
        ("o", "null", "null"),
    ],
)
def test_values_follow_the_declared_type(name, text, value):
    given = parameters.from_text(DECLARED[name], text)
    assert repr(parameters.bind(DECLARED, {name: given})[name]) == repr(value)


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("n: 10", "maximum is 9"),
        ("n: 010", "octal or decimal"),
        ("n: true", "not a whole number"),
        ("s: b", "Its choices are"),
        ("s:", "has no value"),
        ("any: no", "could be text or not"),
        ("hosts: web1", "not a list"),
    ],
)
def test_a_wrong_value_names_its_cause(text, cause):
    ((name, value),) = parse_yaml(text).items()
    with pytest.raises(BadInput, match=cause):
        parameters.bind(DECLARED, {name: parameters.from_yaml(DECLARED[name], value)})


@pytest.mark.parametrize(
    "text",
    [
        "[" * 5000,
        "a: &a [*a]",
        "a0: &a0 [x]\n" + "".join(f"a{n + 1}: &a{n + 1} [{f'*a{n},' * 9}]\n" for n in range(10)),
    ],
    ids=["deep", "endless", "laughs"],
)
def test_yaml_past_the_limits_is_refused(text):
    with pytest.raises(BadInput, match=r"nested|aliases"):
        parse_yaml(text)


@pytest.mark.parametrize(
    ("body", "notice"),
    [
        ("import subprocess as sp\nsp.run(['ls'])", "Add check=True"),
        ("from os import system\nsystem('ls')", "still succeeds"),
        ("import subprocess\nsubprocess.run(['ls'], check=True)\ndone = subprocess.run(['ls'])", ""),
        ("!docker ps --format '{{.Names}}'", "Write '{{{{.Names}}}}'"),
        ("!docker ps --format '{{{{.Names}}}}'\n!kubectl get po -o jsonpath={{.items[0].name}}", ""),
    ],
)
def test_a_likely_mistake_is_a_notice(body, notice):
    usual = linted(books.document([*head(), *books.step("!ls")]))[1]
    findings = [one for one in linted(books.document([*head(), *books.step(body)]))[1] if one not in usual]
    assert [(notice in one.message, one.blocking) for one in findings] == [(True, False)] * bool(notice)


def test_a_client_is_known_in_later_cells():
    cells = [*head(), "import boto3\ndb = boto3.client('rds')", "%%observe\ndb.failover_db_cluster()", *FIRST]
    assert "read-only" in linted(books.document(cells))[1][0].message


def test_a_parameter_is_given_one_value():
    plan = linted(books.document(ONE_STEP))[0]
    assert Given((("workers", "2"), ("workers", "2"))).values(plan)["workers"] == 2
    with pytest.raises(BadInput, match="workers twice"):
        Given((("workers", "1"), ("workers", "2"))).values(plan)
