"""The gate's report as JUnit XML and as Markdown. Names from the user's files stay text in both."""

from xml.etree import ElementTree

from workbench.base.formatting import in_markdown, legal_in_xml
from workbench.gate.report import GateReport


def as_junit(report: GateReport) -> bytes:
    counts = {
        "name": "workbench gate",
        "tests": str(len(report.checks)),
        "failures": str(len(report.having("failed"))),
        "errors": "0",
        "skipped": str(len(report.having("skipped"))),
    }
    root = ElementTree.Element("testsuites", counts)
    suite = ElementTree.SubElement(root, "testsuite", counts)
    for check in report.checks:
        subject, text = legal_in_xml(check.subject), legal_in_xml(str(check))
        case = ElementTree.SubElement(suite, "testcase", classname=subject, name=check.kind)
        if check.outcome == "passed":
            ElementTree.SubElement(case, "system-out").text = text
        else:
            ElementTree.SubElement(
                case, "failure" if check.outcome == "failed" else "skipped", message=text
            ).text = text
    ElementTree.indent(root)
    document: bytes = ElementTree.tostring(root, "utf-8", xml_declaration=True)
    return document + b"\n"


def as_markdown(report: GateReport) -> bytes:
    """The failures come first, since a long summary is folded."""
    lines = [f"### {_escaped(report.headline)}", "", "| Result | Of | Check | Baseline | Now | Detail |"]
    lines.append("|---|---|---|--:|--:|---|")
    for check in sorted(report.checks, key=lambda check: check.outcome != "failed"):
        outcome = "**failed**" if check.outcome == "failed" else check.outcome
        cells = map(_escaped, (check.subject, check.kind, check.baseline, check.now, check.detail))
        lines.append(f"| {outcome} | {' | '.join(cells)} |")
    return "\n".join([*lines, ""]).encode()


def _escaped(text: str) -> str:
    return in_markdown(legal_in_xml(text))
