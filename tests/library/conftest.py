import pytest

from nbgate.files import library


def pytest_collection_modifyitems(items):
    """Each test here is five or more runs, which a busy machine stretches past the usual limit."""
    for item in items:
        if "runbook" in getattr(item, "fixturenames", ()) and item.path.parent.name == "library":
            item.add_marker(pytest.mark.timeout(900))


@pytest.fixture
def runbook(rehearse, tmp_path):
    """`runbook(name, parameters, env)` gives a function that rehearses it, and takes more parameters."""

    def bind(name, parameters, env=None):
        def run(fail="", after_approval=None, **more):
            path, options = library() / f"{name}.ipynb", {"fail": fail, "after_approval": after_approval}
            return rehearse(path, parameters | more, folder=tmp_path, env=env, **options)

        return run

    return bind
