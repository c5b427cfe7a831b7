"""The columns and rules of each data set."""

from __future__ import annotations

from benchmarks.job import Rule

LINEITEM = {
    **dict.fromkeys(("l_orderkey", "l_partkey", "l_suppkey", "l_linenumber"), "integer"),
    **dict.fromkeys(("l_quantity", "l_extendedprice", "l_discount", "l_tax"), "float"),
    **dict.fromkeys(("l_returnflag", "l_linestatus"), "string"),
    **dict.fromkeys(("l_shipdate", "l_commitdate", "l_receiptdate"), "date"),
    **dict.fromkeys(("l_shipinstruct", "l_shipmode", "l_comment"), "string"),
}
_COMMON = [
    *(Rule("required", column) for column in LINEITEM),
    Rule("allowed", "l_returnflag", ["A", "N", "R"]),
    Rule("allowed", "l_linestatus", ["F", "O"]),
    Rule("allowed", "l_shipinstruct", ["COLLECT COD", "DELIVER IN PERSON", "NONE", "TAKE BACK RETURN"]),
    Rule("allowed", "l_shipmode", ["AIR", "FOB", "MAIL", "RAIL", "REG AIR", "SHIP", "TRUCK"]),
    Rule("unique", "key", ["l_orderkey", "l_linenumber"]),
]
REFERENCE = [
    *_COMMON,
    Rule("range", "l_partkey", (1, 200_000)),
    Rule("range", "l_linenumber", (1, 7)),
    Rule("range", "l_quantity", (1, 50)),
    Rule("range", "l_extendedprice", (0, 110_000)),
    Rule("range", "l_discount", (0, 0.1)),
    Rule("range", "l_tax", (0, 0.08)),
    Rule("max_length", "l_comment", 44),
    Rule("pattern", "l_comment", "[A-Za-z ,.;:!?-]+"),
    Rule("ordered", "l_shipdate", "l_receiptdate"),
]
KEYS = [*_COMMON, Rule("references", "l_orderkey", "o_orderkey")]

SMALL = {name: LINEITEM[name] for name in ("l_orderkey", "l_linenumber", "l_suppkey", "l_quantity", "l_shipmode")}
SMALL_RULES = [
    rule
    for rule in REFERENCE
    if rule.name in ("key_unique", "l_suppkey_required", "l_quantity_range", "l_shipmode_allowed")
]

WIDE = {f"c{index:03}": "float" if index % 2 else "integer" for index in range(500)}
WIDE_RULES = [rule for column in WIDE for rule in (Rule("required", column), Rule("range", column, (0, 9_999)))]

TEXT_KEYS = {"event_id": "string", "email": "string"}
TEXT_KEY_RULES = [
    *(Rule("required", column) for column in TEXT_KEYS),
    Rule("unique", "key", ["event_id"]),
    Rule("references", "email", "address"),
]

RETAIL = {
    **dict.fromkeys(("InvoiceNo", "StockCode", "Description"), "string"),
    **{"Quantity": "integer", "InvoiceDate": "timestamp", "UnitPrice": "float", "CustomerID": "float"},
    "Country": "string",
}
RETAIL_RULES = [
    *(Rule("required", column) for column in RETAIL),
    Rule("range", "Quantity", (1, 100_000)),
    Rule("range", "UnitPrice", (0, 100_000)),
    Rule("pattern", "InvoiceNo", "C?[0-9]{6}"),
    Rule("unique", "key", ["InvoiceNo", "StockCode"]),
]
