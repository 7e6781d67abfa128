import pytest

from nbgate.files import library


@pytest.fixture
def runbook(rehearse, tmp_path):
    """`runbook(name, parameters, env)` gives a function that rehearses it, and takes more parameters."""

    def bind(name, parameters, env=None):
        def run(fail="", after_approval=None, **more):
            path, options = library() / f"{name}.ipynb", {"fail": fail, "after_approval": after_approval}
            return rehearse(path, parameters | more, folder=tmp_path, env=env, **options)

        return run

    return bind
