"""The versions of the installed distributions behind imported modules."""

from __future__ import annotations

import sys
from collections.abc import Iterable
from functools import cache

# An upgrade of the toolkit itself rebuilds nothing.
_UNVERSIONED = sys.stdlib_module_names | {"quality_pipeline"}


def library_versions(modules: Iterable[str]) -> dict[str, str]:
    """Each distribution that provides one of these top-level modules, with its version."""
    return dict(sorted(found for module in set(modules) - _UNVERSIONED for found in _providers(module)))


@cache
def _providers(module: str) -> list[tuple[str, str]]:
    from importlib import metadata

    try:
        return [(module, metadata.version(module))]
    except metadata.PackageNotFoundError:
        # Named otherwise, as scikit-learn is. `packages_distributions` would parse every file list, for a second.
        files = (f"\n{module}/", f"\n{module}.")
        listed = ((found, "\n" + (found.read_text("RECORD") or "")) for found in metadata.distributions())
        return [(found.name, found.version) for found, record in listed if any(file in record for file in files)]
