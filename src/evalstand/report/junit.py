"""A Batch as JUnit XML: a suite for each Eval of each Run, a test for each slot, and one for each gate."""

from xml.etree.ElementTree import Element, SubElement, indent, tostring

from evalstand.record.reader import Slot, SlotReader
from evalstand.report import formatting as fmt
from evalstand.report.cases import failure_text
from evalstand.report.verdicts import finding_texts
from evalstand.results.attempts import read_result
from evalstand.results.batch import JudgedBatch
from evalstand.results.gates import PASSED


def junit_xml(reader: SlotReader, batch: JudgedBatch) -> bytes:
    """Return the file that `--junit` writes."""
    root = Element("testsuites", name="evalstand")
    for run in batch.runs:
        suites = {
            name: _child(root, "testsuite", name=fmt.title(run["name"], name), timestamp=run["started_at"][:19])
            for name in run["by_eval"]
        }
        for slot in reader.all_slots(reader.catalog.sealed[run["id"]]):
            _add_test(suites[slot.eval], reader, slot, run["by_eval"][slot.eval]["repeat_n"])
    if gates := [finding for finding in finding_texts(batch.verdict) if finding.gate]:
        suite = _child(root, "testsuite", name="gates")
        for finding in gates:
            test = _child(suite, "testcase", classname="gates", name=finding.gate)
            if finding.exit_code != PASSED:
                _child(test, "failure", message=finding.text)
    for element in (root, *root):
        for total, tag in (("tests", "testcase"), ("failures", "failure"), ("errors", "error"), ("skipped", "skipped")):
            element.set(total, str(sum(1 for _ in element.iter(tag))))
        element.set("time", f"{sum(float(test.get('time', 0)) for test in element.iter('testcase')):.3f}")
    indent(root)
    return bytes(tostring(root, "utf-8", xml_declaration=True)) + b"\n"


def _add_test(suite: Element, reader: SlotReader, slot: Slot, repeats: int) -> None:
    """Add one slot's result to its Eval's suite."""
    name = fmt.case_label(slot.case_id, slot.repeat, repeats)
    test = _child(suite, "testcase", classname=suite.attrib["name"], name=name)
    if slot.attempt is None:
        _child(test, "skipped" if slot.state == "not-recorded" else "error", message=slot.state)
        return
    result = read_result(reader, slot)
    status = result["status"]
    if result["latency_ms"] is not None:
        test.set("time", f"{result['latency_ms'] / 1000:.3f}")
    if status == "skipped":
        _child(test, "skipped", message="every scorer skipped it")
    elif text := failure_text(result):
        tag = "error" if status == "error" else "failure"
        _child(test, tag, type=status, message=text.partition("\n")[0]).text = _legal(text)


def _child(parent: Element, tag: str, **attributes: str) -> Element:
    return SubElement(parent, tag, {name: _legal(value) for name, value in attributes.items()})


def _legal(text: str) -> str:
    """Spell out the characters that XML cannot hold."""
    return fmt.visible(text).replace("\ufffe", "\\ufffe").replace("\uffff", "\\uffff")
