"""Writing the page. Every value is escaped, and its own policy lets it load nothing and run no other script."""

from __future__ import annotations

import base64
import hashlib
import inspect
from collections import Counter
from collections.abc import Sequence
from datetime import UTC, datetime
from pathlib import Path
from typing import TYPE_CHECKING, Any
from urllib.parse import quote

import jinja2
from markupsafe import Markup

from quality_pipeline.condition import KIND_LABELS, RANKS
from quality_pipeline.contracts.yaml_text import block, portable
from quality_pipeline.project.functions import Function
from quality_pipeline.project.model import shown
from quality_pipeline.reports import diff
from quality_pipeline.reports.html.model import TableReport, reports_of
from quality_pipeline.results import TableResult

if TYPE_CHECKING:
    from quality_pipeline.project.queries import Query
    from quality_pipeline.reports.plan import PlannedTable

_HERE = Path(__file__).parent


def to_html(results: Sequence[TableResult]) -> str:
    """The page of a check or a build."""
    reports = reports_of(results)
    return _render(reports, reports[0].name if len(reports) == 1 else "", datetime.now(UTC))


def plan_page(results: Sequence[TableResult], tables: Sequence[PlannedTable], headline: str) -> str:
    """The page of a plan."""
    return _render(reports_of(results), "plan", datetime.now(UTC), plan=tables, headline=headline)


def error_page(error: str) -> str:
    """The page of a command that could not get as far as any result."""
    return _render([], "", datetime.now(UTC), error=error)


def store_page(reports: Sequence[TableReport], title: str, store: str, now: datetime) -> str:
    """The page of a pipeline. `store` says where its tables are."""
    from quality_pipeline.reports.html.diagram import diagram_of

    return _render(reports, title, now, store=store, diagram=diagram_of(reports) if reports else None)


def _render(reports: Sequence[TableReport], title: str, now: datetime, **more: Any) -> str:
    templates = jinja2.Environment(
        loader=jinja2.FileSystemLoader(_HERE / "templates"), autoescape=True, trim_blocks=True, lstrip_blocks=True
    )
    templates.policies["json.dumps_kwargs"] = {"separators": (",", ":")}
    templates.filters.update(
        number="{:,}".format,
        counted=lambda count, noun: f"{count:,} {noun}{'' if count == 1 else 's'}",
        moment=_moment,
        path=shown,
        code=_code,
        summary=diff.summary,
        matching=diff.matching,
        grids=diff.grids,
        contract=lambda declaration: block(portable(declaration)),
    )
    anchors = {report.name: f"table-{quote(report.name, safe='', errors='replace')}" for report in reports}
    templates.globals.update(LABELS={kind: label.capitalize() for kind, label in KIND_LABELS.items()}, anchors=anchors)
    charts = {
        report.name: {"times": trends[0].times, "lines": [[t.values, t.marks, t.percent] for t in trends]}
        for report in reports
        if (trends := report.trends)
    }
    library = f"/*\n{_text('vendor/uPlot.LICENSE.txt')}*/\n{_text('vendor/uPlot.iife.min.js')}" if charts else ""
    script = library + _text("templates/page.js")
    page = templates.get_template("page.html").render(
        title=title,
        now=now.isoformat(),
        reports=sorted(reports, key=lambda report: RANKS[report.condition.kind]),
        counts=Counter(report.condition.kind for report in reports),
        built_at=max((report.checked_at for report in reports), default=""),
        charts=charts,
        style=Markup(_text("vendor/uPlot.min.css") + _text("templates/page.css")),
        script=Markup(script),
        script_hash=base64.b64encode(hashlib.sha256(script.encode()).digest()).decode(),
        **more,
    )
    # In ASCII it survives whatever encoding a shell gives to redirected output.
    return page.encode("ascii", "xmlcharrefreplace").decode()


def _text(name: str) -> str:
    return (_HERE / name).read_text("ascii")


def _moment(text: str) -> str:
    moment = datetime.fromisoformat(text).astimezone(UTC)
    return f"{moment.day} {moment:%b %Y, %H:%M} UTC"


def _code(body: Query | Function) -> str:
    try:
        return inspect.getsource(body.call) if isinstance(body, Function) else body.file.text.strip()
    except (OSError, TypeError):
        return "Its source is not available."
