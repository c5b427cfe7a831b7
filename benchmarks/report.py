"""The runs as a Markdown table."""

from __future__ import annotations

from statistics import median

from benchmarks.runner import Run

HEADER = (
    "| Work | Seconds | Fastest peer | Times as fast | Peak MB | Leanest peer, MB | Other peers, seconds |\n"
    "|---|--:|---|--:|--:|---|---|"
)


def row(title: str, runs: dict[str, list[Run]]) -> str:
    """The ratio is the median of each round's own."""
    seconds = {tool: median(run.seconds for run in done) for tool, done in runs.items()}
    peak = {tool: median(run.peak for run in done) / 1e6 for tool, done in runs.items()}
    ours, *peers = runs
    peers.sort(key=seconds.__getitem__)
    fastest = ratio = leanest = ""
    if peers:
        ratios = (theirs.seconds / own.seconds for own, theirs in zip(runs[ours], runs[peers[0]], strict=False))
        lean = min(peers, key=peak.__getitem__)
        fastest, ratio = f"{peers[0]} {seconds[peers[0]]:.3g}", f"{median(ratios):.2f}"
        leanest = f"{lean} {peak[lean]:,.0f}"
    others = ", ".join(f"{tool} {seconds[tool]:.3g}" for tool in peers[1:])
    return f"| {title} | {seconds[ours]:.3g} | {fastest} | {ratio} | {peak[ours]:,.0f} | {leanest} | {others} |"
