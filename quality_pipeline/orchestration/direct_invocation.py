"""What a table needs from the definitions in order to run outside a Dagster run: in a test, a drill or a debugger."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from typing import Any
from zoneinfo import ZoneInfo

from quality_pipeline.errors import ProjectError
from quality_pipeline.gate.request import Request
from quality_pipeline.orchestration.code_location import CodeLocation
from quality_pipeline.orchestration.keys import op_name, table_key
from quality_pipeline.orchestration.steps import BuildOptions, batches


def requests_of(code: CodeLocation, options: BuildOptions) -> list[Request]:
    """A request for each selected gated table and partition, in build order."""
    return [step.request for batch in batches(code, options) for step in batch if step.request]


def selection_of(code: CodeLocation, name: str) -> str:
    """One gated table, in Dagster's selection syntax."""
    return f'key:"{"/".join(table_key(code.table(name)[1]))}"'


@contextmanager
def completed(request: Request, resources: Mapping[str, Any], run_config: Mapping[str, Any]) -> Iterator[Request]:
    """The request as its own step would have it, in a run with these resources and this configuration."""
    config = (run_config.get("ops", {}).get(op_name(request.table)) or {}).get("config") or {}
    with provided(replace(request, config=config), resources, run_config.get("resources", {})) as complete:
        yield complete


@contextmanager
def provided(
    request: Request, resources: Mapping[str, Any], config: Mapping[str, Any] | None = None
) -> Iterator[Request]:
    """The request with a context and with the resources of its functions, set up for as long as the block lasts."""
    wanted = {name for function in request.table.functions for name in function.provided}
    if not wanted:
        yield replace(request, provided={})
        return
    import dagster as dg

    with ExitStack() as stack:
        values: dict[str, Any] = {}
        if names := wanted - {"context"}:
            for name in names - resources.keys():
                raise ProjectError(f"{request.table.name} uses the resource `{name}`, which is not defined.")
            try:
                own = {name: values for name, values in (config or {}).items() if name in names}
                built = stack.enter_context(dg.build_resources({n: resources[n] for n in names}, resource_config=own))
            except dg.DagsterError as error:
                raise ProjectError(f"A resource of {request.table.name} cannot be set up: {error}") from None
            values = {name: getattr(built, name) for name in names}
        if "context" in wanted:
            direct = stack.enter_context(dg.build_asset_context(partition_key=request.partition))
            values["context"] = _Context(direct, request)
        yield replace(request, provided=values)


class _Context:
    """Dagster's context for direct calls, with what that one knows only while it is calling an asset."""

    def __init__(self, direct: Any, request: Request) -> None:
        import dagster as dg

        self._direct = direct
        self.asset_key = dg.AssetKey(table_key(request.table))
        if window := request.window:
            zone = ZoneInfo(request.table.contract.timezone or "UTC")
            self.partition_time_window = dg.TimeWindow(window.start.astimezone(zone), window.end.astimezone(zone))

    def add_output_metadata(self, *args: Any, **kwargs: Any) -> None:
        """There is no materialization to attach it to."""

    add_asset_metadata = add_output_metadata

    def __getattr__(self, name: str) -> Any:
        return getattr(self._direct, name)
