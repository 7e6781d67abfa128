import pytest
from playwright.sync_api import expect

from support.books import ONE_STEP
from support.hub import PASSWORD, jupyterhub
from support.lab import Lab

pytestmark = pytest.mark.service


def test_on_a_hub_people_go_by_the_hub_s_names(world, browser):
    world.save(ONE_STEP)
    with jupyterhub(world, "asker", "second") as hub:
        lab = Lab(world, browser, server=(world.folder, *hub.start_server("asker")))
        lab.page.goto(f"{lab.url}/lab/tree/{world.runbook.name}")
        lab.page.get_by_label("Username").fill("asker")
        lab.page.get_by_label("Password").fill(PASSWORD)
        lab.page.get_by_role("button", name="Sign in").click()
        lab.ready()
        lab.run_all()
        assert world.request().request.requester == "asker"
        lab.button("Approve").click()
        expect(lab.card("DONE")).to_be_attached()
        assert world.state().opened.operator == "asker"
