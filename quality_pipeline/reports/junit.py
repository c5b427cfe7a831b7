"""Results as JUnit XML, for CI systems: a suite for each table or partition, and a test for each check."""

from __future__ import annotations

import json
import re
from collections.abc import Iterable
from xml.etree.ElementTree import Element, SubElement, indent, tostring

from quality_pipeline.results import CheckResult, TableResult

# XML 1.0 cannot hold these, even escaped.
_FORBIDDEN = re.compile("[\x00-\x08\x0b\x0c\x0e-\x1f\ud800-\udfff\ufffe\uffff]")


def to_junit(results: Iterable[TableResult]) -> str:
    """A warning passes, with its message as the test's output. A table with no verdict is a test called `build`."""
    root = Element("testsuites", name="quality-pipeline")
    for result in results:
        suite = SubElement(root, "testsuite", name=result.label, time=f"{result.seconds:.3f}")
        for check in result.checks:
            _add_check(_add_case(suite, check.name, result.label, check.file or result.file), check)
        if not result.checks or not (result.ok or result.failures):
            _add_outcome(_add_case(suite, "build", result.label, result.file), result)
        _add_totals(suite)
    _add_totals(root)
    indent(root)
    xml = _FORBIDDEN.sub("\ufffd", tostring(root, encoding="unicode"))
    # ASCII is right whatever the encoding of standard output.
    return '<?xml version="1.0" encoding="UTF-8"?>\n' + xml.encode("ascii", "xmlcharrefreplace").decode()


def _add_case(suite: Element, name: str, table: str, file: str | None) -> Element:
    return SubElement(suite, "testcase", {"name": name, "classname": table} | ({"file": file} if file else {}))


def _add_check(case: Element, check: CheckResult) -> None:
    query = [check.sql] if check.rule == "sql" and check.sql else []
    evidence = "\n".join([check.message, *query, *(json.dumps(row, ensure_ascii=False) for row in check.sample)])
    if check.blocks:
        tag = "failure" if check.status == "failed" else "error"
        SubElement(case, tag, message=check.message, type=check.rule).text = evidence
    elif check.status == "warned" or check.failed_rows:
        SubElement(case, "system-out").text = f"{check.status}: {evidence}"


def _add_outcome(case: Element, result: TableResult) -> None:
    message = f"{result.outcome}: {result.reason}" if result.reason else result.outcome
    if result.outcome == "blocked":
        SubElement(case, "skipped", message=message)
    elif not result.ok:
        SubElement(case, "error", message=message, type=result.outcome).text = result.error
    else:
        SubElement(case, "system-out").text = message


def _add_totals(element: Element) -> None:
    for total, tag in (("tests", "testcase"), ("failures", "failure"), ("errors", "error"), ("skipped", "skipped")):
        element.set(total, str(sum(1 for _ in element.iter(tag))))
