"""On a version that lacks anything that nbgate relies on, nbgate refuses and names it.

What each patch does is tested where it shows: in tests/kernel, tests/headless and tests/browser.
"""

import ast
import re
from pathlib import Path
from unittest import mock

import pytest
from papermill.iorw import papermill_io

import nbgate
from nbgate.compat import ipykernel, ipython, jupyter_client, papermill
from nbgate.core.errors import Refused
from support import books
from support.frontend import Frontend
from support.hiding import Without
from support.world import World

LOAD_WITHOUT = """
import nbgate, sys
sys.path.append({tests!r})
from support.hiding import Without
nbgate.load_ipython_extension(Without(get_ipython(), {name!r}))
"""


@pytest.fixture(scope="module")
def bare_kernel(tmp_path_factory):
    world = World(tmp_path_factory.mktemp("bare"))
    yield Frontend(world)
    world.close()


def error_of(kernel, source):
    """For a moment after an error, a kernel would also cancel the next cell."""
    return kernel.run(source, stop_on_error=False).error


def assert_untouched(kernel):
    sent = kernel.run("!false\ntype(get_ipython().kernel.session.send.__self__).__name__")
    assert (sent.status, sent.text) == ("ok", "'Session'")


@pytest.mark.kernel
@pytest.mark.parametrize(
    ("library", "name"),
    [*(("ipykernel", f"kernel.{name}") for name in ipykernel.NEEDS), *(("IPython", name) for name in ipython.NEEDS)],
)
def test_a_kernel_that_lacks_a_name_is_refused_at_load_and_left_as_it_was(bare_kernel, library, name):
    error = error_of(bare_kernel, LOAD_WITHOUT.format(tests=str(Path(__file__).parents[1]), name=name))
    assert re.match(rf"nbgate cannot work with {library} \d.*`{name.removeprefix('kernel.')}`", error)
    assert_untouched(bare_kernel)


@pytest.mark.kernel
@pytest.mark.parametrize(
    ("patch", "cause"),
    [
        ("mock.patch('ipykernel.version_info', (7, 3, 0))", "7.4 or later"),
        ("mock.patch.dict(get_ipython().kernel.shell_handlers, clear=True)", "comm_msg"),
        ("mock.patch.dict(get_ipython().kernel.shell_handlers, {'comm_msg': 0}, clear=True)", "execute_request"),
        ("mock.patch.object(get_ipython().kernel, 'do_execute', lambda code, silent: None)", "takes no `allow_stdin`"),
    ],
)
def test_so_is_one_that_is_too_old_or_has_changed(bare_kernel, patch, cause):
    assert cause in error_of(bare_kernel, f"from unittest import mock\nwith {patch}:\n    %load_ext nbgate")
    assert_untouched(bare_kernel)


@pytest.mark.kernel
def test_a_headless_run_in_such_a_kernel_is_refused(world):
    startup = world.root / "ipython/profile_default/startup"
    startup.mkdir(parents=True)
    (startup / "old.py").write_text("import ipykernel\nipykernel.version_info = (7, 3, 0)")
    world.save(books.ONE_STEP)
    refused = world.apply()
    assert (refused.code, refused.json["code"], world.effects) == (11, "unsupported_version", [])


@pytest.mark.parametrize("name", jupyter_client.NEEDS)
def test_jupyter_client(name):
    jupyter_client.check()
    with (
        mock.patch.object(jupyter_client, "CLASSES", Without(jupyter_client.CLASSES, name)),
        pytest.raises(Refused, match=f"jupyter_client .*`{name}`"),
    ):
        jupyter_client.check()


@pytest.mark.parametrize("name", papermill.NEEDS)
def test_papermill(name):
    assert papermill.starting_folder() == Path.cwd()
    with (
        mock.patch.object(papermill_io, "get_handler", return_value=Without(papermill_io.get_handler("local"), name)),
        pytest.raises(Refused, match=f"papermill .*`{name}`"),
    ):
        papermill.starting_folder()


def test_no_other_module_uses_those_names():
    """`system`, `send` and the like are common words, so this looks for the names that only those libraries have."""
    modules = (ipykernel, ipython, jupyter_client, papermill)
    names = {part for module in modules for name in module.NEEDS for part in name.split(".") if "_" in part}
    names -= {"transform_cell"}  # That of the shell, and that of TransformerManager, are documented.
    found = [
        (path.name, node.attr)
        for path in Path(nbgate.__file__).parent.rglob("*.py")
        if path.parent.name in ("kernel", "ui", "headless", "nbgate")
        for node in ast.walk(ast.parse(path.read_text()))
        if isinstance(node, ast.Attribute) and node.attr in names and ast.unparse(node.value) != "self"
    ]
    assert found == []
