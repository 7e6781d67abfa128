"""The runbook that is wandered about. Each step counts a setting up, so that every repeat shows."""

from support import books

STEPS = ("first", "slow", "last")
BY_HAND = "by hand"
FAULT, MENDED = "1 / 0  # mend me", "pass  # mended"
SETUP = """import json, os, time
from pathlib import Path

def read():
    return json.loads(Path("app.json").read_text())

def note(line):
    with open("effects.txt", "a") as effects:
        effects.write(line + "\\n")

def count(name, by=1):
    Path("app.tmp").write_text(json.dumps({**read(), name: read()[name] + by}))
    os.replace("app.tmp", "app.json")

def take_long():
    os.makedirs(f"held-{os.getpid()}")
    try:
        while os.path.isdir(f"held-{os.getpid()}"):
            time.sleep(0.01)
    finally:
        if os.path.isdir(f"held-{os.getpid()}"):
            os.rmdir(f"held-{os.getpid()}")"""
LOOKS = ("!cat app.json", "print(sorted(read()))", "read()['nothing']", "!grep nothing app.json")
COMMANDS = ("%nbgate status", "%nbgate note seen", "%nbgate new", "%nbgate pause", "%nbgate resume")
CHANGE = f"%%step by-hand\nopen('effects.txt', 'a').write('start {BY_HAND}\\n')"


def _step(name, before="", after=""):
    body = [f'note("start {name}")', before, f'count("{name}")', f'note("change {name}")', f'print("{name}")', after]
    return [
        f"%%step {name} --changes conf.{name}\n" + "\n".join(filter(None, body)),
        f'%%verify {name} --before fails\nassert read()["{name}"] == baseline["conf"]["{name}"] + 1',
        f'%%rollback {name}\ncount("{name}", baseline["conf"]["{name}"] - read()["{name}"])',
    ]


def cells(rng):
    """The slow step takes long before or after its change, and the last one may fail until it is mended."""
    slow = _step("slow", **{rng.choice(["before", "after"]): "take_long()"})
    last = _step("last", before=rng.choice(["", FAULT]))
    head = [SETUP if cell == books.SETUP else cell for cell in books.head(version=2)]
    return [*head, *_step("first"), books.Prose("Now the slow one."), *slow, *last]
