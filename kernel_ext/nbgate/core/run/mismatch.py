"""Explanations of how something differs from what was approved. They decide nothing: matching is exact."""

from collections.abc import Iterable, Sequence

from nbgate.core.code.python import ShellText
from nbgate.core.model.records import Kind, Notice, Request, ShellLine
from nbgate.core.run import compare
from nbgate.core.tiers import Rules, explain_mismatch
from nbgate.core.values.diff import text_diff

Lines = Iterable[ShellLine | ShellText]


def of_lines(old: Lines, new: Lines, rules: Rules) -> list[str]:
    """Return a sentence on how the new shell lines differ from the old, or none if there is nothing to say."""
    before, after = ("\n".join(line.text for line in lines) for lines in (old, new))
    found = explain_mismatch(before, after, rules) if before != after else []
    return [f"The command differs: {'; '.join(found)}."] if found else []


def of_scripts(pairs: Sequence[compare.Pair], load: compare.Load, rules: Rules) -> list[str]:
    """Return a sentence for each changed shell script, on how its commands differ."""
    lines = []
    for old, new in pairs:
        if old.kind is Kind.FILE and old.blob and new.blob and isinstance(before := load(old.blob), str):
            is_shell = old.name.endswith((".sh", ".bash")) or before.partition("\n")[0].endswith("sh")
            if is_shell and (found := explain_mismatch(before, str(load(new.blob)), rules)):
                lines.append(f"{old.name} differs: {'; '.join(found)}.")
    return lines


def of_requests(approved: Request, asked: Request, rules: Rules) -> Notice:
    """Return the notice that shows how a new request differs from one that is already approved."""
    moved = compare.moved(approved.brief.parameters, asked.brief.parameters)
    diff = [f"~ parameter {old.name}: {old.text} → {new.text}" for old, new in moved]
    lines = []
    if approved.brief.fingerprint != asked.brief.fingerprint:
        lines.append("The runbook was edited.")
    if approved.brief.policy != asked.brief.policy:
        lines.append("The policy was changed.")
    earlier = {step.id: step for step in approved.steps}
    for step in asked.steps:
        if old := earlier.get(step.id):
            diff += text_diff(old.code.source, step.code.source)
            lines += of_lines(old.shell, step.shell, rules)
            if old.in_effect and not step.in_effect:
                lines.append(f"It took step {step.id} as already in effect. This one runs it again.")
    for name in ("ticket", "emergency"):
        if (was := getattr(approved.brief, name)) != (now := getattr(asked.brief, name)):
            diff.append(f"~ {name}: {was or 'none'} → {now or 'none'}")
    if not (lines or diff):
        lines.append("It was filed for another step, person or attempt, or before a warning on this card was due.")
    return Notice(f"Request {approved.id} is approved, but for something else", "\n".join(lines), tuple(diff))


def of_replaced(old: Request, new: Request, rules: Rules, *, warning: bool) -> Notice:
    """Return the notice that names the request which a new one ends, and shows how they differ."""
    differences = of_requests(old, new, rules)
    return Notice(f"This replaces request {old.id}", differences.text, differences.diff, warning)
