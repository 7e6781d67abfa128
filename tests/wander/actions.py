"""What the operator does next. It is mostly what makes sense, since a run must get somewhere to get lost there."""

from wander import runbook


def choose(rng, sitting):
    """Return the next action."""
    driver = sitting.driver
    cells, buttons, busy, asked = driver.cells(), driver.buttons(), driver.is_busy(), sitting.asked()
    code = [place for place, cell in enumerate(cells) if cell.type == "code"]
    anywhere = rng.choice([len(cells), rng.randint(0, len(cells)), rng.randint(len(cells) // 2, len(cells))])
    choices = [
        (1 if busy else 8, ["run_all"]),
        (1 if busy else 8, ["run", _next_place(sitting.done, code)]),
        (2, ["run", rng.choice(code)]),
        (3, ["type", anywhere, rng.choice(runbook.LOOKS)]),
        (2, ["type", anywhere, rng.choice(runbook.COMMANDS)]),
        (0.7, ["type", anywhere, runbook.CHANGE]),
        (0.3, ["add", anywhere, rng.choice(runbook.LOOKS[:2])]),
        (1.5, _edit(rng, cells, code)),
        (4, ["save"]),
        (2, ["reload"]),
        (1.5, ["restart"]),
        (1.5, ["pause"]),
        (3 if busy else 0.3, ["interrupt"]),
        (8 * bool(sitting.held()), ["wait"]),
        (4 * bool(asked), ["decide", "approved"]),
        (0.5 * bool(asked), ["decide", "rejected"]),
    ]
    for weight, label in ((16, "Approve"), (1.5, "Reject"), (3, "Review all"), (2, "Pause"), (5, "Resume")):
        if any(one.startswith(label) for one in buttons):
            choices.append((weight, ["click", label, rng.choice([1, 1, 2])]))
    weights, actions = zip(*choices, strict=True)
    return rng.choices(actions, weights)[0]


def _next_place(done, code):
    """Shift+Enter goes on below the cell that ran last."""
    last = next((action[1] for action in reversed(done) if action[0] in ("run", "type")), -1)
    return next((place for place in code if place > last), code[0])


def _edit(rng, cells, code):
    """Mend the faulty step, change a parameter, type over a look, or add a comment or take it away again."""
    faulty = [place for place in code if runbook.FAULT in cells[place].source]
    editable = [place for place in code if not cells[place].source.startswith(("%nbgate", "%load_ext", "%%runbook"))]
    place = rng.choice([rng.choice(editable), *faulty])
    source = cells[place].source
    if place in faulty:
        source = source.replace(runbook.FAULT, runbook.MENDED)
    elif source in runbook.LOOKS:
        source = rng.choice(runbook.LOOKS)
    elif source.startswith("workers"):
        source = source.replace("8", "9") if "8" in source else source.replace("9", "8")
    else:
        source = source.removesuffix("\n# why") if source.endswith("# why") else f"{source}\n# why"
    return ["edit", place, source]
