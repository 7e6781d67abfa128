"""What a policy demands, in words."""

from nbgate.core.model.records import Requirement
from nbgate.core.policy import windows
from nbgate.core.policy.rules import Demands, Policy, Scope, Subject, mismatches
from nbgate.core.times import show_moment
from nbgate_widgets.card import Card, Section, Text, Tone, facts


def demanded(requirement: Requirement) -> str:
    lines = [" and ".join(quorum.describe() for quorum in requirement.quorums)]
    lines[0] += ", signed" * requirement.signed + ", not by the requester" * (not requirement.self_approval)
    lines += [f"Within the window {windows.describe(window)}" for window in requirement.windows]
    lines += [f"Not from {show_moment(f.start)} to {show_moment(f.end)}: {f.reason}" for f in requirement.freezes]
    return "\n".join(lines)


def _stated(entry: Scope, keys: tuple[str, ...]) -> str:
    usual = Demands()
    return ", ".join(f"{key} = {getattr(entry, key)}" for key in keys if getattr(entry, key) != getattr(usual, key))


def _entry(name: str, entry: Scope, subject: Subject, set_aside: bool) -> Text:
    reasons = ["this is an emergency"] if set_aside else list(mismatches(entry, subject))
    if reasons:
        return Text(f"{name} does not apply: {' and '.join(reasons)}.")
    own = Demands.__struct_fields__[len(Scope.__struct_fields__) :]
    demands = _stated(entry, own) if isinstance(entry, Demands) else ""
    because = _stated(entry, Scope.__struct_fields__) or "every runbook"
    return Text(f"{name} applies, as it is for {because}.{f' It sets {demands}.' if demands else ''}", Tone.WARN)


def explanation(policy: Policy, subject: Subject) -> Card:
    settings, demands = policy.content.settings, policy.demands(subject)
    entries = [_entry(f"Rule {n}", one, subject, subject.emergency) for n, one in enumerate(settings.rule, 1)]
    entries += [_entry(f"Freeze {n}", one, subject, subject.emergency) for n, one in enumerate(settings.freeze, 1)]
    entries += (
        [_entry("[emergency]", settings.emergency, subject, False)] if settings.emergency and subject.emergency else []
    )
    rows = facts(
        ("Policy", policy.digest[:16] or "none"),
        ("Needs", demanded(policy.requirement(subject))),
        ("Also", "\n".join(dict.fromkeys(policy.unmet(subject, "", has_target=False)))),
        ("Sign-off", "By another person." * (subject.emergency or any(one.independent_verifier for one in demands))),
        ("Lifted", ", ".join([*settings.lift, *(name for one in demands for name in one.lift)])),
    )
    why = Section("Why", tuple(entries) or (Text("There is no rule, so the default holds."),))
    return Card("POLICY", f"{subject.runbook}, risk {subject.risk}", Tone.PLAIN, (rows, why))
