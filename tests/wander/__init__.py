"""A seeded operator who wanders about a runbook's page: `PYTHONPATH=tests python -m wander --seeds 1-200`.

`actions` chooses what to do, `advice` follows the page to an end, and `checks` says what must hold throughout. They
see the page only through a `driver.Driver`, of which `page` is the one at the kernel's protocol.
"""
