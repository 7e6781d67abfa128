"""The ways in which a stock notebook reports success after a failure."""

import psutil
import pytest

from support import books
from support.frontend import Frontend
from support.world import World, until

pytestmark = pytest.mark.kernel


@pytest.fixture(scope="module")
def kernel(tmp_path_factory):
    world = World(tmp_path_factory.mktemp("shell"))
    world.save([*books.head(), *books.FIRST])
    frontend = Frontend(world)
    frontend.run_each(books.head())
    yield frontend
    world.close()


def fails(kernel, body, options=""):
    """The error of a body that must not get past its failure."""
    sent = kernel.run(f"%%observe {options}\n{body}")
    assert not any("WENT ON" in output.get("text", "") for output in sent.outputs)
    return sent.error


@pytest.mark.parametrize("line", ["!false", "x = !false", "%sx false", "%system false", "%ls /no/such"])
def test_a_failed_command_fails_its_cell(kernel, line):
    assert "exit status" in fails(kernel, f"{line}\nprint('WENT ON')")


def test_a_failure_early_in_a_pipe_counts(kernel):
    assert "exit status 1" in fails(kernel, "!false | cat")


@pytest.mark.parametrize("magic", ["%%bash", "%%sh", "%%script bash", "%%capture\n%%bash", "%%time\n%%bash"])
def test_a_script_stops_at_its_first_failure(kernel, magic):
    assert "exit status 1" in fails(kernel, f"{magic}\nx=$(false; true)\necho WENT ON")


@pytest.mark.parametrize("call", ["import sys; sys.exit(0)", "raise SystemExit", "exit()"])
def test_exit_zero_is_a_failure(kernel, call):
    assert "failure whatever the code" in fails(kernel, f"{call}\nprint('WENT ON')")


def test_an_unknown_name_never_leaves_a_half_expanded_line(kernel):
    assert "exit status" in fails(kernel, "a = 'x'\n!echo WENT ON pre/$a/$typo/end")
    assert "'typo' is not defined" in fails(kernel, "!echo WENT ON pre/{a}/{typo}/end")


def test_values_are_quoted(kernel):
    sent = kernel.run("%%observe\nv = 'a  b; echo $HOME *'\ndef f(w):\n    !printf '[%s]' {w} \"$v\"\nf(v)")
    assert sent.text == "[a  b; echo $HOME *]" * 2


@pytest.mark.parametrize("line", ["!read x", "input('sure?')", "import getpass; getpass.getpass()"])
def test_a_prompt_fails_at_once(kernel, line):
    assert fails(kernel, f"{line}\nprint('WENT ON')")


def test_a_coroutine_that_is_never_awaited_is_a_failure(kernel):
    assert "never ran" in fails(kernel, "import asyncio\nasyncio.sleep(0)")


@pytest.mark.parametrize(
    "body", ["!yes | head -1 && echo end", "%%bash\nx=$(yes | cat | head -1)\ntrue && yes 2>&1 | head -1\necho end"]
)
def test_sigpipe_is_no_failure(kernel, body):
    assert kernel.run(f"%%observe\n{body}").text.split() == ["y", "end"]


def test_ok_exit_and_the_journal(kernel):
    assert kernel.run("%%observe --ok-exit 0,3\nout = !echo a; echo b >&2; exit 3\nout, _exit_code").text.endswith(
        "(['a'], 3)"
    )
    assert kernel.world.events("shellran")[-1]["status"] == 3


@pytest.mark.parametrize(
    "body",
    [
        "%%bash\ngrep absent app.json\necho WENT ON",
        "!false; echo WENT ON",
        "!(exit 1); echo WENT ON",
        "!true && (false; echo WENT ON)",
        "!for a in 1 2; do false; done",
        "%%bash\nf() { false; echo WENT ON; }\nf",
        "%%bash\ntrap 'echo oh' ERR\nif true; then false; echo WENT ON; fi",
    ],
)
def test_an_accepted_status_never_hides_the_rest_of_a_script(kernel, body):
    assert "before its end" in fails(kernel, body, "--ok-exit 0,1")


@pytest.mark.parametrize(
    "script",
    [
        "grep absent app.json | cat",
        "true\ngrep absent <<END\na\nEND\n# done",
        "false || exit $?\necho no",
        "(cd .; false) > /dev/null",
        "if false; then true; elif true; then true; false; else true; fi",
        "case a in b) ;; a) false;; esac",
        "exit 1",
    ],
)
def test_the_status_at_the_end_is_accepted(kernel, script):
    assert kernel.run(f"%%observe --ok-exit 1\n%%bash\n{script}").status == "ok"


@pytest.mark.parametrize("options", ["-e", "-eu", "-x", "-o pipefail", "-euo pipefail -s a"])
def test_bash_takes_its_usual_options(kernel, options):
    sent = kernel.run(f"%%observe\n%%bash {options}\necho a")
    assert (sent.status, "+ echo a" in sent.text) == ("ok", options == "-x")


@pytest.mark.parametrize("value", ["(a for a in [0])", "sleep(0)", "read", "run(['false'])", "read and True"])
def test_an_assert_on_what_is_always_true_fails(kernel, value):
    assert "always true" in fails(kernel, f"from asyncio import sleep\nfrom subprocess import run\nassert {value}")


def test_a_builtin_does_not_fill_the_braces_of_another_language(kernel):
    assert kernel.run("""%%observe\n!echo 'up{id!="a"}' | awk '/x/{next} {print}'""").text == 'up{id!="a"}\n'


def gone(pid):
    try:
        return psutil.Process(pid).status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True


@pytest.mark.parametrize(("ending", "options"), [("wait", "--timeout 500ms"), ("true", "")])
def test_no_orphans(kernel, ending, options):
    sent = kernel.run(f"%%observe {options}\n!sleep 300 & echo $!; {ending}")
    assert until(lambda: gone(int(sent.outputs[0]["text"])), 10)


def test_output_is_live_and_a_killed_kernel_leaves_no_orphan(opened):
    kernel = opened(books.ONE_STEP)
    sent = kernel.send("%%observe\n!sleep 300 & echo $!; wait")
    kernel.until(lambda: sent.outputs)
    kernel.manager.provisioner.process.kill()
    assert until(lambda: gone(int(sent.outputs[0]["text"])), 10)


@pytest.mark.parametrize(
    ("body", "message"),
    [
        ("print(read())", "tested nothing"),
        ("!echo checking\nlen([])", "tested nothing"),
        ("for host in []:\n    assert host", "tested nothing"),
        ("out = !cat app.json\nout.grep('absent')", "tested nothing"),
        ("read()['port'] == 1", "last line is False"),
        ("assert read()['port'] > workers * 20, 'too low'", "too low\nassert 80 > 160\n  where 80 = read()['port']"),
        ("assert read() == {**read(), 'port': 1}", "~ value.port: 1 → 80"),
    ],
)
def test_a_check_passes_only_by_testing(world, opened, body, message):
    world.save([*books.head(), f"%%check it\n{body}", *books.FIRST])
    kernel = Frontend(world)
    kernel.run_each(books.head())
    assert message in kernel.run(world.cells[6]).error
    assert kernel.run(books.FIRST[0]).status == "error"
    assert (world.effects, world.pending()) == ([], [])


def test_a_gigabyte_of_output_keeps_memory_flat_and_the_notebook_small(world, opened):
    cells = [*books.head(), *books.step("for _ in range(500): print('x' * 10**6)\n!yes | head -c 500000000")]
    kernel = opened(cells)
    process, peak = psutil.Process(kernel.manager.provisioner.process.pid), 0
    before = process.memory_info().rss
    sent = kernel.send(cells[-3])
    world.approve()
    while not sent.reply:
        kernel.pump()
        peak = max(peak, process.memory_info().rss)
    assert "1,000,000,500 bytes in all" in kernel.wait(sent).text
    kernel.run(cells[-2])
    assert peak - before < 250e6
    assert world.record().stat().st_size < 1e6
