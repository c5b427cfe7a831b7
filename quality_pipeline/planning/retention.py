"""When a partition's published rows may be the only copy, and so must not be made again by accident."""

from __future__ import annotations

from pathlib import Path

from quality_pipeline.contracts.reading import FileSource
from quality_pipeline.errors import SourceError
from quality_pipeline.gate.request import Request
from quality_pipeline.project.source_files import Stamps
from quality_pipeline.stores.records import Version


def reason_to_keep(
    request: Request, version: Version, stamps: Stamps, volatile_reason: str | None, *, no_source: bool
) -> str | None:
    """Why a published partition stays as it is, whatever else has changed."""
    table, flags = request.table, request.flags
    from_files = isinstance(table.contract.source, FileSource)
    if not request.window:
        return None
    if no_source or (from_files and not stamps):
        return "it has no source now; its published rows stay"
    if from_files:
        return None if flags.force else _partly_archived(request, version.files, stamps)
    fetches = volatile_reason and not any(request.project.tables[name].contract.partitions for name in table.inputs)
    if fetches and request.has_ended(version) and not flags.force and not flags.refetch:
        return "it has ended, and is fetched again only with --partition or --force"
    return None


def _partly_archived(request: Request, loaded: Stamps, present: Stamps) -> str | None:
    """A partition that is delivered anew has none of its old files left. One that has lost only some is refused."""
    before, now = ({content for _, content in stamps.values()} for stamps in (loaded, present))
    names = {Path(file).name for file in present}
    gone = [Path(file).name for file, (_, content) in loaded.items() if content not in now]
    gone = [name for name in gone if name not in names]
    if not gone or not before & now:
        return None
    if now - before:
        raise SourceError(
            f"{request.label} has new files, but {gone[0]}, which it was also loaded from, is gone. Put that back, or "
            "pass --force to publish the partition without its rows."
        )
    return f"{gone[0]} is gone; its published rows stay until --force"
