import pytest
import requests

from support.books import ONE_STEP
from support.hub import PASSWORD, jupyterhub
from support.lab import Lab
from support.sidebar import Sidebar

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
        Sidebar(lab).says("Waiting for approval")
        url, token = hub.start_server("second")

        def call(route, token, **arguments):
            body = {"path": "", "arguments": {"request": world.request().id, **arguments}}
            headers = {"Authorization": f"token {token}"}
            return requests.post(f"{url}/nbgate/panel/{route}", json=body, headers=headers, timeout=120)

        shown = call("review", token).json()["shown"]
        assert (call("decide", lab.token, action="approve", shown=shown).status_code, world.effects) == (403, [])
        assert call("decide", token, action="approve", shown=shown).ok
        Sidebar(lab).says("Done")
    run = world.state()
    assert (run.opened.operator, run.grant.approval.by, run.grant.self_approved) == ("asker", "second", False)
