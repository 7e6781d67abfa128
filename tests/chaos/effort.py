"""How long the seeded searches go on. `make chaos` multiplies them through CHAOS_EFFORT."""

import os


def times(usual):
    return usual * int(os.environ.get("CHAOS_EFFORT", "1"))
