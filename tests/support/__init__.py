"""What the tests, the killed runs and the benchmarks share."""

import os

# They approve whatever is open, so they must never find the ledger, policy or key of whoever runs them.
for name in [name for name in os.environ if name.startswith("NBGATE_")]:
    del os.environ[name]
