"""The runbook that is killed. Each step makes one file, and its rollback removes it.

Each writes `ATTEMPT do|undo STEP begin|end` to effects.txt. Meanwhile it keeps a long `sleep` as its child,
which stays in the process table unless nbgate ends it. The step that CHAOS_STALL names waits for that child.
"""

from chaos.cases import STEPS, WORK_SECONDS
from support import newest

ATTEMPT_VARIABLE, STALL_VARIABLE = "CHAOS_ATTEMPT", "CHAOS_STALL"
_SETUP = f"""import os, subprocess, time
from pathlib import Path

def note(text):
    with open("effects.txt", "a") as effects:
        effects.write(os.environ["{ATTEMPT_VARIABLE}"] + " " + text + "\\n")

def work(action, name):
    note(action + " " + name + " begin")
    child = subprocess.Popen(["sleep", "300"])
    time.sleep({WORK_SECONDS})
    Path("made", name).touch() if action == "do" else Path("made", name).unlink(missing_ok=True)
    time.sleep({WORK_SECONDS})
    if os.environ["{STALL_VARIABLE}"] != name:
        child.kill()
    child.wait()
    note(action + " " + name + " end")"""


def _body(style, action, name):
    if style == "python":
        return f'work("{action}", "{name}")'
    note, work = f"echo ${ATTEMPT_VARIABLE} {action} {name}", f"sleep {WORK_SECONDS}"
    change = f"{'touch' if action == 'do' else 'rm -f'} made/{name}"
    lines = [f"{note} begin >> effects.txt", f"sleep 300 & {work}", change, work]
    lines += [f'test "${STALL_VARIABLE}" = {name} || kill -KILL $!', "wait $! || true", f"{note} end >> effects.txt"]
    return "!" + "; ".join(lines) if style == "line" else "\n".join(["%%bash", *lines])


def cells(styles):
    snapshot = f'%%snapshot made\n{{name: Path("made", name).exists() for name in {STEPS}}}'
    found = ["%load_ext nbgate", newest.CONTRACT, _SETUP, snapshot]
    for name, style in zip(STEPS, styles, strict=True):
        found += [
            f"%%step {name} --changes made.{name}\n{_body(style, 'do', name)}",
            f'%%verify {name} --before fails\nassert Path("made", "{name}").exists()',
            f"%%rollback {name}\n{_body(style, 'undo', name)}",
        ]
    return found
