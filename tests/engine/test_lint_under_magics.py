"""Lint reads what stands under `%%time` and the like as the cell's own code, as the kernel does."""

import pytest

from support import books


@pytest.mark.parametrize("magic", ["%%time", "%%capture\n%%time"])
@pytest.mark.parametrize(
    ("body", "fault"),
    [
        ("assert read()", ""),
        ("read()['port'] == 80", ""),
        ("print('fine')", "tests nothing"),
        ("assert (read(), 'it is empty')", "is always true"),
        ("read()['port'] == 81\nassert read()", "is thrown away"),
    ],
)
def test_a_verification_under_a_magic_is_linted_as_any_other(world, magic, body, fault):
    world.save([*books.head(), *books.step("write('only', read())", verify=f"{magic}\n{body}")])
    done = world.cli("lint", world.runbook.name)
    assert (done.code != 0) == bool(fault)
    assert fault in done.text
