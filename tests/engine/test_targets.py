"""A grant binds where a step's programs go by default, and the environment variables that it reads."""

import json

import pytest

from support import books

KUBECONFIG = """current-context: {0}
contexts:
- {{name: blue, context: {{cluster: blue, user: me}}}}
- {{name: green, context: {{cluster: green, user: me}}}}
clusters:
- {{name: blue, cluster: {{server: 'https://127.0.0.1:1/{1}'}}}}
- {{name: green, cluster: {{server: 'https://127.0.0.1:2'}}}}
users:
- {{name: me, user: {{token: s3cr3t-Zq81}}}}
"""
PROGRAMS = ("psql", "kubectl", "aws", "gcloud", "az", "docker", "tofu", "mysql", "migrate")


@pytest.fixture(autouse=True)
def _programs_that_only_note_their_call(world):
    folder = world.root / "bin"
    folder.mkdir()
    for name in PROGRAMS:
        (folder / name).write_text(f"#!/bin/sh\necho {name} >> effects.txt\n")
        (folder / name).chmod(0o755)
    world.env |= {"PATH": f"{folder}:{world.env['PATH']}", "HOME": str(world.root)}


def variable(name):
    return lambda world, value: world.env.update({name: value})


def file(path, template):
    def put(world, value):
        (world.root / path).parent.mkdir(parents=True, exist_ok=True)
        (world.root / path).write_text(template(value))

    return put


def subscription(value):
    return "\ufeff" + json.dumps({"subscriptions": [{"id": "1", "name": value, "isDefault": True}]})


def service(world, value):
    world.env["PGSERVICE"] = "shop"
    file(".pg_service.conf", "[shop]\ndbname={}\npassword=s3cr3t-Zq81\n".format)(world, value)


def script(world, value):
    file("work/go.sh", lambda _: "echo 'DELETE FROM t' | timeout 9 psql\n")(world, value)
    world.env["PGDATABASE"] = value


def module(world, value):
    file("work/ops.py", lambda _: "import os\ndef go():\n    return os.getenv('SLOT')\n")(world, value)
    world.env["SLOT"] = value


def helper(world, value):
    file("work/ops.py", lambda _: "import subprocess\ndef go():\n    subprocess.run(['psql', '-l'])\n")(world, value)
    world.env["PGDATABASE"] = value


def template(world, value):
    file("work/pod.yaml", lambda _: "namespace: ${SLOT}\n")(world, value)
    world.env["SLOT"] = value


def read_in(path, text):
    def put(world, value):
        file(f"work/{path}", lambda _: text)(world, value)
        world.env["SLOT"] = value

    return put


DELETE = '!psql -c "DELETE FROM t"'
NOTE = "\nwrite('only', read())"
CASES = {
    "libpq": (DELETE, variable("PGDATABASE")),
    "a service file": (DELETE, service),
    "subprocess": (
        "import subprocess\nsubprocess.run(['psql', '-c', 'DELETE FROM t'], check=True)",
        variable("PGHOST"),
    ),
    "in a script": ("!sh go.sh", script),
    "unknown program": ("!migrate up", variable("PGDATABASE")),
    "mysql": ("!mysql -e 'DELETE FROM t'", variable("MYSQL_HOST")),
    "context": ("!kubectl delete pod a", file(".kube/config", lambda value: KUBECONFIG.format(value, ""))),
    "server": ("!kubectl --context blue delete pod a", file(".kube/config", lambda v: KUBECONFIG.format("green", v))),
    "profile": ("!aws s3 rm s3://a/b", variable("AWS_PROFILE")),
    "region": ("!aws s3 rm s3://a/b", file(".aws/config", "[default]\nregion = {}\n".format)),
    "project": (
        "!gcloud run deploy a",
        file(".config/gcloud/configurations/config_default", "[core]\nproject = {}\n".format),
    ),
    "subscription": ("!az group create", file(".azure/azureProfile.json", subscription)),
    "docker host": ("!docker restart a", variable("DOCKER_HOST")),
    "docker context": ("!docker restart a", file(".docker/config.json", lambda v: json.dumps({"currentContext": v}))),
    "workspace": ("!tofu -chdir=infra apply", file("work/infra/.terraform/environment", str)),
    "cd": ("!cd infra && tofu apply", file("work/infra/.terraform/environment", str)),
    "cwd": (
        "import subprocess\nsubprocess.run(['tofu', 'apply'], cwd='infra', check=True)",
        file("work/infra/.terraform/environment", str),
    ),
    "inline": ("!KUBECONFIG=prod kubectl delete pod a", file("work/prod", lambda value: KUBECONFIG.format(value, ""))),
    "in a module": ("import ops\nops.go()", helper),
    "envsubst": ("!envsubst < pod.yaml | kubectl apply -f -", template),
    "getenv": ("!psql -f q.sql", read_in("q.sql", "\\getenv slot SLOT\nDELETE FROM :slot")),
    "backticks": ("!psql -f q.sql", read_in("q.sql", "\\set slot `echo $SLOT`\nDELETE FROM :slot")),
    "make": ("!make -f Makefile", read_in("Makefile", "SLOT ?= red\nall:\n\techo $(SLOT) >> effects.txt")),
    "jq": ("!jq -n env.SLOT >> effects.txt", variable("SLOT")),
    "awk": ("!awk -f a.awk >> effects.txt", read_in("a.awk", 'BEGIN { print ENVIRON["SLOT"] }')),
    "python -c": ("""!python -c 'import os; print(os.environ["SLOT"])' >> effects.txt""", variable("SLOT")),
    "python -m": ("!python -m ops >> effects.txt", module),
    "uses": ("!migrate", read_in("lib.sh", "echo $SLOT")),
    "alias": ("import ops" + NOTE, read_in("ops.py", "import os\nget = os.environ.get\nslot = lambda: get('SLOT')")),
    "default": ("import ops" + NOTE, read_in("ops.py", "import os\ndef go(env=os.environ):\n    env['SLOT']")),
    "as": ("from os import environ as e\ne['SLOT']" + NOTE, variable("SLOT")),
    "format": ("import os\n'db-{SLOT}'.format(**os.environ)" + NOTE, variable("SLOT")),
    "arithmetic": ("!sh go.sh", read_in("go.sh", "N=2; echo $((N * SLOT)) >> effects.txt")),
    "argument or": ("!sh go.sh", read_in("go.sh", "[ $# = 0 ] || SLOT=$1\necho $SLOT >> effects.txt")),
    "getopts": ("!sh go.sh", read_in("go.sh", "case $1 in\n  -s) SLOT=$2;;\nesac\necho $SLOT >> effects.txt")),
    "is set": ("!bash go.sh", read_in("go.sh", "[[ -v SLOT ]] && echo set >> effects.txt")),
    "shell=True": ("import subprocess\nsubprocess.run('echo $SLOT >> effects.txt', shell=True)", variable("SLOT")),
    "a copy": ("import os\nenv = os.environ.copy()\nenv['SLOT']" + NOTE, variable("SLOT")),
    "dollar": ("!echo $SLOT >> effects.txt", variable("SLOT")),
    "bash": ('%%bash\nSLOT=${SLOT:-x}\necho "$SLOT" >> effects.txt', variable("SLOT")),
    "environ": ("import os\nos.environ['SLOT']" + NOTE, variable("SLOT")),
    "hole": ("import os\n!echo {os.environ.get('SLOT')} >> effects.txt", variable("SLOT")),
    "local module": ("import ops\nops.go()" + NOTE, module),
}


def approved_for_blue(world, case, version):
    body, point_at = CASES[case]
    world.save([*books.head(version=version), *books.step(body, "--uses lib.sh" * (case == "uses"), rollback=body)])
    point_at(world, "blue")
    card = world.cli("plan", "tune.ipynb").out
    assert ("blue" in card.partition("Goes to:")[2].partition("Footprint")[0], "s3cr3t" in card) == (True, False), card
    world.approve()
    return lambda value: point_at(world, value)


@pytest.mark.parametrize("case", [case for case in CASES if case != "bash"])
def test_another_target_is_drift(world, case):
    approved_for_blue(world, case, 2)("green")
    drifted = world.run()
    assert (drifted.json["code"], world.effects, "green" in drifted.err) == ("drift", [], True)


@pytest.mark.kernel
def test_so_is_a_variable_of_a_bash_cell(world):
    approved_for_blue(world, "bash", 2)("green")
    assert (world.run().json["code"], world.effects) == ("drift", [])


def test_the_same_target_runs_and_the_record_names_it(world):
    approved_for_blue(world, "libpq", 2)
    assert (world.run("-o", "done.ipynb").code, world.effects) == (0, ["psql"])
    world.cli("report", "done.ipynb", "-o", "report.html")
    assert "PostgreSQL: PGDATABASE=blue" in (world.folder / "report.html").read_text()
    assert world.verify().verdict == "authentic"


def test_in_version_1_it_is_a_warning_and_an_open_item(world):
    approved_for_blue(world, "libpq", 1)("green")
    done = world.run()
    assert (done.code, world.effects) == (0, ["psql"])
    assert (
        "Step only: it found PostgreSQL: PGDATABASE=green, but it was PGDATABASE=blue when it was approved." in done.err
    )


def test_in_version_1_a_second_plan_does_not_show_the_first_one_s_target(world):
    world.save([*books.head(), *books.step(DELETE)])
    for database in ("blue", "green"):
        world.env["PGDATABASE"] = database
        assert f"PostgreSQL: PGDATABASE={database}" in world.cli("plan", "tune.ipynb").out
    assert len(world.pending()) == 1


@pytest.mark.parametrize(("version", "title"), [(1, "The target is not"), (2, "Drift: the target is not")])
def test_a_rollback_on_another_target_says_so_before_and_after(world, version, title):
    point_at = approved_for_blue(world, "libpq", version)
    run = world.run().json["run"]
    point_at("green")
    asked = world.cli("rollback", run)
    assert title in asked.out
    assert "PostgreSQL: PGDATABASE=green, but it was PGDATABASE=blue when step only ran" in asked.out
    assert world.effects == ["psql"]
    assert "its rollback found PostgreSQL: PGDATABASE=green" in world.approved("rollback", run).err


def test_a_rollback_that_is_approved_for_the_right_target_does_not_run_on_another(world):
    point_at = approved_for_blue(world, "libpq", 2)
    run = world.run().json["run"]
    assert "target is not" not in world.cli("rollback", run).out
    world.approve()
    point_at("green")
    assert (world.cli("rollback", run, "--json").json["code"], world.effects) == ("drift", ["psql"])


@pytest.mark.parametrize("body", [DELETE, "write('second', read())"])
def test_a_resume_on_another_target_says_so(world, body):
    second = [cell.replace("only", "second") for cell in books.step(body, "--separately")]
    world.save([*books.head(version=2), *books.step(DELETE), *second])
    world.env["PGDATABASE"] = "blue"
    world.cli("plan", "tune.ipynb")
    world.approve()
    run = world.run().json["run"]
    world.env["PGDATABASE"] = "green"
    world.configure(port=443)  # As a snapshot of the other database would differ.
    assert "but it was PGDATABASE=blue when step only ran" in world.cli("resume", run).out
    assert world.effects == ["psql"]


@pytest.mark.parametrize(
    ("body", "name"),
    [
        ("!kubectl --context blue delete pod a", "PGDATABASE"),
        ("!psql -c 'DELETE FROM t' -v a=$CI_JOB_ID", "CI_JOB_ID"),
        ("!psql -c 'DELETE FROM t' -v a=$API_TOKEN", "API_TOKEN"),
        ("!psql -c 'DELETE FROM t'", "PGPASSWORD"),
        ("!PGDATABASE=shop psql -c 'DELETE FROM t'", "PGDATABASE"),
        ("!for SLOT in a; do echo $SLOT | awk '{print $SLOT}' >> effects.txt; done", "SLOT"),
    ],
)
def test_what_the_step_does_not_read_and_what_differs_in_each_job_is_no_drift(world, body, name):
    world.save([*books.head(version=2), *books.step(body)])
    world.env[name] = "first-Zq81"
    card = world.cli("plan", "tune.ipynb").out
    assert name == "CI_JOB_ID" or "Zq81" not in card
    world.approve()
    world.env[name] = "second-Zq81"
    assert (world.run().code, len(world.effects)) == (0, 1)


def test_a_password_or_a_token_in_a_variable_with_a_plain_name_is_not_shown(world):
    world.save([*books.head(version=2), *books.step("!echo $DATABASE $HOOK >/dev/null")])
    world.env |= {"DATABASE": "postgresql://app:s3cr3t@db1/shop", "HOOK": "https://h/T0/x9Kq2LmZ81vBn4Rt7YpW3cDe"}
    card = world.cli("plan", "tune.ipynb").out
    assert ("@db1/shop" in card, "s3cr3t" in card, "x9Kq2" in card) == (True, False, False)


def test_the_card_says_where_a_variable_s_name_is_computed(world):
    world.save([*books.head(version=2), *books.step("import os\nos.getenv('A' + label)")])
    assert "by a computed name: `os.getenv('A' + label)`" in world.cli("plan", "tune.ipynb").out


def test_a_computed_name_in_a_local_module_is_placed_and_not_quoted(world):
    (world.folder / "lookup.py").write_text("import os\n\ndef get(name):\n    return os.getenv(name, 'Zq81')\n")
    world.save([*books.head(version=2), *books.step("import lookup\nlookup.get(label)")])
    card = world.cli("plan", "tune.ipynb").out
    assert ("by a computed name: line 4 of lookup.py" in card, "Zq81" in card) == (True, False)


def test_settings_that_cannot_be_read_stop_nothing(world):
    file(".kube/config", lambda _: "[s3cr3t: {")(world, "")
    world.save([*books.head(version=2), *books.step("!kubectl delete pod a")])
    assert "Kubernetes: its settings cannot be read" in world.cli("plan", "tune.ipynb").out


@pytest.mark.parametrize("scan", ["os.environ.items()", "os.environ"])
def test_the_card_warns_of_a_scan_of_the_environment(world, scan):
    world.save([*books.head(version=2), *books.step(f"import os\n[one for one in {scan} if 'OPS_' in one]")])
    assert "by a computed name" in world.cli("plan", "tune.ipynb").out


def test_the_card_says_where_a_target_is_chosen_at_run_time(world):
    world.save([*books.head(version=2), *books.step("!kubectl --context $(cat name) delete pod a")])
    assert "Its Kubernetes target is chosen when it runs" in world.cli("plan", "tune.ipynb").out


def test_a_variable_that_a_sourced_file_sets_is_not_said_to_be_unset(world):
    (world.folder / "cache.env").write_text("URL=redis://127.0.0.1/1\n")
    world.save([*books.head(version=2), *books.step("!source ./cache.env; echo $URL $SLOT")])
    card = world.cli("plan", "tune.ipynb").out
    assert ("$URL: not set" in card, "$SLOT: not set" in card) == (False, True)


@pytest.mark.parametrize(
    ("source", "body", "template"),
    [
        ("{env: DB}", "write(url[:2], read())", "postgresql://app:{1}@db1:5432/billing_in_{0}"),
        ("{env: DB}", "write(url[:2], read())", "host={0}.db.test dbname=shop password={1}"),
        ("{env: DB}", "write(url[:2], read())", '{{"host": "db1", "dbname": "{0}", "password": "{1}"}}'),
        ("{env: DB, scope: step}", "!psql {url}", "postgresql://app:{1}@{0}/shop"),
        ("{env: DB, scope: step, as_env: DATABASE_URL}", "!migrate", "mysql://app:{1}@{0}/shop"),
    ],
)
def test_the_address_in_a_secret_is_bound_and_its_password_is_not(world, source, body, template):
    world.save([*books.head(f"secrets:\n  url: {source}\n", version=2), *books.step(body)])
    world.env["DB"] = template.format("blue", "s3cr3t-Zq81")
    card = world.cli("plan", "tune.ipynb").out
    assert ("blue" in card.partition("Secret url:")[2].splitlines()[0], "s3cr3t" in card) == (True, False)
    world.approve()
    world.env["DB"] = template.format("green", "s3cr3t-Zq81")
    assert (world.run().json["code"], world.effects) == ("drift", [])
    world.approve()
    world.env["DB"] = template.format("green", "an0ther-Zq81")
    assert (world.run().code, len(world.effects)) == (0, 1)


def test_the_card_tells_a_secret_that_a_step_names_from_one_that_it_may_only_come_by(world):
    world.env["DB"] = "postgresql://app:s3cr3t-Zq81@db1/shop"
    lines = []
    for body in ("len(url)", "!echo psql $DB"):
        world.save([*books.head("secrets:\n  url: {env: DB}\n", version=2), *books.step(body)])
        card = world.cli("plan", "tune.ipynb").out
        lines.append(card.partition("Secret url: ")[2].splitlines()[0])
    assert lines == ["host db1, database shop", "host db1, database shop (if the step uses it)"]
    assert "$DB: <secret url>\n" in card
    world.apply()
    assert world.cli("report", world.record(), "-o", "report.md").code == 0
    went_to, _, also_bound = (world.folder / "report.md").read_text().partition("Also bound")
    assert ("Secret url" in went_to, "Secret url" in also_bound) == (False, True)


@pytest.mark.parametrize(
    ("template", "set_up"),
    [
        ("postgresql://app:PASSWORD@/shop?host=/cloudsql/acme:eu:PLACE", "value = url"),
        ('{"secret": "PASSWORD", "realm": "PLACE-86f1x41af91ab"}', "value = json.loads(url)['realm']"),
    ],
)
def test_a_place_in_a_secret_that_cannot_be_shown_is_bound_all_the_same(world, template, set_up):
    def point_at(place, password):
        world.env["DB"] = template.replace("PLACE", place).replace("PASSWORD", password)

    world.save([*books.head("secrets:\n  url: {env: DB}\n", version=2), set_up, *books.step("len(value)" + NOTE)])
    point_at("blue", "s3cr3t-Zq81")
    world.cli("plan", "tune.ipynb")
    world.approve()
    point_at("green", "s3cr3t-Zq81")
    assert (world.run().json["code"], world.effects) == ("drift", [])
    world.approve()
    point_at("green", "an0ther-Zq81")
    assert (world.run().code, world.effects) == (0, ["only"])


def test_a_secret_in_a_client_s_address_is_masked_and_bound_by_name(world):
    set_up = "import httpx\nbot = httpx.Client(base_url=f'http://127.0.0.1:1/bot{token}')"
    world.save([*books.head("secrets:\n  token: {env: BOT}\n", version=2), set_up, *books.step("bot" + NOTE)])
    world.env["BOT"] = "712345:AAHk29dLq0zXw81Tg"
    assert "bot = HTTP http://127.0.0.1:1/bot<secret token>" in world.cli("plan", "tune.ipynb").out
    world.approve()
    world.env["BOT"] = "712345:AAHk29dLq0zYv92Uh"
    assert (world.run().code, world.effects) == (0, ["only"])
    assert not any(b"k29dLq0z" in path.read_bytes() for path in world.root.rglob("*") if path.is_file())


@pytest.mark.parametrize(
    ("template", "client"),
    [
        ("cache-{}.x7k2p9.euw1.cache.test", "http.client.HTTPConnection(url)"),
        ("http://127.0.0.1:1/tenants/{}", "httpx.Client(base_url=url)"),
        ("http://bot:s3cr3t-Zq81@127.0.0.1:1/{}/Yw52m3LrQq29", "httpx.Client(base_url=url)"),
    ],
)
def test_a_secret_that_is_a_client_s_whole_address_is_masked_and_bound_by_value(world, template, client):
    set_up = f"import http.client, httpx\nclient = {client}"
    world.save([*books.head("secrets:\n  url: {env: DB}\n", version=2), set_up, *books.step("client" + NOTE)])
    world.env["DB"] = template.format("blue")
    card = world.cli("plan", "tune.ipynb").out
    assert ("<secret url>" in card, "x7k2p9" in card, "Yw52" in card) == (True, False, False)
    world.approve()
    world.env["DB"] = template.format("green")
    assert (world.run().json["code"], world.effects) == ("drift", [])


def test_the_path_of_a_web_address_that_is_a_secret_is_not_shown(world):
    world.save([*books.head("secrets:\n  hook: {env: HOOK}\n", version=2), *books.step("len(hook)")])
    world.env["HOOK"] = "https://hooks.test/services/Zq81x7Kp"
    card = world.cli("plan", "tune.ipynb").out
    assert ("Secret hook: host hooks.test" in card, "Zq81" in card) == (True, False)


@pytest.mark.parametrize(("as_env", "warns"), [("DATABASE_URL", True), ("PGPASSWORD", False)])
def test_the_card_warns_of_an_address_that_comes_only_with_the_step_and_the_record_has_it(world, as_env, warns):
    (world.folder / "url").write_text("postgresql://app:s3cr3t-Zq81@db1/shop")
    contract = f"secrets:\n  url: {{command: cat url, scope: step, as_env: {as_env}}}\n"
    world.save([*books.head(contract, version=2), *books.step("!migrate")])
    assert ("Secret url is fetched when the step runs" in world.cli("plan", "tune.ipynb").out) == warns
    world.approve()
    assert "The secret url of step only named host db1, database shop." in world.run().err


@pytest.mark.parametrize("rejected", [False, True])
def test_a_rollback_that_was_first_asked_on_the_wrong_target_is_no_accepted_drift(world, rejected):
    point_at = approved_for_blue(world, "libpq", 2)
    run = world.run().json["run"]
    point_at("green")
    world.cli("rollback", run)
    if rejected:
        world.decide("rejected")
    point_at("blue")
    card = world.cli("rollback", run, "--ask-again").out
    assert ("Drift" in card, "Unless" in card) == (False, False)
    assert (world.approved("rollback", run).code, world.effects) == (0, ["psql", "psql"])
    assert "accepted drift" not in world.cli("register").out


def test_a_sourced_default_does_not_unbind_a_variable(world):
    (world.folder / "env.sh").write_text('if [ -z "$SLOT" ]; then\nSLOT=dev\nfi\n')
    world.save([*books.head(version=2), *books.step("!. ./env.sh; echo $SLOT >> effects.txt")])
    world.env["SLOT"] = "blue"
    world.cli("plan", "tune.ipynb")
    world.approve()
    world.env["SLOT"] = "green"
    assert (world.run().json["code"], world.effects) == ("drift", [])


@pytest.mark.parametrize(("body", "effects"), [("write('only', read())", ["only"]), ("write(urls[0][:2], read())", [])])
def test_a_secret_s_address_is_bound_only_for_a_step_that_may_get_it(world, body, effects):
    world.save([*books.head("secrets:\n  url: {env: DB}\n", version=2), "urls = [url]", *books.step(body)])
    world.env["DB"] = "postgresql://app:s3cr3t-Zq81@127.0.0.1:40001/shop"
    world.cli("plan", "tune.ipynb")
    world.approve()
    world.env["DB"] = world.env["DB"].replace("40001", "40002")
    world.run()
    assert world.effects == effects
