"""Lint's traps by their text. `tests/authoring/test_mended_lines.py` runs the mended lines against real programs."""

import re
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from nbgate.core.runbook.build import build_plan
from nbgate.core.runbook.lint import likely_mistakes, lint
from nbgate.core.runbook.notebook import parse_notebook
from nbgate.files import to_python
from nbgate.rules import builtin_rules
from support import books

STOP = "-v ON_ERROR_STOP=1"
SET_UP = "import subprocess\ndsn = url = host = 'x'\nstrict = ['-v', 'ON_ERROR_STOP=1']\nquiet = '-fsS'"


def findings(*cells):
    document = books.document([*books.head(), SET_UP, *cells])
    files = {"strict.sql": "\\set ON_ERROR_STOP on\n"}
    found = lint(parse_notebook(document), to_python, builtin_rules(), read=lambda path: files.get(path, ""))[1]
    return [one for one in found if not re.search(r"no footprint|--before passes\.$", one.message)]


def mends(*cells):
    found = findings(*cells)
    assert [str(one) for one in found if one.blocking] == []
    return [re.split("[Ww]rite: ", one.message)[-1] for one in found]


def as_written(marked):
    """The text without its «mends»."""
    return re.sub("«.*?»", "", marked)


def mended_lines(marked):
    lines = re.split(r"(?<!\\)\n", marked)
    return [re.sub("[«»]", "", line).strip() for line in lines if "«" in line]


@pytest.mark.parametrize(
    "marked",
    [
        f"!psql« {STOP}» {{dsn}} -f up.sql",
        f"!psql« {STOP}» -1 --file=up.sql",
        f"!psql« {STOP}» app < up.sql",
        f"!psql« {STOP}» < up.sql app",
        f"!cat up.sql | psql« {STOP}»",
        f"!gunzip -c é.gz | /usr/bin/psql« {STOP}» -q > log",
        f"!psql« {STOP}» -c 'update t set a = 1' -c 'analyze t'",
        f"!psql« {STOP}» -c '\\i up.sql'",
        f"!psql« {STOP}» -v on_error_stop=1 -f up.sql",
        "!psql -v ON_ERROR_STOP«=1» -f up.sql",
        f"!sudo -u psql env A=1 psql« {STOP}» -f up.sql",
        f"!docker exec -i psql psql« {STOP}» < up.sql",
        f"!kubectl -n a exec -i db -- psql« {STOP}» < up.sql",
        f"!ssh {{host}} 'cd /srv && psql« {STOP}» -f up.sql'",
        f"!true && psql« {STOP}» <<< 'update t set a = 1'",
        f"%%bash\necho start\npsql« {STOP}» app <<'SQL'\nupdate t set a = 1;\nSQL",
        f"%%bash\ncat <<SQL | psql« {STOP}» app\nupdate t set a = 1;\nSQL",
        f"%%bash\nfor f in *.sql; do\n  psql« {STOP}» \\\n    -f $f\ndone",
        f"out = !psql« {STOP}» -f up.sql",
        "subprocess.run(['psql'«, '-v', 'ON_ERROR_STOP=1'», dsn, '-f', 'up.sql'], check=True)",
        "subprocess.run(['psql'«, '-v', 'ON_ERROR_STOP=1'»], input=dsn, check=True)",
        f"subprocess.check_call(f'psql« {STOP}» {{dsn}} -f up.sql', shell=True)",
        f"psql = 'x'\nsubprocess.check_call(f'sudo -u {{psql}} psql« {STOP}» -f up.sql', shell=True)",
        "!ssh {host} 'curl -f a; curl« --fail» b' && curl« --fail» $(cat c)",
        "%%bash\nssh $host <<EOF\ncurl« --fail» a\nEOF",
        pytest.param("!" + " && ".join(["curl« --fail» a"] * 60), id="a long chain"),
        "!redis-cli« -e» -h {host} set k v",
        "!redis-cli« -e» --eval a.lua",
        "!redis-cli« -e» set a 1 && redis-cli« -e» set b 2",
        "!cat commands | redis-cli« --pipe» -e",
        "!curl« --fail» -sS -X POST {url}",
        "!curl -q« --fail» -o a.tgz https://example.com/a.tgz",
        "!curl« --fail» --fail-early -H 'X: -f' {url} | tar x",
        "!curl« --fail» -w '%{http_code}' -d a=1 {url}",
        "%%bash\nuntil curl« --fail» -s $url; do sleep 1; done",
        "%%bash\nwhile ! curl« --fail» -s $url; do sleep 1; done",
        "subprocess.run(['ssh', host, 'curl« --fail» localhost/flush'], check=True)",
    ],
)
def test_a_program_that_hides_its_failure_gets_its_flag(marked):
    assert mends(*books.step(as_written(marked))) == mended_lines(marked)
    assert mends(*books.step(re.sub("[«»]", "", marked))) == []


@pytest.mark.parametrize(
    "body",
    [
        "!psql -c 'update t set a = 1; analyze t'",
        "!psql -c '\\timing' -c 'update t set a = 1'",
        "!psql -c 'copy t from stdin' < rows.csv",
        "!psql --set=ON_ERROR_STOP=on -f up.sql",
        "!psql -vON_ERROR_STOP=0 -f up.sql",
        "!psql -f strict.sql",
        "!psql {strict} -f up.sql",
        "subprocess.run(['psql', *strict, '-f', 'up.sql'], check=True)",
        "%%bash\npsql <<'SQL'\n\\set ON_ERROR_STOP on\nupdate t set a = 1;\nSQL",
        f'%%bash\npsql() {{ command psql {STOP} "$@"; }}\npsql -f up.sql',
        "!echo psql -f up.sql; apt-get install curl; which redis-cli",
        "!redis-cli set k v | grep -qx OK",
        '!test "$(redis-cli set k v)" = OK',
        "out = !redis-cli set k v\nassert out == ['OK']",
        "!redis-cli --scan --pattern 'a*' > keys",
        "!curl -fsS {url}",
        "!curl -sSLf {url}",
        "!curl {quiet} {url}",
        "!curl --fail-with-body {url}",
        "!curl --version",
        "!curl -T a ftp://example.com/",
        "!curl -s {url} | grep -q ok",
        "!curl -s {url} | tee log | jq -e .ok",
        "!curl -s {url} || true",
        "code = !curl -s -o /dev/null -w '%{http_code}' {url}\nassert code == ['204']",
        "%%bash\ncode=$(curl -s -o /dev/null -w '%{http_code}' $url)\n[ $code = 204 ]",
        "%%bash\ncase $(curl -s -w '%{http_code}' $url) in 2*) ;; *) exit 1;; esac",
        "!cd x && make",
        "!cd x; make; cd ..",
        "!cd x && echo a > b",
        "!(cd x && make)",
        "!A=1 make",
        "!export A=1; make",
        "!source deploy.sh",
        "!source venv/bin/activate && pip list",
        "out = !source .env && echo $A",
        "out = !cd x && pwd",
        "%%bash\nset -x\numask 077\nexport A=1\nmake\nunset A\nset +x",
        "%%bash\ncd x || exit 1\nfor f in *; do echo $f; done",
        "%%bash\nA=1\necho $A",
        "%%bash\ncd x\nA=$(make)",
        "!cd x && make\n!make docs",
        "!cd x && ls\n!cd x && make\n!curl -f {url}",
        "!cd x && ls > list\n!make",
        "!cd x && ls\n!tar cf x.tar x",
        "!export DEBIAN_FRONTEND=noninteractive && apt-get install -y x\n!apt-get clean",
        "!export KUBECONFIG=a && kubectl apply -f a\n!kubectl --kubeconfig b apply -f a\n!make",
        "!export KUBECONFIG=a && kubectl apply -f a\n!KUBECONFIG=a kubectl apply -f b",
        "!export PGHOST=a && pg_dump -f a\n!psql {dsn} -c 'vacuum'",
    ],
)
def test_an_honest_step_has_no_finding(body):
    assert mends(*books.step(body)) == []


@pytest.mark.parametrize(
    "marked",
    [
        '!psql« -At» {dsn} -c "select count(*) from t where a is null"« | grep -Fx EXPECTED»',
        "!echo rows; psql -tAc 'show work_mem' | tr -d ' '« | grep -Fx EXPECTED»",
        """!psql« -At» -c "select indisvalid from pg_index where indexrelid = 'i'::regclass"« | grep -Fx EXPECTED»""",
        """!psql« -At» -c "select pg_relation_size('t'::regclass)"« | grep -Fx EXPECTED»""",
        """!psql« -At» -c "select count(*) from t where kind = 'raise(' or a = '; limit 0'"« | grep -Fx EXPECTED»""",
        "!psql« -At» -c 'select raise, a / 1 from t where 0 < a and b = 1 / 1 -- limit 0'« | grep -Fx EXPECTED»",
        "!redis-cli« -e» get k« | grep -Fx EXPECTED»",
        "!redis-cli -e info replication« | grep -Fw EXPECTED»",
        "!sqlite3 a.db 'select count(*) from t'« | grep -Fx EXPECTED»",
        "!mysql --defaults-file=my.cnf« -N» -e 'select a from t' 2>&1« | grep -Fx EXPECTED»",
        "!kubectl get pods -l app=web« | grep -Fw EXPECTED»",
        "!kubectl get deploy web -o jsonpath='{{.status.readyReplicas}}'« | grep -Fw EXPECTED»",
        "!kubectl exec db -- psql« -At» -c 'select count(*) from t'« | grep -Fx EXPECTED»",
        f"%%bash\npsql« -At» {STOP} <<SQL« | grep -Fx EXPECTED»\nselect count(*) from t;\nSQL",
    ],
)
def test_a_query_whose_answer_nobody_tests_gets_a_test(marked):
    assert mends(*books.step("pass", verify=as_written(marked))) == mended_lines(marked)
    assert mends(f"%%check fit\n{as_written(marked)}", *books.FIRST) == mended_lines(marked)
    assert mends(*books.step("pass", verify=re.sub("[«»]", "", marked))) == []
    assert mends(f"%%observe\n{as_written(marked)}", *books.FIRST) == []


@pytest.mark.parametrize(
    "verify",
    [
        "!psql -c 'select 1'",
        "!psql -c 'select a from t limit 0'",
        "!psql -c 'select 1/count(*) from t'",
        "!psql -c 'select case when count(*) = 0 then 1 else 1/0 end from t'",
        "!psql -c 'select a from t where false'",
        "!psql -c 'select assert_empty(count(*)) from t'",
        """!psql -c "select 't'::regclass, 'u'::regclass" """,
        "n = !psql -Atc 'select 1 from t where a'\nassert n",
        "n = !psql -Atc 'select count(*) from t group by a having count(*) > 1'\nassert n",
        "n = !psql -Atc 'select count(*) from t'\nassert int(n[0])",
        "n = !psql -Atc 'select count(*) from t'\nassert n\nassert n == ['0']",
        "n = !redis-cli -e get k\nassert n[0]",
        "!psql -c 'select a from t' > /dev/null",
        "!psql -Atc 'select count(*) from t' | grep -qx 0",
        "!psql -Atc 'select count(*) from t' 2>&1 | diff - expected",
        "![ $(psql -Atc 'select count(*) from t') = 0 ]",
        "!psql -c 'select count(*) from t'\nassert read()",
        "n = !psql -Atc 'select count(*) from t'\nn == ['0']",
        "n = !redis-cli get k\nn.s.startswith('a')",
        "!redis-cli -e ping",
        "!kubectl get deploy web",
        "!kubectl get deploy/web -o yaml",
        "!kubectl get --raw /readyz",
        "!kubectl get pods\n!kubectl rollout status deploy/web",
        "!curl -fsS {url}",
        "! ! curl -s {url}",
    ],
)
def test_an_honest_verification_has_no_finding(verify):
    assert mends(*books.step("pass", verify=verify)) == []


def test_a_query_that_is_seen_to_fail_first_tests_that_its_column_exists():
    step, _, rollback = books.step("pass")
    assert mends(step, "%%verify only --before fails\n!psql -c 'select added from t'", rollback) == []
    assert mends(step, "%%verify only --before fails\n!psql -c 'select count(added) from t'", rollback) != []
    index = """!psql -c "select indisvalid from pg_index where indexrelid = 'i'::regclass" """
    assert mends(step, f"%%verify only --before fails\n{index}", rollback) != []


@pytest.mark.parametrize("test", ["assert n", "assert n[0], 'no rows'", "assert n.s"])
@pytest.mark.parametrize(
    "query", ["psql -Atc 'select count(*) from t'", "sqlite3 a 'select exists (select 1)'", "redis-cli -e exists k"]
)
def test_an_answer_that_is_never_empty_is_not_tested_by_being_there(query, test):
    mend = f"n = !{query}\nassert 'EXPECTED' in n.s.split()"
    assert mends(*books.step("pass", verify=f"n = !{query}\n{test}")) == [mend]


@pytest.mark.parametrize(
    ("body", "mend"),
    [
        ("!cd build\n!make", "%cd build"),
        ("!mkdir -p {host} && cd {host}", "%cd {host}"),
        ("!cd build && pwd", "%cd build"),
        ('!cd "$(mktemp -d)"', '!cd "$(mktemp -d)" && COMMAND'),
        ("!export A=1 B='two'", "%env A=1\n%env B=two"),
        ("%%bash\nexport A='a b'\necho \"set $A\"", "import os; os.environ['A'] = 'a b'"),
        ("!export PATH=/opt/bin:$PATH", "!export PATH=/opt/bin:$PATH && COMMAND"),
        ("!source venv/bin/activate", "!source venv/bin/activate && COMMAND"),
        ("%%bash\n. ./prod.env", ". ./prod.env && COMMAND"),
        ("!conda activate ops", "!conda activate ops && COMMAND"),
        ("!ulimit -n 4096", "!ulimit -n 4096 && COMMAND"),
        ("!umask 077", "import os; os.umask(0o077)"),
        ("!unset KUBECONFIG", 'import os; os.environ.pop("KUBECONFIG", None)'),
        ("!export A=1; make\n!make ${A:-all}", "%env A=1"),
        ("!A=1\n!echo $A", "%env A=1"),
    ],
)
def test_what_a_shell_loses_is_set_where_it_lasts(body, mend):
    def advice(*cells):  # Some of these programs may not run in set-up, which is another finding.
        return [re.split("[Ww]rite: ", one.message)[-1] for one in findings(*cells) if not one.blocking]

    assert advice(body, *books.FIRST) == [mend]
    for cells in (books.step(body), [*books.FIRST, body, *books.SECOND]):  # Here a change to the kernel is drift.
        [further_down] = advice(*cells)
        assert further_down.endswith(" && COMMAND")


@pytest.mark.parametrize(
    ("above", "step", "mend"),
    [
        ("%%bash\nexport KUBECONFIG=a\nkubectl config current-context", "!helm upgrade a b", "%env KUBECONFIG=a"),
        ("!export AWS_PROFILE=a && aws sts get-caller-identity", "!terraform apply", "%env AWS_PROFILE=a"),
        ("!export GIT_DIR=a && git status", "!git log > log", "%env GIT_DIR=a"),
        ("!export STAGE=a; env | grep STAGE", "!make", "%env STAGE=a"),
        ("!cd app && ls", "!kubectl apply -f a.yaml", "%cd app"),
        ("!cd app && git status", "!git log > log", "%cd app"),
        ("pass", "!cd app && ls\n!make", "!cd app && COMMAND"),
        ("pass", "!export PGHOST=a && pg_dump -f a\n!psql -c vacuum", "!export PGHOST=a && COMMAND"),
    ],
)
def test_a_setting_is_lost_to_later_commands_also_if_one_of_its_own_shell_uses_it(above, step, mend):
    assert mends(above, *books.step(step)) == [mend]
    assert mends(above, *books.step("pass")) == []


@pytest.mark.parametrize(
    "cells",
    [
        ["!export A=1; true $(date)", "!A=2; echo $A"],
        ["!A=1; test $A", "!for A in 1 2; do echo $A; done"],
        ["!A=1; test $A", "A = 'x'", "!echo $A"],
        ["%env A=1", "!export A=2; date +%s | cat", "!echo $A"],
        ["!A=1; test $A", "!awk '{{ print $A }}' f"],
        ["%%check there\n!cd /srv"],
    ],
)
def test_a_variable_that_a_later_shell_does_get_is_no_finding(cells):
    assert mends(*cells, *books.FIRST) == []


HELPERS = "import lib\ndef strict():\n    assert read()\ndef made():\n    return read()['id'] == new"


@pytest.mark.parametrize(
    ("before", "verify", "severity"),
    [
        ("fails", "assert read()['id'] == new", "error"),
        ("fails", "found = read()\nassert new in found", "error"),
        ("fails", "assert lib.exists(new)", "error"),
        ("fails", "!test -e {new}", "error"),
        ("fails", "assert below", "error"),
        ("passes", "assert read()\nassert new", "error"),
        ("fails", "assert lib.newest() == new", "notice"),
        ("fails", "strict()\nassert new", "notice"),
        ("fails", "assert made()", "notice"),
        ("fails", "assert 'id' in read()\nassert read()['id'] == new", None),
        ("fails", "assert 'id' in read() and read()['id'] == new", None),
        ("fails", "!test -e id\nassert new", None),
        ("fails", "try:\n    assert new\nexcept NameError:\n    assert False", None),
        ("fails", "assert any(one == new for one in read()['ids'])", None),
        ("passes", "assert read(), new", None),
        ("fails", "new = 1\nassert new == 2", None),
        ("fails", "assert read()['id'] == workers + len(host) + len(baseline)", None),
    ],
)
def test_a_variable_that_does_not_exist_before_the_step(before, verify, severity):
    step, _, rollback = books.step("new = host = 7")
    found = findings(HELPERS, step, "below = 1", f"%%verify only --before {before} --within 1s\n{verify}", rollback)
    assert [str(one).split(": ")[1] for one in found] == ([severity] if severity else [])
    assert all(one.message.endswith("write: %%verify only --within 1s") for one in found)


@pytest.mark.parametrize(
    "above",
    [
        "from lib import *",
        "%store -r",
        "globals().update(read())",
        "get_ipython().push(read())",
        "setattr(sys.modules[__name__], host, 1)",
    ],
)
def test_a_variable_that_may_come_from_elsewhere_does_not_block(above):
    step, _, rollback = books.step("new = 7")
    [found] = findings("import sys", above, step, "%%verify only --before fails\nassert new", rollback)
    assert not found.blocking


@pytest.mark.parametrize(
    ("above", "step", "verify"),
    [
        ("pass", "from IPython.display import display", "display(read())\nassert False"),
        ("pass", "from sys import exit", "assert exit is None"),
        ("pass", "for _ in range(2): pass", "assert _"),
        ("def connect():\n    global new\n    new = 1\nconnect()", "new = 2", "assert new == 2"),
        ("pass", "new = 2", "def connect():\n    global new\n    new = 1\nconnect()\nassert new == 2"),
        ("from unittest import TestCase", "new = 2", "TestCase().assertTrue(read()['id'])\nassert new"),
        ("def strict(_):\n    assert read()['id']", "new = 2", "list(map(strict, [1]))\nassert new"),
    ],
)
def test_a_verification_that_may_well_run_before_its_step_is_not_refused(above, step, verify):
    step, _, rollback = books.step(step)
    assert [
        one for one in findings(above, step, f"%%verify only --before fails\n{verify}", rollback) if one.blocking
    ] == []


PIECES = ["psql", "curl", "redis-cli", "ssh h", "-c", "'select a from t'", "cd", "export", "A=1", "$A", "{url}", "é"]
PIECES += [
    "|",
    "&&",
    "||",
    ";",
    "\n",
    "<",
    ">",
    "<<E\nx\nE\n",
    "<<<",
    "$(",
    ")",
    "!",
    "'",
    "#",
    "umask",
    "unset",
    "get",
]


@settings(max_examples=150)
@given(st.lists(st.sampled_from(PIECES), max_size=9).map(" ".join))
def test_no_script_makes_a_trap_block_or_crash(script):
    found = findings(*books.step(f"%%bash\n{script}", verify=f"%%bash\n{script}"))
    assert not [one for one in found if one.blocking and "Write: " in one.message]


def test_the_examples_in_the_docs_have_no_trap():
    root = Path(__file__).parents[2]
    text = "\n".join(page.read_text() for page in (root / "README.md", *root.glob("docs/*.md")))
    blocks = re.findall(r"(?ms)^```python\n(.*?)^```", text)
    cells = [cell for block in blocks for cell in re.split(r"\n\n+(?=%%)", block) if re.search(r"(?m)!\w|%%bash", cell)]
    assert len(cells) > 3
    for cell in cells:
        plan, _ = build_plan(parse_notebook(books.document([*books.head(), cell])))
        assert likely_mistakes(plan, to_python, builtin_rules(), lambda _: "") == [], cell
