"""`NOTEBOOK.STATUS.md`: a run's standing for someone who will not open the notebook."""

import re

from nbgate.core.run import next_commands, outcome
from nbgate.core.run.machine import Run
from nbgate.core.wording import Wording
from nbgate.views import closeout, report
from nbgate_widgets.card import Card, Code, Text, Tone, facts, section
from nbgate_widgets.markdown import to_markdown

VERSION = "1"


def front_matter(run: Run) -> dict[str, str]:
    """Return the keys that `nbgate check status` compares. The rest of the file is for people."""
    return {
        "nbgate_status": VERSION,
        "run": run.id,
        "status": str(run.route),
        "disposition": str(outcome.disposition(run)),
        "fingerprint": run.brief.fingerprint,
    }


def read_front_matter(text: str) -> dict[str, str]:
    """Return the keys at the top of a status file, or none if it has no front matter."""
    found = re.match(r"\s*---\s*\n(.*?)\n---", text, re.DOTALL)
    return dict(re.findall(r"(?m)^(\w+): *(.*?) *$", found[1])) if found else {}


def status_file(run: Run, wording: Wording) -> str:
    """Render the whole status file as Markdown."""
    summary = facts(
        ("Status", run.route),
        ("Since then", report.links(run)),
        ("Plan", run.opened.path),
        ("Fingerprint", run.brief.fingerprint),
        ("Undone" if run.undoes else "Completed", ", ".join(outcome.completed(run)) or "none"),
        ("Remaining", ", ".join(outcome.remaining(run)) or "none"),
    )
    proofs = [Text(f"Step {step.id}: {report.proofs(step) or step.status}".replace("\n", "; ")) for step in run.started]
    commands = wording.texts(next_commands.for_the_record(run))
    next_command = [Code("\n".join(commands))] if commands else []
    decision = [closeout.final_gate(run, wording)]
    if why := outcome.reason(run):
        decision.append(Text(why))
    blocks = (
        summary,
        *report.failure(run),
        section("Validation", *proofs, *closeout.health_table(run)),
        section("Closeout decision", *decision),
        section("Recovery attempts", *closeout.recoveries(run)),
        section("Open items", *closeout.open_items(run)),
        section("Next command", *next_command),
    )
    head = "".join(f"{key}: {value}\n" for key, value in front_matter(run).items())
    return f"---\n{head}---\n\n{to_markdown(Card(run.route, report.headline(run), Tone.PLAIN, blocks))}"
