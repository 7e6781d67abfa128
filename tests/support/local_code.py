"""A local module for a runbook to use, and the steps that tests of binding share."""

HELPERS = """# What the steps call.

class Host:
    def __init__(self, name):
        self.name = name

    def go(self):
        go()

def go():
    mark("approved")

def mark(text):
    with open("effects.txt", "a") as effects:
        effects.write(text + "\\n")
"""


def write(world, name, text):
    (world.folder / name).parent.mkdir(exist_ok=True)
    (world.folder / name).write_text(text)


def approve_plan(world):
    planned = world.cli("plan", "tune.ipynb")
    assert planned.code == 0, planned.text
    world.approve()
    return planned.out
