"""What a policy demands, in words."""

from nbgate.core.model.records import Requirement
from nbgate.core.policy import windows
from nbgate.core.policy.rules import Demands, Policy, Scope, Subject, mismatches
from nbgate.core.times import show_moment
from nbgate_widgets.card import Card, Section, Text, Tone, facts


def demanded(requirement: Requirement) -> str:
    """Describe the approvals, windows and freezes of a requirement, on one line for each."""
    lines = [" and ".join(quorum.describe() for quorum in requirement.quorums)]
    if requirement.signed:
        lines[0] += ", signed"
    if not requirement.self_approval:
        lines[0] += ", not by the requester"
    lines += [f"Within the window {windows.describe(window)}" for window in requirement.windows]
    lines += [f"Not from {show_moment(f.start)} to {show_moment(f.end)}: {f.reason}" for f in requirement.freezes]
    return "\n".join(lines)


def _non_default_settings(entry: Scope, keys: tuple[str, ...]) -> str:
    usual = Demands()
    return ", ".join(f"{key} = {getattr(entry, key)}" for key in keys if getattr(entry, key) != getattr(usual, key))


def _explain_entry(name: str, entry: Scope, subject: Subject, *, set_aside: bool) -> Text:
    """Say whether one entry of the policy applies to the subject, and why."""
    reasons = ["this is an emergency"] if set_aside else list(mismatches(entry, subject))
    if reasons:
        return Text(f"{name} does not apply: {' and '.join(reasons)}.")
    demand_keys = Demands.__struct_fields__[len(Scope.__struct_fields__) :]  # Those that it adds to Scope's.
    demands = _non_default_settings(entry, demand_keys) if isinstance(entry, Demands) else ""
    because = _non_default_settings(entry, Scope.__struct_fields__) or "every runbook"
    return Text(f"{name} applies, as it is for {because}.{f' It sets {demands}.' if demands else ''}", Tone.WARN)


def explanation(policy: Policy, subject: Subject, version: int) -> Card:
    """Draw what the policy demands of a runbook, and which of its entries apply."""
    settings, demands = policy.content.settings, policy.demands(subject)
    entries = [
        _explain_entry(f"Rule {n}", one, subject, set_aside=subject.emergency) for n, one in enumerate(settings.rule, 1)
    ]
    entries += [
        _explain_entry(f"Freeze {n}", one, subject, set_aside=subject.emergency)
        for n, one in enumerate(settings.freeze, 1)
    ]
    if settings.emergency and subject.emergency:
        entries.append(_explain_entry("[emergency]", settings.emergency, subject, set_aside=False))
    needs_signoff = subject.emergency or any(one.independent_verifier for one in demands)
    rows = facts(
        ("Policy", policy.digest[:16] or "none"),
        ("Needs", demanded(policy.requirement(subject))),
        ("Also", "\n".join(dict.fromkeys(policy.unmet(subject, "", has_target=False, version=version)))),
        ("Sign-off", "By another person." if needs_signoff else None),
        ("Lifted", ", ".join([*settings.lift, *(name for one in demands for name in one.lift)])),
    )
    why = Section("Why", tuple(entries) or (Text("There is no rule, so the default holds."),))
    return Card("POLICY", f"{subject.runbook}, risk {subject.risk}", Tone.PLAIN, (rows, why))
