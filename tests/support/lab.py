"""A real Jupyter server on loopback, and a page of it in Chromium."""

import json
import os
import re
import secrets
import socket
import sys
from pathlib import Path

from playwright.sync_api import expect

from nbgate.files import write_atomically
from support.world import until

expect.set_options(timeout=90_000)
CHROMIUM_FLAGS = ["--disable-background-networking", "--disable-component-update", "--disable-quic", "--disable-sync"]
LAPTOP = {"width": 1366, "height": 768}
BUNDLE = Path(__file__).parents[2] / "widgets" / "bundle"
# All other settings are JupyterLab's own.
_SETTINGS = {"@jupyterlab/apputils-extension/notification": {"fetchNews": "false", "checkForUpdates": False}}


def _write(path, values):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(json.dumps(values))


def _cased(text):
    """Given a string, Playwright ignores case, and would find "DONE" in a cell that printed "done"."""
    return re.compile(r"\s+".join(map(re.escape, text.split())))


def set_up_jupyter(world, theme="JupyterLab Light", extension=False):
    """Keep Jupyter off the network. `extension` is True for the checkout's, False for none, None for the installed."""
    folder = world.root / "jupyter"
    for name, values in (_SETTINGS | {"@jupyterlab/apputils-extension/themes": {"theme": theme}}).items():
        _write(folder / "lab" / "user-settings" / f"{name}.jupyterlab-settings", values)
    offline = {"news_url": None, "check_for_updates_class": "jupyterlab.NeverCheckForUpdate"}
    server = {"allow_root": os.geteuid() == 0}
    exposed = {"expose_app_in_browser": True}
    if extension is not None:
        server["jpserver_extensions"] = {"nbgate.server": extension}
        _write(folder / "labconfig" / "page_config.json", {"disabledExtensions": {"nbgate": not extension}})
    if extension and not (folder / "labextensions").exists():
        (folder / "labextensions").symlink_to(BUNDLE)
    if extension:
        world.env["JUPYTER_PREFER_ENV_PATH"] = "0"  # The installed copy may be of an earlier build.
    server["tornado_settings"] = {"page_config_data": {"buildCheck": False}}  # It would start Node for each page.
    lab = offline | exposed | {"extension_manager": "readonly"}
    _write(folder / "jupyter_server_config.json", {"ServerApp": server, "LabApp": lab, "JupyterNotebookApp": exposed})


def serve(world, command=None, theme="JupyterLab Light", extension=False):
    """Start a server. Returns its folder, its URL and its token."""
    set_up_jupyter(world, theme, extension)
    token = secrets.token_hex(8)
    options = ["--no-browser", "--ip=127.0.0.1", "--ServerApp.port=0", f"--IdentityProvider.token={token}"]
    with (world.root / "server.log").open("w") as log:
        world.start(*(command or (sys.executable, "-m", "jupyterlab")), *options, stdout=log, stderr=log)
    runtime = world.root / "jupyter"
    info = until(lambda: [path for path in runtime.glob("jpserver-*.json") if path.stat().st_size])[0]
    server = json.loads(info.read_text())

    def is_listening():  # Jupyter writes that file first.
        with socket.socket() as probe:
            return probe.connect_ex(("127.0.0.1", server["port"])) == 0

    until(is_listening)
    return server["root_dir"], f"http://127.0.0.1:{server['port']}", token


class Lab:
    def __init__(self, world, browser, command=None, theme="JupyterLab Light", extension=False, server=None):
        """`server` is what `serve` returns, for one that is running already."""
        self.world = world
        self.root, self.url, self.token = server or serve(world, command, theme, extension)
        context = browser.new_context(viewport=LAPTOP)
        world.cleanups.append(context.close)
        self.page = context.new_page()
        self.page.set_default_timeout(90_000)
        self.page.on("dialog", lambda dialog: dialog.accept())

    def open(self, name, app="lab/tree"):
        self.page.goto(f"{self.url}/{app}/{name}?token={self.token}")
        self.ready()
        return self

    def ready(self, status="idle"):
        self.page.wait_for_function(
            """status => {
                const kernel = window.jupyterapp?.shell.currentWidget?.sessionContext?.session?.kernel;
                return kernel?.connectionStatus === "connected" && (!status || kernel.status === status);
            }""",
            arg=status,
        )

    def command(self, name):
        self.page.wait_for_timeout(300)  # A cell that comes sooner after a failed one is cancelled with it.
        self.page.evaluate("name => { window.jupyterapp.commands.execute(name); }", name)

    def menu(self, name, item):
        self.page.locator(".lm-MenuBar-itemLabel").get_by_text(name, exact=True).click()
        self.page.locator(".lm-Menu-itemLabel").get_by_text(item, exact=True).click()

    def run_all(self):
        self.page.wait_for_timeout(300)
        self.menu("Run", "Run All Cells")

    def run_new_cell(self, source):
        self.page.evaluate(
            """source => {
                const notebook = window.jupyterapp.shell.currentWidget.content;
                notebook.model.sharedModel.addCell({cell_type: "code", source, metadata: {trusted: true}});
                notebook.activeCellIndex = notebook.widgets.length - 1;
                notebook.deselectAll();
            }""",
            source,
        )
        self.command("notebook:run-cell")

    def edit(self, old, new):
        self.page.evaluate(
            """([old, text]) => {
                for (const cell of window.jupyterapp.shell.currentWidget.content.model.sharedModel.cells)
                    if (cell.getSource().includes(old)) cell.setSource(cell.getSource().replace(old, text));
            }""",
            [old, new],
        )

    def button(self, label):
        return self.page.locator(".nbgate-panel button", has_text=_cased(label))

    def card(self, badge):
        """The last card with this badge. Any other word may also stand in an earlier card's code or output."""
        head = self.page.locator(":scope > div:first-child > span").get_by_text(badge, exact=True)
        return self.page.locator(".nbgate-card", has=head).last

    def shows(self, badge):
        expect(self.card(badge)).to_be_visible()

    def sees(self, text):
        expect(self.page.locator(".jp-OutputArea-output", has_text=_cased(text)).last).to_be_visible()

    def prints(self, text):
        """Wait for a cell to print this. `sees` would find it in the code on the cell's card, before it has run."""
        expect(self.page.locator("[data-mime-type$=stdout]", has_text=_cased(text)).last).to_be_visible()

    def save(self):
        self.page.evaluate("() => window.jupyterapp.shell.currentWidget.context.save()")

    def save_when_idle(self):
        self.page.wait_for_function("() => !document.querySelector('.jp-Notebook').innerText.includes('[*]')")
        self.ready()
        self.save()


class SharedLab(Lab):
    """One server and one page for many tests, since starting them costs several times what a test does.

    Each test still has its own world, notebook and kernel.
    """

    def __init__(self, host, browser, root, extension=False):
        host.env["JUPYTER_PATH"] = str(host.root / "shared")
        self._spec = host.root / "shared" / "kernels" / "python3" / "kernel.json"
        self._spec.parent.mkdir(parents=True)
        self._start_kernels_in(host)
        command = (sys.executable, "-m", "jupyterlab", f"--ServerApp.root_dir={root}")
        super().__init__(host, browser, command, extension=extension)
        self.page.goto(f"{self.url}/lab?token={self.token}")

    def _start_kernels_in(self, world):
        argv = [sys.executable, "-m", "ipykernel_launcher", "-f", "{connection_file}"]
        env = {name: value for name, value in world.env.items() if name.startswith(("NBGATE_", "JUPYTER_", "IPYTHON"))}
        spec = {"argv": argv, "display_name": "Python 3", "language": "python", "env": {"JUPYTER_PATH": ""} | env}
        write_atomically(self._spec, json.dumps(spec).encode())  # The server may be reading it.

    def visit(self, world, notebook=None):
        """Open a notebook, by default the world's runbook, until that world ends."""
        self.world = world
        self._start_kernels_in(world)
        world.cleanups.append(self.leave)
        self.show(notebook or world.runbook)
        self.ready()
        return self

    def show(self, notebook):
        self._in_app("await app.commands.execute('docmanager:open', {path: argument})", self._named(notebook))

    def rename(self, old, new):
        self._in_app("await app.serviceManager.contents.rename(...argument)", [self._named(old), self._named(new)])

    def _named(self, path):
        return str(path.relative_to(self.root))

    def leave(self):
        self._in_app(
            """await app.serviceManager.sessions.shutdownAll();
            for (const widget of [...app.shell.widgets("main")]) if (widget.context) widget.dispose()"""
        )
        # One that is left, as after a kernel has died, would keep the focus from the next test's notebook.
        while dialog := self.page.query_selector(".jp-Dialog"):
            dialog.query_selector(".jp-Dialog-button").dispatch_event("click")
            dialog.wait_for_element_state("hidden")

    def _in_app(self, script, argument=None):
        self.page.wait_for_function("() => window.jupyterapp")
        self.page.evaluate(
            f"async argument => {{ const app = window.jupyterapp; await app.restored; {script}; }}", argument
        )
