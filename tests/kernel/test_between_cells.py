"""What reaches a kernel while no cell runs, or beside one: people elsewhere, stray clicks, and VS Code's own code."""

import contextlib
import sqlite3
import time

import pytest

from nbgate.runs import actions, leases
from nbgate.runs.journals import RunJournal
from support import books
from support.books import FIRST, SECOND, TWO_STEPS

pytestmark = pytest.mark.kernel

# What ipykernel does after a click, here at the end of each later cell.
PUTS_A_PARENT_BACK = """_kernel = get_ipython().kernel
def _finish(parent, metadata, reply, earlier=_kernel.get_parent("shell")):
    _kernel.set_parent([], earlier, channel="shell")
    return metadata
_kernel.finish_metadata = _finish"""
# VS Code's `executeSilently` sends these, and no cell id. The code below is of the kinds that it sends.
HIDDEN = {"silent": False, "store_history": False, "stop_on_error": False, "allow_stdin": True}
NAMES_THE_FILE = '__vsc_ipynb_file__ = "/somewhere/tune.ipynb"\n%config Completer.use_jedi = False'
WIDGETS = "try:\n    import ipywidgets as _w\n    print('version ' + _w.__version__)\n    del _w\nexcept:\n    pass"
VARIABLES = """def _types(names):
    import builtins, json
    builtins.print(json.dumps({name: type(globals()[name]).__name__ for name in names}))

_names = %who_ls
_types(_names)
del _types, _names"""
COMPLETES = """def _complete():
    import threading, time
    handle = display({"application/x-answer": ""}, raw=True, display_id=True)

    def answer():
        time.sleep(0.1)
        handle.update({"application/x-answer": "workers"}, raw=True)

    threading.Thread(target=answer, daemon=True).start()

_complete()"""


def saved(world, kernel, cells=None):
    result = world.verify(kernel.save_as(world.root / "saved.ipynb", cells))
    return result.verdict, result.run and result.run.route


def test_an_idle_kernel_stops_a_paused_run_and_follows_it_afterwards(world, opened):
    kernel = opened(TWO_STEPS)
    kernel.approve_step(FIRST[0])
    verify = kernel.run(FIRST[1])
    journal = RunJournal(world.home, world.state().id)
    kernel.run("print('a look that is deleted afterwards')")
    kernel.run(WIDGETS, **HIDDEN)
    with contextlib.closing(sqlite3.connect(world.home.address)) as holder:
        holder.execute("BEGIN IMMEDIATE")  # The pause is postponed, and the kernel finds the ledger locked.
        actions.pause(journal, "enough for tonight")
    kernel.until(lambda: "PARTIAL" in verify.text)
    assert not leases.alive(world.home.ledger, journal.id)
    assert saved(world, kernel) == ("authentic", "PARTIAL")
    actions.close(world.home, journal.id, "left as it is")
    kernel.until(lambda: "left as it is" in verify.text)
    assert saved(world, kernel) == ("authentic", "PARTIAL")
    assert (kernel.run(SECOND[0]).status, world.effects) == ("error", ["first"])


def test_the_page_follows_an_attestation_after_the_ledger_was_away(world, opened):
    kernel = opened([*books.head(), *FIRST, "%%manual tell --external\nTell the customer."])
    kernel.approve_step(FIRST[0])
    kernel.run_each(FIRST[1:])
    last = kernel.run(world.cells[-1])
    assert saved(world, kernel) == ("authentic", "NEEDS_REVIEW")
    away = world.home.path.rename(world.root / "away")
    assert "ledger" in kernel.run("%nbgate status").error
    time.sleep(0.5)  # For a look between cells to fail too.
    away.rename(world.home.path)
    actions.attest(RunJournal(world.home, world.state().id), "tell", "done by phone")
    kernel.until(lambda: "done by phone" in last.text)
    assert saved(world, kernel) == ("authentic", "DONE")


def test_hidden_code_gets_its_answers_and_leaves_no_trace_and_stray_clicks_leave_none(world, opened):
    kernel = opened(books.ONE_STEP)
    before = world.home.ledger.lines(world.state().id)
    assert kernel.run(NAMES_THE_FILE, **HIDDEN).status == "ok"
    assert kernel.run(WIDGETS, **HIDDEN).text.startswith("version 8")
    assert '"workers": "int"' in kernel.run(VARIABLES, **HIDDEN).text
    assert kernel.run("workers * 2", **HIDDEN).text == "16"
    assert kernel.run(COMPLETES, **HIDDEN).outputs[0]["data"] == {"application/x-answer": "workers"}
    for code in ("1 / 0", "write('hidden', {})", "!touch effects.txt", FIRST[0], "%nbgate pause"):
        assert kernel.run(code, **HIDDEN | {"allow_stdin": False}).status == "error"
    assert kernel.run("write('silent', {})", silent=True).status == "error"
    assert (world.home.ledger.lines(world.state().id), world.pending(), world.effects) == (before, [], [])

    step = kernel.send(FIRST[0])
    button = kernel.button("Approve")
    kernel.comm("a widget of the last kernel", {"method": "request_state"})
    unknown = kernel.client.session.msg("comm_open", {"comm_id": "x", "target_name": "unknown", "data": {}})
    kernel.client.shell_channel.send(unknown)
    for _ in range(2):
        kernel.comm(button, {"method": "custom", "content": {"event": "click"}})
    assert "No such comm" not in kernel.wait(step).text
    kernel.run(VARIABLES, **HIDDEN)
    kernel.run_each(FIRST[1:])
    kernel.run(VARIABLES, **HIDDEN)
    result = world.verify(kernel.save_as(world.root / "saved.ipynb"))
    assert (result.verdict, result.run.route, world.effects) == ("authentic", "DONE", ["first"])
    assert [one for one in result.run.shown.values() if one.key] == []


def test_a_cell_is_reported_idle_though_a_late_click_has_put_an_earlier_parent_back(opened):
    kernel = opened(books.ONE_STEP)
    assert kernel.run(PUTS_A_PARENT_BACK).status == "ok"
    sent = kernel.send("1")
    kernel.until(lambda: sent.reply)
    kernel.until(lambda: sent.idle, seconds=30)
    assert sent.status == "ok"
