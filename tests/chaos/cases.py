"""What one case does. All of it follows from the seed and the case's number."""

import random
from dataclasses import dataclass

STEPS = ("a", "b", "c", "d")
WORK_SECONDS = 0.02  # A step works this long before its change, and again after it.

# What the harness waits for, how often it is chosen, and the longest delay from there to the kill.
_MILESTONES = {
    "spawned": (4, 1.0),
    "opened": (4, 0.1),
    "requested": (3, 0.1),
    "decided": (4, 0.03),
    "reserved": (38, 3 * WORK_SECONDS),
    "settled": (17, 0.01),
    "measured": (22, 0.01),
    "stopped": (8, 0.03),
}
_PER_STEP = ("reserved", "settled", "measured")
_KILLED_TWICE = 0.1
_STALLED = 0.5


@dataclass(frozen=True)
class Kill:
    victim: str  # "kernel" or "runner"
    milestone: str  # A type of event, or "spawned" for the kernel's process.
    nth: int
    delay: float
    stalls: bool = False  # Whether the step then goes on until it is killed, as a long one does.

    def __str__(self):
        after = f"{self.milestone} {self.nth}{', stalled' * self.stalls}"
        return f"the {self.victim}, {self.delay * 1000:.0f} ms after {after}"


@dataclass(frozen=True)
class Case:
    number: int
    ledger: str
    way_on: str  # "resume" or "rollback"
    styles: tuple[str, ...]  # How each step is written.
    kills: tuple[Kill, ...]  # A second one hits the resume or the rollback.

    def __str__(self):
        return f"case {self.number} ({self.ledger}, {self.way_on}; kill {', then '.join(map(str, self.kills))})"


def draw(seed, number):
    """Ledger, victim and way on take turns, so that even a few cases hold each of them."""
    chance = random.Random(f"{seed}/{number}")
    kills = [_kill(chance, ("kernel", "runner")[number // 2 % 2], len(STEPS))]
    if chance.random() < _KILLED_TWICE:
        kills.append(_kill(chance, chance.choice(("kernel", "runner")), 1))
    styles = tuple(chance.sample(("python", "python", "line", "script"), len(STEPS)))
    way_on = ("resume", "rollback")[(number + number // 2 + number // 4) % 2]
    return Case(number, ("sqlite", "postgresql")[number % 2], way_on, styles, tuple(kills))


def _kill(chance, victim, steps):
    (milestone,) = chance.choices(list(_MILESTONES), [weight for weight, _ in _MILESTONES.values()])
    nth = chance.randint(1, steps) if milestone in _PER_STEP else 1
    delay = chance.uniform(0, _MILESTONES[milestone][1])
    return Kill(victim, milestone, nth, delay, milestone == "reserved" and chance.random() < _STALLED)
