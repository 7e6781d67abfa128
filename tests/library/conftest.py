import pytest

from nbgate.files import library


def pytest_collection_modifyitems(items):
    """Each test here is five or more runs, which a busy machine stretches past the usual limit."""
    for item in items:
        if "runbook" in getattr(item, "fixturenames", ()) and item.path.parent.name == "library":
            item.add_marker(pytest.mark.timeout(900))


def warnings_on_the_cards(rehearsal):
    """A runbook that people copy must give its approver nothing to learn to overlook."""
    steps = [step for grant in rehearsal._run.grants.values() for step in grant.request.steps]
    return [warning for step in steps for warning in step.warnings]


@pytest.fixture
def runbook(rehearse, tmp_path):
    """`runbook(name, parameters, env)` gives a function that rehearses it, and takes more parameters."""

    def bind(name, parameters, env=None):
        def run(fail="", after_approval=None, **more):
            path, options = library() / f"{name}.ipynb", {"fail": fail, "after_approval": after_approval}
            made = rehearse(path, parameters | more, folder=tmp_path, env=env, **options)
            assert warnings_on_the_cards(made) == []
            return made

        return run

    return bind
