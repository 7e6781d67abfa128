"""The driver for JupyterLab with the extension. Scripts read the page and scroll it. All else is clicks and keys."""

import contextlib
import functools
import tempfile
import time
from pathlib import Path

from playwright.sync_api import Error, sync_playwright

from nbgate.runs.kernel_link import FromKernel, KernelLink
from support.lab import CHROMIUM_FLAGS, SharedLab
from support.sidebar import Sidebar
from support.world import World, program
from wander.driver import SeenCell
from wander.sitting import Failure
from wander.traffic import Traffic

_PATIENCE_SECONDS = 60
_NOTEBOOK = "window.jupyterapp.shell.currentWidget"
_BUTTONS = ".jp-Notebook .nbgate-panel button:enabled"
_LOOK = f"""() => {{
    const text = (output, node) => {{
        if ("application/vnd.jupyter.widget-view+json" in output.data)
            return [...node?.querySelectorAll(".nbgate-card") ?? []].map(card => card.textContent).join(" ");
        const plain = output.toJSON();
        return String(plain.text ?? plain.evalue ?? plain.data?.["text/plain"] ?? "");
    }};
    const cells = {_NOTEBOOK}.content.widgets;
    const texts = ({{model, outputArea}}) => Array.from(
        {{length: model.outputs?.length ?? 0}}, (_, i) => text(model.outputs.get(i), outputArea.widgets[i]?.node));
    return {{
        cells: cells.map(one => ({{
            id: one.model.id,
            type: one.model.type,
            source: one.model.sharedModel.source,
            text: texts(one).join("\\n"),
            has_error: one.model.outputs?.toJSON().some(output => output.output_type === "error") ?? false,
            prompt: one.model.executionCount ?? null,
        }})),
        buttons: [...document.querySelectorAll("{_BUTTONS}")].filter(b => b.checkVisibility()).map(b => b.textContent),
        has_a_star: cells.some(one => one.model.executionState === "running"),
        dialog: document.querySelector(".jp-Dialog")?.innerText ?? "",
    }};
}}"""
_ON_SCREEN = """nodes => nodes.some(node => {
    const box = node.getBoundingClientRect();
    return node.contains(document.elementFromPoint(box.x + box.width / 2, box.y + box.height / 2));
})"""


@contextlib.contextmanager
def one_server(root):
    """Yield what opens a page for any world below this folder."""
    chromium = program("chromium", "chromium-browser", "google-chrome")
    with sync_playwright() as playwright, contextlib.closing(World(Path(tempfile.mkdtemp(dir=root)))) as host:
        browser = playwright.chromium.launch(executable_path=chromium, args=CHROMIUM_FLAGS)
        lab = SharedLab(host, browser, root, extension=True)
        yield functools.partial(BrowserPage, lab, Path(host.env["JUPYTER_RUNTIME_DIR"]))


def _action(method):
    """A click that cannot be made is a failure of the sequence, and the page may have changed after any."""

    @functools.wraps(method)
    def act(self, *arguments):
        try:
            method(self, *arguments)
        except Error as error:
            raise Failure(f"The page does not allow {method.__name__}{arguments}: {error}") from error
        finally:
            self._seen = None

    return act


class BrowserPage:
    def __init__(self, lab, runtime, world):
        self._lab, self._page, self._seen = lab, lab.page, None
        self._page.set_default_timeout(_PATIENCE_SECONDS * 1000)
        self._traffic = Traffic(lab.page)
        world.cleanups.append(self._traffic.close)
        lab.visit(world)
        world.cleanups.append(lambda: self._page.keyboard.press("Escape"))  # A failure may leave a dialog open.
        kernel = self._page.evaluate(f"() => {_NOTEBOOK}.sessionContext.session.kernel.id")
        self._connection_file = runtime / f"kernel-{kernel}.json"
        self._traffic.connect(self._connection_file)
        self.panel = Sidebar(lab).open()
        self.catch_up()

    # Looking

    def listen(self):
        self._page.wait_for_timeout(80)
        self._traffic.listen()
        self._seen = None

    def until(self, condition, otherwise):
        deadline = time.monotonic() + _PATIENCE_SECONDS
        while not condition():
            if time.monotonic() > deadline:
                raise Failure(otherwise)
            self.listen()

    def _look(self):
        self._seen = self._seen or self._page.evaluate(_LOOK)
        return self._seen

    def cells(self):
        return [SeenCell(**cell) for cell in self._look()["cells"]]

    def buttons(self):
        return self._look()["buttons"]

    def dialog(self):
        """The text of a dialog of Jupyter's, if one is open."""
        return self._look()["dialog"]

    def is_busy(self):
        return bool(self._traffic.unfinished) or self._look()["has_a_star"]

    def is_waiting(self):
        note = KernelLink(self._connection_file).read(FromKernel)
        return bool(note.cell and not note.cell.ended and any(card in str(note.cell.outputs) for card in note.cards))

    def document(self):
        return self._page.evaluate(f"() => {_NOTEBOOK}.context.model.toJSON()")

    def catch_up(self):
        """Wait until the panel has asked the server anew, and has its answer."""
        with self._answer("POST", "/nbgate/panel$"):
            pass
        self.listen()

    def panel_text(self):
        return " ".join(self.panel.node.inner_text().split())

    def offers(self, which="button"):
        """The labels of the run panel's buttons."""
        buttons = self.panel.node.locator(f":is(.nbgate-now, .nbgate-buttons) {which}:enabled")
        return [label.removesuffix("…") for label in buttons.all_inner_texts()]

    def first_offer(self):
        return next(iter(self.offers(".nbgate-first")), "")

    def shows_the_first_offer(self):
        return self.panel.node.locator(".nbgate-first:enabled").evaluate_all(_ON_SCREEN)

    def shows_a_waiting_card(self):
        card = self._page.locator(".jp-Notebook .nbgate-panel", has=self._page.locator("button:text-is('Reject')"))
        badge = card.get_by_text("APPROVAL NEEDED").or_(card.get_by_text("HELD BACK"))
        return badge.or_(card.locator("button")).evaluate_all(_ON_SCREEN)

    # Acting

    @contextlib.contextmanager
    def _answer(self, method, path):
        since = len(self._traffic.calls)
        yield
        self.until(lambda: self._traffic.has_answered(method, path, since), f"The page makes no call to {path}.")

    @contextlib.contextmanager
    def _sending(self):
        since = len(self._traffic.sent)
        yield
        self.until(lambda: len(self._traffic.sent) > since, "The page sends nothing to the kernel.")

    def _select(self, place):
        self._page.mouse.move(640, 400)
        self._page.mouse.wheel(0, 1)  # The page holds a new card in view until a person scrolls.
        script = f"""async place => {{
            const notebook = {_NOTEBOOK}.content;
            await notebook.scrollToItem(place, "start").catch(() => undefined);
            await notebook.widgets[place].ready;
            return notebook.widgets[place].node.querySelector(".jp-InputPrompt");
        }}"""
        self._page.evaluate_handle(script, place).as_element().click(position={"x": 30, "y": 8})
        self._is_in(place, "command")

    def _is_in(self, place, mode):
        script = f"""([place, mode]) => {{
            const {{activeCellIndex, activeCell, mode: now}} = {_NOTEBOOK}.content;
            return activeCellIndex === place && now === mode && activeCell.node.contains(document.activeElement);
        }}"""
        self._page.wait_for_function(script, arg=[place, mode])

    def _has_typed(self, place, source):
        self._seen = None
        self.until(lambda: self.cells()[place].source == source, f"Cell {place} has not taken what was typed.")

    def _toolbar(self, command):
        self._page.locator(f".jp-NotebookPanel-toolbar [data-command='notebook:{command}']").click()

    @_action
    def run_all(self):
        with self._sending():
            self._lab.run_all()

    @_action
    def run(self, place):
        cell = self.cells()[place]
        self._select(place)
        with self._sending() if cell.type == "code" and cell.source.strip() else contextlib.nullcontext():
            self._page.keyboard.press("Shift+Enter")

    @_action
    def add(self, place, source):
        is_last = place == len(self.cells())
        self._select(place - is_last)
        self._page.keyboard.press("b" if is_last else "a")
        self._is_in(place, "command")
        self._page.keyboard.press("Enter")
        self._is_in(place, "edit")
        self._page.keyboard.type(source)
        self._has_typed(place, source)

    @_action
    def edit(self, place, source):
        self._select(place)
        self._page.keyboard.press("Enter")
        self._is_in(place, "edit")
        self._page.keyboard.press("Control+a")
        self._page.keyboard.press("Delete")
        self._page.keyboard.insert_text(source)  # Typed line by line, it would be indented twice.
        self._has_typed(place, source)

    @_action
    def click(self, label, times=1):
        self._traffic.listen()
        before = self._traffic.redraws
        self._page.locator(f"{_BUTTONS}:visible", has_text=label).last.click(click_count=times)
        self.until(lambda: self._traffic.redraws > before, f"A click on {label} does nothing.")

    @_action
    def press(self, label):
        """Click a button of the run panel, and confirm its dialog."""
        button = self.panel.button(label).or_(self.panel.button(f"{label}…"))
        asks = button.inner_text().endswith("…")
        button.click()
        if asks:
            self.panel.answer(label, "wandering")
            self.panel.dialog.wait_for(state="detached")
        self._page.wait_for_function("() => !document.querySelector('.nbgate-foot button:disabled')")

    @_action
    def interrupt(self):
        running = self._traffic.unfinished.intersection(self._traffic.started)
        with self._answer("POST", "/interrupt$"):
            self._toolbar("interrupt-kernel")
        self.until(lambda: not running & self._traffic.unfinished, "The interrupt does not end the cell.")

    @_action
    def save(self):
        with self._answer("PUT", "/api/contents/"):
            self._page.keyboard.press("Control+s")

    @_action
    def reload(self):
        self._page.reload()
        self._lab.ready(status=None)
        self._page.locator("#jupyterlab-splash").wait_for(state="detached")
        self.panel.open()

    @_action
    def restart(self):
        with self._answer("POST", "/restart$"):
            self._toolbar("restart-kernel")
            self._page.locator(".jp-Dialog").get_by_role("button", name="Confirm Kernel Restart").click()
        self._lab.ready()
        self._traffic.forget_the_queue()
