"""Notebooks as tables: the cell tagged `inputs` names the inputs, and the variable named as the file is the output."""

from __future__ import annotations

import ast
import re
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from quality_pipeline.errors import ProjectError, import_extra
from quality_pipeline.project.code import code_of_script
from quality_pipeline.project.functions import Function

INPUTS_TAG = "inputs"
# Found without reading the notebook, so that a folder with other notebooks needs no extra.
_TAGGED = {
    ".ipynb": re.compile(rb'"tags"\s*:\s*\[[^\]]*"inputs"'),
    ".py": re.compile(rb"""^#\s?%%.*\btags\s*=\s*\[[^\]]*["']inputs["']""", re.MULTILINE),
}


def is_table_notebook(file: Path) -> bool:
    return bool(_TAGGED[file.suffix.lower()].search(file.read_bytes()))


@dataclass(frozen=True, eq=False, kw_only=True)
class Notebook(Function):
    """A notebook that builds a table. Of its `inputs` cell only the imports run: the `preamble`."""

    document: Any
    preamble: str

    @classmethod
    def read(cls, file: Path, root: Path) -> Notebook:
        jupytext = import_extra("jupytext", "notebooks")
        try:
            document = jupytext.reads(file.read_text("utf-8-sig"), "py:percent" if file.suffix == ".py" else "ipynb")
        except Exception as error:  # of JSON, YAML, the notebook's schema or its encoding
            raise ProjectError(f"{file} cannot be read as a notebook: {str(error).splitlines()[0]}") from None
        cells = {number: cell for number, cell in enumerate(document.cells, 1) if cell.cell_type == "code"}
        trees = {number: _parsed(cell.source, file, number) for number, cell in cells.items()}
        tagged = [number for number, cell in cells.items() if INPUTS_TAG in cell.metadata.get("tags", ())]
        if len(tagged) != 1:
            raise ProjectError(f"{file} has {len(tagged)} code cells tagged `{INPUTS_TAG}`. Give it one.")
        header = trees[tagged[0]].body
        imports: list[ast.stmt] = [node for node in header if isinstance(node, ast.Import | ast.ImportFrom)]
        targets = [node.target for node in header if isinstance(node, ast.AnnAssign)]
        targets += [target for node in header if isinstance(node, ast.Assign) for target in node.targets]  # type: ignore[misc]
        names = [target.id for target in targets if isinstance(target, ast.Name)]
        tables = dict.fromkeys(name for name in names if not name.startswith("_") and name != "partition")
        trees[tagged[0]] = ast.Module(imports, [])
        script = ast.Module([node for tree in trees.values() for node in tree.body], [])
        preamble = "\n".join(map(ast.unparse, imports))
        code = code_of_script(script, [*tables, "partition"], file, root)
        tags = cells[tagged[0]].metadata["tags"]
        pure = False if "impure" in tags else True if "pure" in tags else None
        return cls(lambda: None, code, tables, {}, pure=pure, document=document, preamble=preamble)


def _parsed(source: str, file: Path, number: int) -> ast.Module:
    magics = import_extra("IPython.core.inputtransformer2", "notebooks").TransformerManager()
    try:
        return ast.parse(magics.transform_cell(source))
    except SyntaxError as error:
        raise ProjectError(f"{file}, cell {number}, line {error.lineno} is not Python: {error.msg}.") from None
