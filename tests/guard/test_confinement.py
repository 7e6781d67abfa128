"""The programs of a read-only cell cannot write, and the kernel and the steps stay free."""

import os
import subprocess
import sys
from pathlib import Path

import psutil
import pytest

from nbgate.core.runbook.headers import split_header
from nbgate.execution.confinement import databases, denials, landlock, programs, unavailable
from nbgate.rules import builtin_rules
from support import books
from support.books import FIRST
from support.world import COVERAGE_VARIABLE, program, until

confining = pytest.mark.skipif(bool(unavailable()) and not os.environ.get("CI"), reason="Landlock is unavailable")
WAITING, REFUSED = 10, 11


@pytest.fixture(autouse=True)
def _own_cache(world):
    world.env["XDG_CACHE_HOME"] = str(world.root / "cache")
    world.env.pop(COVERAGE_VARIABLE, None)  # A confined Python could not write its measurements.
    script(world, "fix.sh", "echo fixed >> effects.txt")


def script(world, name, text, shell="/bin/sh"):
    (world.folder / name).write_text(f"#!{shell}\n{text}\n")
    (world.folder / name).chmod(0o755)


def plan(world, *cells, version=2):
    world.save([*books.head(version=version), *cells, *FIRST])
    return world.run()


@pytest.fixture
def bystander():
    with subprocess.Popen(["sleep", "300"]) as process:
        yield process
        process.kill()


@pytest.mark.parametrize(
    ("written", "marked"),
    [
        ("x = 1", '%%observe --read-only "REASON"'),
        ("%%observe", '%%observe --read-only "REASON"'),
        ("%%snapshot a  --ignore '\"x y\".z' ", '%%snapshot a --ignore \'"x y".z\' --read-only "REASON"'),
        ("%%verify b --within=3s # it's slow", '%%verify b --within=3s --read-only "REASON" # it\'s slow'),
    ],
)
def test_the_line_to_paste_keeps_the_options(written, marked):
    header = split_header(written)[0]
    assert header.with_read_only() == marked
    assert split_header(marked)[0].read_only == "REASON"


@pytest.mark.parametrize("body", ["!touch marker", "getattr(Path('marker'), 'tou' + 'ch')()"], ids=["lint", "run"])
def test_a_refusal_shows_a_line_that_works(world, body):
    line = '%%snapshot more --timeout 1m --read-only "REASON"'
    assert f"`{line}`" in plan(world, f"%%snapshot more --timeout 1m\n{body}\n1", version=1).json["reason"]
    assert not (world.folder / "marker").exists()
    assert plan(world, f"{line}\n{body}\n1", version=1).code == WAITING
    assert (world.folder / "marker").exists()


@confining
def test_a_blocked_script_is_a_refusal_with_the_way_on(world):
    done = plan(world, "%%check sane --timeout 1m\n!./fix.sh")
    assert (done.code, done.json["code"], world.effects) == (REFUSED, "forbidden", [])
    assert "a write to effects.txt was blocked" in done.json["reason"]
    assert '`%%check sane --timeout 1m --read-only "REASON"`' in done.json["reason"]


@confining
def test_a_script_that_goes_on_after_a_denial_gets_a_note(world):
    script(world, "sloppy.sh", "./fix.sh\necho done")
    assert (plan(world, "%%observe\n!./sloppy.sh").code, world.effects) == (WAITING, [])
    assert "effects.txt was blocked" in world.record().read_text()


def test_a_failure_of_its_own_stays_one(world):
    script(world, "no.sh", "echo 'me@host: Permission denied (publickey).' >&2; exit 3")
    assert "exit status 3" in plan(world, "%%observe\n!./no.sh").json["reason"]
    (world.folder / "no.sh").chmod(0o644)
    assert "exit status 126" in plan(world, "%%observe\n!./no.sh").json["reason"]


@pytest.mark.parametrize(("header", "version"), [("%%observe", 1), ("%%observe --read-only 'a marker'", 2)])
def test_version_1_and_a_marked_cell_are_not_confined(world, header, version):
    assert (plan(world, f"{header}\n!./fix.sh", version=version).code, world.effects) == (WAITING, ["fixed"])


@confining
def test_steps_and_the_kernel_stay_free(world):
    step = books.step("import os\n!./fix.sh\nos.system('./fix.sh')\n!test -z ${{PGOPTIONS-}}${{NBGATE_BROKER-}}")
    world.env.pop("PGOPTIONS", None)
    world.save([*books.head(version=2), "%%observe\n!./fix.sh 2>/dev/null || true", *step])
    assert world.apply().code == 0
    assert world.effects == ["fixed", "fixed"]


@confining
@pytest.mark.parametrize(
    "read", ["kill -0 $$", "flock app.json true", "cat app.json > {scratch}/copy", "ls /proc/$$/fd"]
)
def test_a_read_that_runs_outside_does_not_take_a_script_along(world, read):
    assert plan(world, f"%%observe\n!{read}").code == WAITING
    assert (plan(world, f"%%observe\n!{read}; ./fix.sh").code, world.effects) == (REFUSED, [])


@pytest.fixture
def sudo(world):
    """A stand-in that fails as the real one does, where privileges cannot be gained."""
    if "NoNewPrivs:\t1" in Path("/proc/self/status").read_text():
        pytest.skip("no process can gain privileges here")
    (world.folder / "bin").mkdir()
    script(world, "bin/sudo", 'grep -q "^NoNewPrivs:.0" /proc/self/status || exit 1\nexec "$@"')
    world.env["PATH"] = f"{world.folder}/bin:{world.env['PATH']}"


@confining
@pytest.mark.usefixtures("sudo")
def test_sudo_works_for_a_known_read_and_for_nothing_else(world):
    script(world, "look.sh", "echo piped | sudo cat - app.json\nsudo grep -q nothing app.json; echo status $?")
    reads = "a = !sudo cat app.json\nb = !./look.sh\nassert b == ['piped', a[0] + 'status 1'], b"
    assert plan(world, f"%%observe\n{reads}").code == WAITING
    done = plan(world, "%%observe\n!sudo ./fix.sh")
    assert (done.code, world.effects) == (REFUSED, [])
    assert "sudo cannot work where writes are blocked" in done.json["reason"]


@confining
@pytest.mark.usefixtures("sudo")
def test_a_read_that_runs_outside_ends_with_its_script(world):
    following = ["tail", "-f", str(world.folder / "app.json")]
    script(world, "follow.sh", f"sudo {' '.join(following)} > $1 &\nuntil test -s $1; do sleep 0.01; done; kill $!")
    assert plan(world, "%%observe\n!./follow.sh {scratch}/out").code == WAITING
    assert until(lambda: not any(one.info["cmdline"] == following for one in psutil.process_iter(["cmdline"])), 30)


def test_the_shims_add_no_program_and_keep_their_place(world):
    (world.folder / "nbgate.toml").write_text('[[command]]\nprogram = "absent"\ntier = "T0"\n')
    script(world, "find.sh", 'command -v chmod >> "$XDG_CACHE_HOME/found"; ! command -v absent')
    assert [plan(world, "%%observe\n!./find.sh").code for _ in range(2)] == [WAITING, WAITING]
    assert len(set((world.root / "cache/found").read_text().split())) == 1


@confining
@pytest.mark.parametrize("shell", ["/bin/sh", "/bin/bash"])
def test_a_script_learns_whether_a_process_runs(world, bystander, shell):
    script(world, "alive.sh", f"kill -0 {bystander.pid} && ! kill -0 99999999", shell)
    assert plan(world, "%%observe\n!./alive.sh").code == WAITING


@confining
def test_a_script_signals_only_its_own_children(world, bystander):
    if landlock.gaps():
        pytest.skip("this Landlock does not scope signals")
    script(
        world, "stop.sh", f"sleep 9 & kill $! || exit 0\nkill -0 {bystander.pid} && kill {bystander.pid}", "/bin/bash"
    )
    done = plan(world, "%%observe\n!./stop.sh")
    assert (done.code, bystander.poll()) == (REFUSED, None)
    assert "a signal to another process" in done.json["reason"]


@confining
def test_a_preview_script_writes_its_one_file(world):
    script(world, "make.sh", "echo planned > $1")
    for target, code, left in [("other", REFUSED, []), ("plan.out", WAITING, ["plan.out"])]:
        world.save([*books.head(version=2), f"%%preview first --produces plan.out\n!./make.sh {target}", *FIRST])
        assert world.run().code == code
        assert [name for name in ("other", "plan.out") if (world.folder / name).exists()] == left


def test_a_repair_may_write_in_the_working_folder(world):
    assert plan(world, "%%check made\n!test -d out", "%%recover made\n!mkdir out").code == WAITING
    assert (world.folder / "out").is_dir()


def test_a_policys_program_is_judged_inside_a_script(world):
    (world.folder / "bin").mkdir()
    script(world, "bin/fleet", 'echo "$1" >> "$XDG_CACHE_HOME/sent"')
    script(world, "look.sh", "fleet list; fleet drain; true")
    world.env["PATH"] += f":{world.folder}/bin"
    (world.folder / "nbgate.toml").write_text('[[command]]\nprogram = "fleet"\nverb = "drain"\ntier = "T3"\n')
    done = plan(world, "%%observe\n!./look.sh")
    assert (done.code, (world.root / "cache/sent").read_text()) == (REFUSED, "list\n")
    assert "`fleet drain` changes something" in done.json["reason"]


@pytest.mark.service
@pytest.mark.parametrize(
    "call",
    [
        *("hostname new", "hostnamectl set-hostname new", "timedatectl set-ntp off", "firewall-cmd --reload"),
        *("iptables-restore", "ifconfig none0 down", "route del none", "swapoff none", "modprobe none", "renice 1 0"),
        *("systemd-run true", "poweroff", "halt", "crictl rm none", "nerdctl rm none", "amtool silence add a=b"),
        *("http POST :1/a", "nc 127.0.0.1 1", "mail nobody", "mariadb-admin shutdown", "keydb-cli del a"),
        *("bao kv put a b=c", "bao token revoke a", "bao write db/roles/a b=c", "date -s never"),
    ],
)
def test_each_program_that_the_rules_know_is_judged_in_a_script(world, call):
    (world.folder / "bin").mkdir()
    script(world, f"bin/{call.split()[0]}", 'echo ran >> "$XDG_CACHE_HOME/sent"')  # In front of the real one.
    script(world, "fix.sh", f"echo 'del a' | {call}; true")
    world.env["PATH"] = f"{world.folder}/bin:{world.env['PATH']}"
    assert (plan(world, "%%observe\n!./fix.sh").code, (world.root / "cache/sent").exists()) == (REFUSED, False)


@pytest.mark.service
@pytest.mark.parametrize(
    "cell",
    ["!./curl.sh", "!./redis.sh", "!./sql.sh", "import helpers\nhelpers.hook()", "import helpers\nhelpers.curl()"],
)
def test_a_refusal_keeps_no_secret_that_only_a_script_knows(world, cell):
    (world.folder / "word").write_text(secret := "Zq81hunterXkey77")
    script(world, "curl.sh", 'curl -X POST -H "Authorization: Bearer $(cat word)" http://127.0.0.1:1/')
    script(world, "redis.sh", 'redis-cli -p 1 -a "$(cat word)" del flag')
    script(world, "sql.sh", """psql -p 1 -c "ALTER ROLE app PASSWORD '$(cat word)'\"""")
    (world.folder / "helpers.py").write_text(
        "import pathlib, subprocess, urllib.request as web\ndef word(): return pathlib.Path('word').read_text()\n"
        "def hook(): web.urlopen('http://127.0.0.1:1/services/T01/' + word(), b'hi')\n"
        "def curl(): subprocess.run(['curl', '-d', word(), 'http://127.0.0.1:1/'])"
    )
    program("curl"), program("redis-cli"), program("psql")
    done = plan(world, f"%%observe\n{cell}")
    assert (done.code, "changes something" in done.json["reason"], secret in done.text) == (REFUSED, True, False)
    holders = [one.name for one in world.root.rglob("*") if one.is_file() and secret.encode() in one.read_bytes()]
    assert holders == ["word"]


@confining
@pytest.mark.service
@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("look.sh", "tr a b 2>/dev/null < /proc/$PID/environ; true"),
        ("look.sh", 'if [ ! -e "/proc/$PID/exe" ]; then echo gone; fi'),
        ("look.sh", "find /proc/$PID/fd/ -exec ./fix.sh {} + 2>/dev/null; true"),
        ("x.py", "import os, psutil\nprint(psutil.Process(int(os.environ['PID'])).as_dict(['environ']))"),
    ],
)
def test_a_script_that_cannot_see_another_process_is_refused(world, bystander, name, text):
    world.env["PID"] = str(bystander.pid)
    script(world, name, text)
    done = plan(world, f"%%observe\n!{sys.executable if name == 'x.py' else 'sh'} {name}")
    assert (done.code, "other processes are hidden" in done.json["reason"]) == (REFUSED, True), done.err


@confining
def test_a_moved_cache_does_not_keep_the_private_folder(world):
    script(world, "lint.sh", 'mkdir "$RUFF_CACHE_DIR" && echo "$RUFF_CACHE_DIR" > "$XDG_CACHE_HOME/where"')
    assert plan(world, "%%observe\n!./lint.sh").code == WAITING
    assert not Path((world.root / "cache/where").read_text().strip()).exists()


@confining
@pytest.mark.parametrize("module", ["py_compile", "compileall"])
def test_python_can_check_that_a_file_compiles(world, module):
    (world.folder / "ops.py").write_text("x = 1")
    assert plan(world, f"%%observe\n!{sys.executable} -m {module} ops.py").code == WAITING


def test_without_landlock_scripts_run_and_clients_are_still_judged(world, monkeypatch):
    monkeypatch.setattr(landlock, "unavailable", lambda: "only Linux has Landlock")
    script(world, "both.sh", "./fix.sh; chmod 600 app.json")
    mode = (world.folder / "app.json").stat().st_mode
    assert (plan(world, "%%observe\n!./both.sh").code, world.effects) == (REFUSED, ["fixed"])
    assert (world.folder / "app.json").stat().st_mode == mode


def test_a_cache_that_cannot_be_made_does_not_stop_the_shims(world):
    world.env["XDG_CACHE_HOME"] = str(world.folder / "app.json" / "cache")
    script(world, "hide.sh", "chmod 600 app.json")
    assert "`chmod … app.json` changes" in plan(world, "%%observe\n!./hide.sh").json["reason"]


def test_a_name_that_was_imported_too_early_cannot_start_a_script(world):
    done = plan(world, f"%%observe\nimport {os.name} as early\ngetattr(early, 'system')('./fix.sh')")
    assert (done.code, world.effects) == (REFUSED, [])
    assert "Call it as os.system" in done.json["reason"]


def test_a_timeout_ends_the_program_of_os_system(world):
    script(world, "slow.sh", "echo $$ > $XDG_CACHE_HOME/pid; exec sleep 100")
    assert "timed out" in plan(world, "%%observe --timeout 0.3s\nimport os\nos.system('exec ./slow.sh')").json["reason"]
    with pytest.raises(ProcessLookupError):
        os.kill(int((world.root / "cache/pid").read_text()), 0)


@pytest.mark.parametrize(("version", "code", "effects"), [(1, WAITING, ["imported"]), (2, REFUSED, [])])
def test_what_a_local_module_writes_on_import_counts_from_version_2(world, version, code, effects):
    (world.folder / "outer.py").write_text("import inner")
    (world.folder / "inner.py").write_text("with open('effects.txt', 'a') as file: file.write('imported')")
    assert (plan(world, "import outer", version=version).code, world.effects) == (code, effects)


def test_pycache_and_an_installed_library_stay_free(world, monkeypatch):
    monkeypatch.setattr(sys, "dont_write_bytecode", False)
    (world.folder / "site-packages").mkdir()
    (world.folder / "site-packages/library.py").write_text("import os\nos.system('./fix.sh')\nos.mkdir('made')")
    (world.folder / "mine.py").write_text("import sys\nsys.path.append(sys.path[0] + '/site-packages')\nimport library")
    assert (plan(world, "import mine").code, world.effects) == (WAITING, ["fixed"])
    assert (world.folder / "made").is_dir()
    assert list(world.folder.glob("__pycache__/mine.*"))


@pytest.mark.parametrize(
    ("line", "path"),
    [
        ("./fix.sh: 2: cannot create out: Permission denied", "out"),
        ("fix.sh: line 2: out: Permission denied", "out"),
        ("rm: cannot remove 'a b': Permission denied", "a b"),
        ("mkdir: cannot create directory \u2018a/b\u2019: Permission denied", "a/b"),
        ("mv: cannot move 'a' to 'b': Permission denied", "b"),
        ("sed: couldn't open temporary file ./sedX1: Permission denied", "./sedX1"),
        ("PermissionError: [Errno 13] Permission denied: 'out'", "out"),
        ("Error: open out.json: permission denied", "out.json"),
        ('nginx: [emerg] open() "run/pid" failed (13: Permission denied)', "run/pid"),
        ("ERROR:  permission denied for table orders", ""),
        ("git@host: Permission denied (publickey).", ""),
        ("cat: /proc/1/environ: Permission denied", ""),
        ("dial unix /run/docker.sock: connect: permission denied", ""),
        ("cat: free: Permission denied", ""),
    ],
)
def test_a_denial_is_told_from_other_complaints(world, monkeypatch, line, path):
    monkeypatch.chdir(world.folder)
    assert denials.find(line, "free".__eq__) == (f"a write to {path} was blocked ({line})" if path else "")


@pytest.mark.parametrize("own", [{}, {"PGOPTIONS": "-c search_path=app"}])
def test_the_users_own_options_are_kept(own):
    session = databases.read_only_libpq(databases.read_only_libpq(own))
    assert session["PGOPTIONS"] == f"{own.get('PGOPTIONS', '')} -c default_transaction_read_only=on".strip()
    assert databases.plain_libpq(session) == own


def test_a_name_that_is_trusted_outside_is_never_one_that_runs_code():
    known = programs.known()
    assert not known.outside & known.run_code
    assert all(builtin_rules().of(name) for name in known.databases | known.privileged)


POOLS = """import multiprocessing, helpers
with multiprocessing.get_context({method!r}).Pool(1) as pool:
    assert pool.map(abs, [-1]) == [1]
    pool.apply(helpers.fix)"""


@confining
@pytest.mark.kernel
def test_workers_are_confined_in_a_read_only_cell_and_free_in_a_step(world, opened):
    (world.folder / "helpers.py").write_text("def fix():\n    with open('effects.txt', 'a') as f: f.write('fixed\\n')")
    pools = [POOLS.format(method=method) for method in ("fork", "spawn", "forkserver")]
    step = books.step("\n".join(pools))
    kernel = opened([*books.head(version=2), *step])
    for stage, effects in enumerate([[], ["fixed"] * 3]):
        for body in pools:
            assert "read-only" in kernel.run(f"%%observe\n{body}").error, body
        assert world.effects == effects
        if not stage:
            kernel.approve_step(step[0])
            kernel.run(step[1])


@confining
@pytest.mark.kernel
@pytest.mark.parametrize("method", ["spawn", "fork"])
def test_a_step_is_told_why_a_pool_from_set_up_cannot_write(world, method):
    (world.folder / "helpers.py").write_text("def fix():\n    open('effects.txt', 'a').close()")
    set_up = f"import multiprocessing, helpers\npool = multiprocessing.get_context({method!r}).Pool(1)"
    world.save([*books.head(version=2), set_up, *books.step("pool.apply(helpers.fix)")])
    assert "start them in the step" in world.apply().json["reason"]
    assert not (world.folder / "effects.txt").exists()


@confining
@pytest.mark.kernel
def test_a_bash_cell_is_confined_and_doctor_says_so(world):
    done = plan(world, "%%observe\n%%bash\necho looking > /dev/stderr\n./fix.sh")
    assert (done.code, done.json["code"], world.effects) == (REFUSED, "forbidden", [])
    assert "confinement: Landlock keeps" in world.cli("doctor").out


@pytest.mark.kernel
def test_doctor_says_where_the_system_cannot_confine(world, monkeypatch):
    monkeypatch.setattr(landlock, "unavailable", lambda: "only Linux has Landlock")
    done = world.cli("doctor")
    assert (done.code, "confinement: none, since only Linux has Landlock" in done.out) == (0, True)


@pytest.mark.kernel
def test_a_step_may_hand_the_wrapped_functions_to_a_pool(world):
    body = "import multiprocessing, os\nwith multiprocessing.Pool(1) as pool:\n    pool.map(os.system, ['./fix.sh'])"
    world.save([*books.head(version=2), *books.step(body)])
    assert (world.apply().code, world.effects) == (0, ["fixed"])


@pytest.mark.kernel
def test_a_forked_worker_ends_when_it_is_told_to(world):
    body = (
        "import multiprocessing, time\nfork = multiprocessing.get_context('fork')\nup = fork.Event()\n"
        "worker = fork.Process(target=lambda: (up.set(), time.sleep(30)))\nworker.start()\nup.wait()\n"
        "worker.terminate()\nworker.join()\nwrite(str(worker.exitcode), read())"
    )
    world.save([*books.head(version=2), *books.step(body)])
    assert (world.apply().code, world.effects) == (0, ["-15"])
