"""What a person sees of a page that the extension keeps in step."""

import contextlib

from playwright.sync_api import expect

from support.world import until

_NOTEBOOK = "window.jupyterapp.shell.currentWidget"


def reload(lab):
    lab.page.reload()
    lab.ready(status=None)


def reload_and_miss_the_widgets(lab):
    """Reload as on a slow line, where the page's first request for the kernel's widgets is not answered in time."""
    lab.page.add_init_script(
        """const send = WebSocket.prototype.send;
        WebSocket.prototype.send = function (data) {
            const text = typeof data === "string" ? data : new TextDecoder().decode(data);
            if (sessionStorage.slow && text.includes("request_states")) delete sessionStorage.slow;
            else send.call(this, data);
        };"""
    )
    lab.page.evaluate("() => { sessionStorage.slow = 'yes'; }")
    reload(lab)
    lab.page.wait_for_function("() => !sessionStorage.slow")


def label(lab, cell):
    """The role and the state that are drawn on the cell with this id, wherever the page is scrolled to."""
    node = f"{_NOTEBOOK}.content.widgets.find(one => one.model.id === id).node"
    data = lab.page.evaluate(f"id => ({{...{node}.dataset}})", cell)
    return " · ".join(data[key] for key in ("nbgateRole", "nbgateState") if key in data)


def shows_label(lab, cell, text):
    until(lambda: label(lab, cell) == text)


def outputs(lab):
    """The outputs that a save would write, as text, by cell id."""
    cells = lab.page.evaluate(f"() => {_NOTEBOOK}.context.model.toJSON().cells")
    return {cell["id"]: str(cell.get("outputs", [])) for cell in cells}


def holds(lab, text):
    until(lambda: any(text in one for one in outputs(lab).values()))


def in_view(*locators):
    for locator in locators:
        expect(locator).to_be_in_viewport(ratio=0.9)


def badge(lab, text):
    """The head of the last card that has this badge."""
    return lab.page.locator(".jp-Notebook .nbgate-card:visible").get_by_text(text, exact=True).last


def says(lab, word):
    """Wait until the browser's title has this word in front, or none."""
    until(lambda: lab.page.title().startswith(f"[{word}] ") if word else not lab.page.title().startswith("["))


def saved_verdict(lab):
    lab.save()
    return lab.world.verify(lab.world.runbook)


def shows_card(lab, text, button):
    """Wait until a live card's top is in view, and its button too if the window is high enough for both."""
    head, below = badge(lab, text), lab.button(button).last
    expect(below).to_be_visible()
    in_view(head)
    window = lab.page.locator(".jp-Notebook .jp-WindowedPanel-outer").bounding_box()
    if below.bounding_box()["y"] - head.bounding_box()["y"] < window["height"] - 60:
        in_view(below)


def restart_kernel(lab):
    lab.page.evaluate(f"async () => {{ await {_NOTEBOOK}.sessionContext.restartKernel(); }}")
    lab.ready()


@contextlib.contextmanager
def cut_off(lab):
    """In the block the page hears nothing from the kernel or the server. Then it connects again."""
    kernel = f"{_NOTEBOOK}.sessionContext.session.kernel"
    lab.page.route("**/nbgate/**", lambda route: route.abort())
    lab.page.evaluate(f"() => {{ {kernel}._ws.onmessage = null; }}")
    yield
    lab.page.unroute("**/nbgate/**")
    lab.page.evaluate(f"() => {{ {kernel}._ws.close(4000); }}")
