"""Where the lineage diagram's boxes and arrows go. Graphviz, which comes within its wheel, lays them out."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

import pygraphviz

from quality_pipeline.reports.html.model import TableReport

BOX_HEIGHT, LETTER_WIDTH = 46, 7.9
_POINTS_PER_INCH = 72


@dataclass(frozen=True)
class Box:
    """A table in the diagram."""

    report: TableReport
    x: float
    y: float
    width: float
    height: float = BOX_HEIGHT


@dataclass(frozen=True)
class Arrow:
    """A dependency. `checks_only`: the table is checked against the other, but not made from it."""

    path: str
    checks_only: bool


@dataclass(frozen=True)
class Diagram:
    """The lineage of a pipeline's tables, laid out."""

    width: float
    height: float
    boxes: list[Box]
    arrows: list[Arrow]


def diagram_of(reports: Sequence[TableReport]) -> Diagram:
    # The limits bound the time that a large graph takes. Graphviz sees numbers only, never a user's text.
    graph = pygraphviz.AGraph(directed=True, rankdir="LR", nodesep=0.2, ranksep=0.55, nslimit=5, mclimit=0.5)
    graph.node_attr.update(shape="box", label="", fixedsize="true", height=BOX_HEIGHT / _POINTS_PER_INCH)
    graph.edge_attr.update(arrowhead="none", tailport="e", headport="w")
    numbers = {report.name: number for number, report in enumerate(reversed(reports))}
    widths = {name: max(96, round(len(name) * LETTER_WIDTH) + 24) for name in numbers}
    for name, number in numbers.items():
        graph.add_node(number, width=widths[name] / _POINTS_PER_INCH)
    tables = [report.table for report in reports if report.table]
    links = {(numbers[name], numbers[t.name]): name not in t.inputs for t in tables for name in t.dependencies}
    graph.add_edges_from(links)
    graph.layout("dot")
    *_, width, height = map(float, graph.graph_attr["bb"].split(","))

    def points(text: str) -> list[tuple[float, float]]:
        pairs = (point.split(",") for point in text.split())
        return [(round(float(x), 1), round(height - float(y), 1)) for x, y in pairs]

    boxes = []
    for report in reports:
        [(x, y)], across = points(graph.get_node(numbers[report.name]).attr["pos"]), widths[report.name]
        boxes.append(Box(report, round(x - across / 2, 1), round(y - BOX_HEIGHT / 2, 1), across))
    arrows = []
    for link, checks_only in links.items():
        start, *curve = (f"{x},{y}" for x, y in points(graph.get_edge(*link).attr["pos"]))
        arrows.append(Arrow(f"M{start}C{' '.join(curve)}", checks_only))
    return Diagram(width, height, boxes, arrows)
