"""A run as JUnit XML, with a test case for each step and one for the close."""

from xml.etree.ElementTree import Element, SubElement, tostring

from nbgate.core.model.records import Route, StepStatus
from nbgate.core.run import outcome
from nbgate.core.run.machine import Run
from nbgate_widgets.card import visible


def junit(run: Run) -> bytes:
    why = visible(outcome.reason(run))
    cases = [(step.id, step.ms, _child(step.status)) for step in run.steps.values()]
    closing = {Route.DONE: "", Route.BLOCKED: "failure"}.get(run.route, "skipped")
    cases.append(("final gate", 0, closing))
    counts = {"failures": sum(c == "failure" for *_, c in cases), "skipped": sum(c == "skipped" for *_, c in cases)}
    suite = Element(
        "testsuite", {key: str(n) for key, n in counts.items()}, name=visible(run.brief.title), tests=str(len(cases))
    )
    SubElement(SubElement(suite, "properties"), "property", name="run", value=run.id)
    for name, ms, child in cases:
        case = SubElement(suite, "testcase", name=name, classname=run.brief.runbook, time=f"{ms / 1000:.3f}")
        if child:
            SubElement(case, child, message=why.partition("\n")[0]).text = why
    root = Element("testsuites")
    root.append(suite)
    return bytes(tostring(root, "utf-8", xml_declaration=True))


def _child(status: StepStatus) -> str:
    return {StepStatus.VERIFIED: "", StepStatus.PENDING: "skipped"}.get(status, "failure")
