"""The classifiers, on model-labelled case tables. No line here is ever run."""

import ast
import re
from dataclasses import replace
from pathlib import Path

import pytest
from hypothesis import given, seed, settings
from hypothesis import strategies as st

from nbgate.core.errors import BadInput
from nbgate.core.tiers import UNKNOWN_WORD, Tier, classify_argv, classify_python, classify_shell, explain_mismatch
from nbgate.core.tiers.sql import classify_sql, why_not_a_query
from nbgate.rules import builtin_rules

RULES = builtin_rules()
ROOT = Path(__file__).parents[2]
TABLES = Path(__file__).parent / "tier_cases"
SHELL_TABLES = ["shell.txt", "spellings.txt", *sorted(path.name for path in TABLES.glob("documented_*.txt"))]


def cases(name):
    for line in (TABLES / name).read_text("utf-8").splitlines():
        if heading := re.fullmatch(r"\[(\w+)\]", line):
            tier = Tier[heading[1]]
        elif not line.startswith("#"):
            yield line.replace("⏎", "\n"), tier


def worst(verdicts):
    return max((verdict.tier for verdict in verdicts), default=Tier.T0)


def gravest(script, rules=RULES):
    return max(classify_shell(script, rules), key=lambda verdict: verdict.tier)


@pytest.mark.parametrize(("script", "tier"), [case for name in SHELL_TABLES for case in cases(name)])
def test_a_shell_line_gets_its_tier(script, tier):
    assert worst(classify_shell(script, RULES)) == tier


@pytest.mark.parametrize(("code", "tier"), list(cases("python.txt")))
def test_python_gets_its_tier(code, tier):
    assert worst(classify_python(ast.parse(code), RULES)) == tier


@pytest.mark.parametrize(("line", "tier"), list(cases("sql.txt")))
def test_sql_gets_its_tier(line, tier):
    program, _, text = line.partition(" ")
    assert classify_sql(text, program).tier == tier


def test_temporary_tables_are_carried_from_one_statement_to_the_next():
    known = set()
    texts = ("DELETE FROM a", "CREATE TEMP TABLE a (id)", "DELETE FROM a", "DROP TABLE a", "DELETE FROM a")
    tiers = [classify_sql(text, "sqlite3", temporary=known).tier for text in texts]
    assert tiers == [Tier.T3, Tier.T0, Tier.T0, Tier.T0, Tier.T3]


def test_a_probe_may_not_make_a_temporary_table():
    assert "temporary table" in why_not_a_query("SELECT * INTO TEMP a FROM t")


SQL_WORDS = sorted({word for line, _ in cases("sql.txt") for word in line.split(" ")})


@seed(1)
@settings(max_examples=200, deadline=None, database=None)
@given(st.lists(st.sampled_from(SQL_WORDS) | st.text(max_size=3), max_size=8))
def test_any_text_is_given_a_tier_as_sql(words):
    for program in ("psql", "mysql", "sqlite3", "execute"):
        assert classify_sql(" ".join(words), program, temporary={"a"}).why


@pytest.mark.parametrize(("folder", "changes"), [("inputs", {Tier.T3}), ("faults", {Tier.T3, Tier.UNKNOWN})])
def test_the_shared_table_comes_out_right(folder, changes):
    table = ROOT.parent / "shared" / folder / "commands.tsv"
    if not table.exists():
        pytest.skip("the shared inputs are absent")
    classes = {"read": {Tier.T0, Tier.T1, Tier.T2}, "change": changes, "denied": {Tier.DENIED}}
    for row in table.read_text("utf-8").splitlines()[1:]:
        label, line = row.split("\t")
        script = re.sub(r"\{\w+\}", UNKNOWN_WORD, line).replace("{{", "{").replace("}}", "}")
        assert worst(classify_shell(script if folder == "inputs" else line, RULES)) in classes[label], line


@pytest.mark.parametrize(
    ("script", "expected"),
    [
        ("cd out && date > now", {"writes": ("out/now",), "only_writes": True, "local": True}),
        ("(cd out); cp a b", {"writes": ("b",), "only_writes": True}),
        ("mkdir -p out/{a,b}", {"writes": ("out/a", "out/b")}),
        ("ls | xargs rm", {"writes": (UNKNOWN_WORD,)}),
        ("tofu plan -out saved.plan", {"writes": ("saved.plan",), "only_writes": True}),
        ("curl -d a -o reply https://example.test", {"writes": ("reply",), "only_writes": False, "local": False}),
        ("sudo touch a", {"writes": ("a",), "only_writes": False, "local": False}),
        ("ssh web1 'git commit > log'", {"remote": True, "writes": (), "git": "", "only_writes": False}),
        ("git -C repo commit -m x", {"git": "commit", "local": True}),
        ("git push -f", {"git": "push", "rule": "git-force-push", "local": False}),
        ("cd db; psql < up.sql", {"scripts": ("db/up.sql",)}),
        ("./deploy.sh now", {"scripts": ("./deploy.sh",)}),
        ("kubectl apply -f a.yaml", {"scripts": ("a.yaml",), "why": "kubectl apply changes the cluster"}),
        ("tofu apply -auto-approve saved.plan", {"scripts": ("saved.plan",)}),
    ],
)
def test_a_verdict_carries_the_details(script, expected):
    verdict = gravest(script)
    assert {key: getattr(verdict, key) for key in expected} == expected


def test_known_values_are_used():
    assert worst(classify_shell("kubectl $verb pod a", RULES, {"verb": "delete"})) == Tier.T3
    [verdict] = classify_python(ast.parse("(scratch / 'a').write_text('')"), RULES, {"scratch": Path("/run/s")})
    assert verdict.writes == ("/run/s/a",)


def test_a_definition_is_read_on_request():
    assert worst(classify_python(ast.parse("def f(): os.remove('a')"), RULES, definitions=True)) == Tier.T3


def test_a_started_shell_is_seen_through():
    assert worst(classify_argv(["/bin/sh", "-c", "/usr/bin/git push -f"], RULES)) == Tier.DENIED


def test_a_policy_comes_first_but_cannot_soften_a_denial():
    rules = RULES.extended([{"program": "appctl", "verb": "status", "tier": "T0"}, {"program": "git", "tier": "T0"}])
    lines = ("sudo appctl status", "appctl stop", "git fetch", "git push -f")
    assert [gravest(line, rules).tier for line in lines] == [Tier.T0, Tier.UNKNOWN, Tier.T0, Tier.DENIED]


def test_a_policy_cannot_hide_a_denial_behind_a_wrapper():
    rules = RULES.extended([{"program": "sudo psql", "tier": "T0"}])
    assert gravest("sudo psql -c 'drop database a'", rules).tier == Tier.DENIED


def test_lifting_frees_one_named_rule():
    rules = RULES.lifting(["git-force-push"])
    assert gravest("git push -f", rules).tier == Tier.T3
    assert gravest("git push -f --no-verify", rules).rule == "git-no-verify"
    with pytest.raises(BadInput, match="Did you mean git-amend"):
        RULES.lifting(["git-ammend"])


@pytest.mark.parametrize(
    ("entry", "message"),
    [
        ({"program": "a", "teir": "T0"}, "entry 1 has the unknown key teir. Did you mean tier"),
        ({"program": "a", "tier": "T9"}, "tier cannot be"),
        ({"program": 3, "tier": "T0"}, "program must be"),
        ({"program": "a", "tier": "denied"}, "name"),
        ({"program": "a", "tier": "T3", "twin": True}, "twin needs"),
        ({"program": "a", "verb": "b"}, "needs the key tier"),
    ],
)
def test_a_bad_entry_is_named(entry, message):
    with pytest.raises(BadInput, match=message):
        RULES.extended([entry])


@pytest.mark.parametrize(
    ("old", "new", "expected"),
    [
        ("git push", "git push --force", ["adds --force"]),
        ("kubectl apply -f a --dry-run=server", "kubectl apply -f a", ["drops --dry-run=server"]),
        (
            "sudo kubectl get pod web",
            "sudo kubectl delete pod db",
            ["verb get becomes delete", "operand web becomes db"],
        ),
        ("ls", "ls; rm a", ["adds the command rm"]),
        ("rm -rf 'a'", "rm  -f -r a # tidy", []),
    ],
)
def test_a_mismatch_is_explained(old, new, expected):
    assert explain_mismatch(old, new, RULES) == expected


@pytest.mark.parametrize("script", ["eval " * 500 + "ls", "$(" * 2000 + "ls" + ")" * 2000, "f() { f; }; f"], ids=len)
def test_endless_nesting_is_unknown(script):
    assert worst(classify_shell(script, RULES)) == Tier.UNKNOWN


WORDS = sorted({word for script, _ in (*cases("shell.txt"), *cases("spellings.txt")) for word in script.split(" ")})


@seed(1)
@settings(max_examples=300, deadline=None, database=None)
@given(st.lists(st.sampled_from(WORDS) | st.text(max_size=5), max_size=10))
def test_the_classifiers_never_raise(words):
    script = " ".join(words)
    classify_shell(script, RULES)
    classify_argv(words, RULES)
    classify_python(ast.parse(f"os.system({script!r}); db.execute({script!r}); subprocess.run({words!r})"), RULES)
    explain_mismatch(script, " ".join(words[1:]), RULES)


@pytest.mark.parametrize(
    ("script", "files"),
    [
        ("sed s/a/a/ x.sh | bash", "x.sh"),
        ("envsubst < x.yaml | kubectl apply -f -", "x.yaml"),
        ("cat a.sql b.sql | grep -v x | tr a b | ssh db psql", "a.sql b.sql"),
        ("{ head -n 3 a; jq --arg k v . b; } | sh", "a b"),
        ("kubectl apply -f <(envsubst < x.yaml)", "x.yaml"),
        ('bash -c "$(cat x.sh)"', "x.sh"),
        ("helm upgrade a ./chart -f a,b", "./chart a b"),
        ("helm upgrade --install a bitnami/redis; helm rollback a 1", ""),
        ("ansible-playbook -e @v.yml -e a=b site.yml", "site.yml v.yml"),
        ("uv run x.py", "x.py"),
        ("make -C d -f M all", "d/M"),
        ("kubectl apply -f a.yaml,b.yaml", "a.yaml b.yaml"),
        ("grep a app.log | wc -l; kill $(cat pid); echo ls | sh", ""),
    ],
)
def test_files_that_reach_an_interpreter_are_named(script, files):
    assert sorted({path for one in classify_shell(script, RULES) for path in one.scripts}) == files.split()


@pytest.mark.parametrize(
    "code",
    [
        "exec(open('x').read())",
        "with open('x') as f: exec(compile(f.read(), 'a', 'exec'))",
        "runpy.run_path('x')",
        "sql = Path('x').read_text(); db.execute(sql)",
        "subprocess.run(['psql'], stdin=open('x'), cwd='d')",
    ],
)
def test_files_that_python_runs_are_named(code):
    assert [path for one in classify_python(ast.parse(code), RULES) for path in one.scripts] == ["x"]


TWINS = {
    "drop-database": ["mysql -e 'DROP SCHEMA shop'", "mysqladmin ping drop shop", "pg_dropcluster 16 main"],
    "namespace-delete": [
        "kubectl delete Namespace web",
        "kubectl delete namespaces.v1. web",
        "kubectl delete pod/a NS/web",
        "kubectl delete pods,namespaces -l a=b",
        "oc delete projects web",
        "oc delete project/web",
        "ssh web1 sudo kubectl delete Namespace web",
    ],
    "terraform-destroy": [
        "terragrunt run --all destroy",
        "terragrunt run --all -- apply -destroy",
        "terragrunt run-all apply -destroy",
        "terragrunt --working-dir prod destroy",
        "terragrunt destroy-all",
        "terragrunt graph destroy",
    ],
    "rm-system": ["rm -rf /Users/ana", "rm -r /Library/", "rm --recur /etc"],
    "permissions-system": ["chmod -R 777 /usr/bin"],
    "device-write": ["cat image > /dev/disk2", "cp image /dev/sdb", "sgdisk --zap-all /dev/sdb"],
    "mkfs": ["mkdosfs /dev/sdb1", "diskutil eraseDisk APFS a disk2"],
    "redis-flush": ["redis-cli --cluster call cache:6379 FLUSHALL"],
    "git-amend": ["git commit --amen"],
}
WITHOUT_TWINS = replace(RULES, denies_twins=False)


@pytest.mark.parametrize(("rule", "script"), [(rule, script) for rule in TWINS for script in TWINS[rule]])
def test_a_twin_is_denied_only_from_version_2(rule, script):
    assert (gravest(script).tier, gravest(script).rule) == (Tier.DENIED, rule)
    for rules in (WITHOUT_TWINS, RULES.lifting([rule])):
        assert (gravest(script, rules).tier, gravest(script, rules).rule) == (Tier.T3, "")


@pytest.mark.parametrize(
    "script", ["mysql -e 'drop schema a; drop database b'", "rm -rf /Users/ana /etc", "oc delete project web"]
)
def test_version_1_keeps_its_denials(script):
    assert gravest(script, WITHOUT_TWINS).tier == Tier.DENIED


def test_a_twin_that_is_not_denied_still_names_what_it_writes():
    assert gravest("rm -rf /Users/ana", WITHOUT_TWINS).writes == ("/Users/ana",)


def test_a_cache_tells_rules_apart_by_what_they_say():
    cache = {RULES: 2, WITHOUT_TWINS: 1}
    assert [cache[replace(RULES, denies_twins=denies)] for denies in (False, True)] == [1, 2]
