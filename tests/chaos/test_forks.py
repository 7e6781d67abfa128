"""A step makes processes of its own."""

import pytest

from support import books

pytestmark = pytest.mark.own_process

FORKS = """
import multiprocessing, os, signal, subprocess, sys
from IPython.display import display
ends = []
for how in ["exit", "words", "raise", "shell", "fall"]:
    if not (child := os.fork()):
        break
    ends.append(os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]))
if child:
    write(str(ends), read())
    for method in ("spawn", "forkserver"):
        with multiprocessing.get_context(method).Pool(1) as pool:
            pool.map(abs, [1])
    stubborn = subprocess.Popen(["sleep", "600"], preexec_fn=lambda: signal.signal(signal.SIGTERM, signal.SIG_IGN))
    log = open("parent.txt", "w")
    log.write("flushed")
elif how == "exit":
    log = open("child.txt", "w")
    log.write("flushed")
    display("from the child")
    sys.exit(3)
elif how == "words":
    sys.exit("gave " + "up")
elif how == "raise":
    raise ValueError("in the " + "child")
elif how == "shell":
    !touch shell.txt
"""


def test_a_forked_child_ends_with_its_cell_and_the_kernel_exits_in_order(world):
    world.save([*books.head(), *books.step(FORKS)])
    world.apply()
    assert (world.effects, (world.folder / "shell.txt").exists()) == (["[3, 1, 1, 0, 0]"], True)
    assert [(world.folder / name).read_text() for name in ("child.txt", "parent.txt")] == ["flushed", "flushed"]
    assert (len(world.events("settled")), world.events("shellran"), world.state().failure) == (1, [], None)
    record = world.record().read_text()
    assert ("gave up" in record, "ValueError: in the child" in record) == (True, True)
    assert world.verify().verdict == "authentic"
