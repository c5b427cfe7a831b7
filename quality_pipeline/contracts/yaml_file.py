"""A YAML file as mappings, lists and text, with the line of every key. No scalar is given a meaning here."""

from __future__ import annotations

from pathlib import Path
from typing import Any

import yaml

from quality_pipeline.contracts.declaration import Path as KeyPath
from quality_pipeline.errors import ContractError

MAX_BYTES = 5_000_000
MAX_VALUES = 500_000
MAX_DEPTH = 50

_Loader = getattr(yaml, "CBaseLoader", yaml.BaseLoader)


class YamlFile:
    """A YAML file that has been read. It can say on which line a key stands."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self._lines: dict[KeyPath, int] = {}
        self._values = 0
        self.nulls: set[KeyPath] = set()  # the scalars that other tools read as null
        self.quoted: set[KeyPath] = set()
        try:
            with path.open("rb") as file:
                content = file.read(MAX_BYTES + 1)
            if len(content) > MAX_BYTES:
                raise ContractError(f"{path}: a contract may have {MAX_BYTES:,} bytes. Is this the data file?")
            self._refuse_deep_nesting(content)
            root = yaml.compose(content, _Loader)
        except OSError as error:
            raise ContractError(f"{path}: cannot read the contract: {error.strerror}. Check the path.") from None
        except yaml.MarkedYAMLError as error:
            line = error.problem_mark.line + 1 if error.problem_mark else 1
            raise self._error(line, f"not valid YAML: {error.problem}. Check the indentation and quotes.") from None
        except yaml.YAMLError:
            raise ContractError(f"{path}: the contract is not UTF-8 text. Save it as UTF-8.") from None
        self.content: Any = self._plain(root, ()) if root else {}

    def placed(self, error: ContractError) -> ContractError:
        """The same error, led by the file and line of its key."""
        path = error.path
        while path and path not in self._lines:
            path = path[:-1]
        return ContractError(f"{self.path}, line {self._lines.get(path, 1)}: {error}", error.path)

    def _error(self, line: int, message: str) -> ContractError:
        return ContractError(f"{self.path}, line {line}: {message}")

    def _refuse_deep_nesting(self, content: bytes) -> None:
        # The composer recurses in C, where running out of stack ends the process.
        depth = 0
        for event in yaml.parse(content, _Loader):
            depth += isinstance(event, yaml.CollectionStartEvent) - isinstance(event, yaml.CollectionEndEvent)
            if depth > MAX_DEPTH:
                raise self._error(
                    event.start_mark.line + 1 if event.start_mark else 1, f"nested more than {MAX_DEPTH} levels deep."
                )

    def _plain(self, node: yaml.Node, path: KeyPath) -> Any:
        line = node.start_mark.line + 1
        self._lines.setdefault(path, line)
        self._values += 1
        if self._values > MAX_VALUES or len(path) > MAX_DEPTH:
            raise self._error(line, f"more than {MAX_VALUES:,} values once aliases are expanded. Use fewer aliases.")
        if isinstance(node, yaml.ScalarNode):
            if not node.style and node.value in ("", "~", "null", "Null", "NULL"):
                self.nulls.add(path)
            if node.style:
                self.quoted.add(path)
            return node.value
        if isinstance(node, yaml.SequenceNode):
            return [self._plain(item, (*path, index)) for index, item in enumerate(node.value)]
        return self._mapping(node, path)

    def _mapping(self, node: yaml.Node, path: KeyPath) -> dict[str, Any]:
        merged: dict[str, Any] = {}
        own: dict[str, Any] = {}
        for key, value in node.value:
            line = key.start_mark.line + 1
            if not isinstance(key, yaml.ScalarNode):
                raise self._error(line, "a key must be plain text. Quote a value that starts with { or [.")
            if key.value in own:
                raise self._error(line, f"`{key.value}` is repeated. Keep one, or merge the two.")
            self._lines[(*path, key.value)] = line
            content = self._plain(value, (*path, key.value))
            if key.value != "<<":
                own[key.value] = content
                continue
            for base in content if isinstance(content, list) else [content]:
                if not isinstance(base, dict):
                    raise self._error(line, "`<<` merges mappings only.")
                merged = base | merged
        return merged | own
