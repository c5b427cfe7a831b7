"""What the name of a column or table says about it."""

from __future__ import annotations

import re
import unicodedata

from quality_pipeline.contracts.rule import check_name

_IDENTIFIERS = {"id", "key", "no", "nr", "num", "number", "nummer", "code", "sku", "uuid", "guid", "ref", "isbn", "ean"}
_FILE_WORDS = {"data", "dump", "export", "extract", "final", "latest", "list", "raw", "table", "v"}
_COUNTS = {"of", "total", "count"}
# Digits that nobody adds up, and whose next value may well start with a zero.
_DIGIT_CODES = re.compile(r"\b(zip|zipcode|post ?code|postal|plz|(tele)?phone|tel|mobile|fax|iban|ssn|isbn|ean|upc)\b")


def words(name: str) -> list[str]:
    """`CustomerID` and `customer_id` both give customer, id."""
    spaced = re.sub(r"(?<=[a-z0-9])(?=[A-Z])|(?<=[A-Z])(?=[A-Z][a-z]{2})|(?<=[A-Za-z])(?=[0-9])", " ", name)
    plain = "".join(c for c in unicodedata.normalize("NFKD", spaced.casefold()) if not unicodedata.combining(c))
    return re.findall(r"[^\W_]+", plain)


def squeezed(name: str) -> str:
    return "".join(words(name))


def is_identifier(column: str) -> bool:
    parts = words(column)
    if not parts or _COUNTS & set(parts):
        return False
    return parts[-1] in _IDENTIFIERS or parts[0] == "id" or bool(re.fullmatch(r"\w{4,}(key|(?<![aeiou])id)", parts[-1]))


def is_digit_code(column: str) -> bool:
    return bool(_DIGIT_CODES.search(" ".join(words(column))))


def things(table: str) -> set[str]:
    """What one row of the table may be called: `raw_categories` gives category, among others."""
    parts = [word for word in words(table) if not word.isdigit() and word not in _FILE_WORDS]
    tails = {"".join(parts[start:]) for start in range(len(parts))}
    endings = (("", ""), ("s", ""), ("es", ""), ("ies", "y"))
    return {tail.removesuffix(plural) + one for tail in tails for plural, one in endings if tail.endswith(plural)}


def is_key_of(column: str, table: str) -> bool:
    """Whether the name is the table's own key: `id`, `order_id` or `order_no` in `orders`."""
    name = squeezed(column)
    return name == "id" or any(name.removeprefix(thing) in _IDENTIFIERS for thing in things(table) if name != thing)


def table_name(text: str) -> str:
    """A name that SQL, Python and Dagster all take."""
    name = check_name(text, ()).strip("_")[:50].rstrip("_") or "data"
    return f"data_{name}" if name[0].isdigit() else name
