from xml.etree import ElementTree

from quality_pipeline.reports.junit import to_junit
from quality_pipeline.results import CheckResult, TableResult


def test_each_verdict_has_its_place_and_any_text_stays_text():
    checks = [
        CheckResult(name=status, rule="min", status=status, message='<é> & "\x00', sample=[{"_line": 2}])
        for status in ("passed", "warned", "failed", "error")
    ]
    root = ElementTree.fromstring(
        to_junit(
            [
                TableResult(table="orders", partition="2024-01-01", outcome="rejected", checks=checks),
                TableResult(table="totals", outcome="blocked", reason="orders is rejected"),
                TableResult(table="scores", outcome="crashed", checks=checks[:1], error="KeyError: 'x'"),
            ]
        )
    )
    assert [
        (case.get("classname"), case.get("name"), [child.tag for child in case]) for case in root.iter("testcase")
    ] == [
        ("orders[2024-01-01]", "passed", []),
        ("orders[2024-01-01]", "warned", ["system-out"]),
        ("orders[2024-01-01]", "failed", ["failure"]),
        ("orders[2024-01-01]", "error", ["error"]),
        ("totals", "build", ["skipped"]),
        ("scores", "passed", []),
        ("scores", "build", ["error"]),
    ]
    assert root.findtext(".//failure") == '<é> & "\ufffd\n{"_line": 2}'
    assert [root.get(total) for total in ("tests", "failures", "errors", "skipped")] == ["7", "1", "2", "1"]
