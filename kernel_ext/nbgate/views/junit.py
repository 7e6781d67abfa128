"""A run as JUnit XML, with a test case for each step and one for the close."""

from xml.etree.ElementTree import Element, SubElement, tostring

from nbgate.core.model.records import Route, StepStatus
from nbgate.core.run import outcome
from nbgate.core.run.machine import Run
from nbgate_widgets.card import visible


def junit(run: Run) -> bytes:
    """Render a run as a JUnit XML document."""
    why = visible(outcome.reason(run))
    cases = [(step.id, step.ms, _result_tag(step.status)) for step in run.steps.values()]
    closing = {Route.DONE: "", Route.BLOCKED: "failure"}.get(run.route, "skipped")
    cases.append(("final gate", 0, closing))
    tags = [tag for _, _, tag in cases]
    suite = Element(
        "testsuite",
        failures=str(tags.count("failure")),
        skipped=str(tags.count("skipped")),
        name=visible(run.brief.title),
        tests=str(len(cases)),
    )
    SubElement(SubElement(suite, "properties"), "property", name="run", value=run.id)
    for name, ms, tag in cases:
        case = SubElement(suite, "testcase", name=name, classname=run.brief.runbook, time=f"{ms / 1000:.3f}")
        if tag:
            SubElement(case, tag, message=why.partition("\n")[0]).text = why
    root = Element("testsuites")
    root.append(suite)
    return bytes(tostring(root, "utf-8", xml_declaration=True))


def _result_tag(status: StepStatus) -> str:
    """Return the name of the element that marks a step's test case, or "" if it passed."""
    return {StepStatus.VERIFIED: "", StepStatus.PENDING: "skipped"}.get(status, "failure")
