"""The ways on that a notebook shows, taken there as they are printed."""

import re

from support import books


def test_through_a_freeze_an_attestation_and_a_close(world, opened):
    manual, failing = "%%manual told\nThe team knows.", books.step("write('only', read())\n1 / 0")
    world.cli("freeze", "--reason", "an incident")
    kernel = opened([*books.head(), *books.FIRST, manual, *failing])
    refused = kernel.run(books.FIRST[0]).text
    assert (bool(re.search(r"nbgate unfreeze.*\n +Run All\n", refused)), world.effects) == (True, [])
    world.cli("unfreeze")
    status = kernel.run("%nbgate status").text
    assert (bool(re.search("Next: +Run All", status)), "unfreeze" in status) == (True, False)

    kernel.run_each(books.head())
    kernel.approve_step(books.FIRST[0])
    kernel.run_each(books.FIRST[1:])
    waiting = kernel.send(manual)
    kernel.button("Attest")
    kernel.manager.interrupt_kernel()
    assert kernel.run(kernel.wait(waiting).error.partition("attests: ")[2]).status == "ok"
    assert list(world.state().closeout.attested) == ["told"]

    kernel.run(manual)
    [close] = re.findall("%nbgate close .*", kernel.approve_step(failing[0]).text)
    world.cli("freeze", "--reason", "a second incident")
    kernel.shows("a second incident")  # That is why the failure card has lost its buttons.
    assert kernel.run(close).status == "ok"
    assert (world.effects, list(world.home.ledger.lock_holders())) == (["first", "only"], [])
