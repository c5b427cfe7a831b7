"""What the rules mean, row by row in plain Python. It shares no code with the toolkit.

It reads the contracts that `cases` draws, in which every rule is a mapping with its own `on_failure`.
"""

import operator
import re
from datetime import date, datetime, time, timedelta
from decimal import Decimal
from fractions import Fraction
from zoneinfo import ZoneInfo

MISFIT = object()
BOUNDS = {"min": operator.ge, "max": operator.le, "above": operator.gt, "below": operator.lt}

# SQL: (the columns that it reads, the same in Python). It is NULL if one of them is, unless it says IS NULL.
CONDITIONS = {
    "id % 2 = 0": (["id"], lambda id: id % 2 == 0),
    "QTY > 0": (["qty"], lambda qty: qty > 0),
    "qty / 2 >= 0.5": (["qty"], lambda qty: qty / 2 >= 0.5),
    "qty IS NULL": (["qty"], lambda qty: qty is None),
    "ratio >= 0": (["ratio"], lambda ratio: ratio >= 0),
    "ratio IS NULL": (["ratio"], lambda ratio: ratio is None),
    "ratio < qty": (["ratio", "qty"], lambda ratio, qty: ratio < qty),
    '"unit price" * 10 = 1': (["unit price"], lambda price: price * 10 == 1),
    "\"order\" <> 'a'": (["order"], lambda order: order != "a"),
    '"order" IS NULL': (["order"], lambda order: order is None),
    "NOT paid": (["paid"], lambda paid: not paid),
    'day >= "at"::date': (["day", "at"], lambda day, at: day >= at.date()),
    "seenAt::date = DATE '2024-03-31'": (["seenat"], lambda seen: seen.date() == date(2024, 3, 31)),
}
# SQL: (the column that it reads, the same over that column's present values)
METRICS = {
    "sum(id)": ("id", lambda values: sum(values) if values else None),
    "avg(qty)": ("qty", lambda values: Fraction(sum(values), len(values)) if values else None),
    "max(ratio)": ("ratio", lambda values: max(values, default=None)),
    'count(distinct "order")': ("order", lambda values: len(set(values))),
}


def verdicts(result):
    """A TableResult in the form that `expected` gives."""
    checks = {check.name: (check.status, check.failed_rows) for check in result.checks}
    return {"rows in": result.rows, "quarantined": result.quarantined, **checks}


def expected(case, parent, now):
    """Each check's status and count by its name, with the numbers of rows that came in and were quarantined."""
    return Oracle(case.contract, case.rows, parent.to_pylist(), now).verdicts


class Oracle:
    """`survivors` are the rows that would be published, by lower-case column name."""

    def __init__(self, contract, rows, parent, now):
        self.zone, self.parent, self.now = ZoneInfo(contract["timezone"]), parent, now
        self.types = {name.lower(): column["type"]["value"] for name, column in contract["columns"].items()}
        self.survivors = [{k.lower(): self.typed(v, self.types[k.lower()]) for k, v in row.items()} for row in rows]
        self.verdicts = {"rows in": len(rows), "schema": ("passed", None)}
        rules = list(_rules(contract))
        for stage in range(3):
            self.count([rule for rule in rules if _stage(rule) == stage])
        if not any(rule["key"] == "rows" and "where" not in rule for rule in rules):
            self.verdicts["rows"] = ("passed" if self.survivors else "failed", None)
        for rule in (rule for rule in rules if _stage(rule) == 3):
            self.verdicts[rule["name"]] = ("passed" if self.measures_up(rule) else _failure(rule), None)
        self.verdicts["quarantined"] = quarantined = len(rows) - len(self.survivors)
        if any(rule["on_failure"] == "quarantine" for rule in rules):
            few = _within(quarantined, len(rows), contract["max_quarantined"])
            self.verdicts["max_quarantined"] = ("passed" if few else "failed", None)

    def typed(self, value, kind):
        if value is None or not str(value).strip() or value != value:
            return None
        if kind == "integer":
            return int(value) if value == int(value) else MISFIT
        if kind == "decimal(6,2)":
            number = Decimal(str(value))
            return number if number == round(number, 2) and abs(number) < 10_000 else MISFIT
        if kind == "date" and isinstance(value, datetime):
            return value.date() if value.time() == time.min else MISFIT
        if kind == "timestamptz":
            return value.astimezone(self.zone) if value.tzinfo else value.replace(tzinfo=self.zone)
        return value

    def literal(self, value, column):
        kind = self.types[column]
        if kind == "boolean":
            return value == "true"
        return Decimal(value) if kind.startswith("decimal") else self.typed(value, kind)

    def count(self, rules):
        set_aside = set()
        for rule in rules:
            judged = [row for row in self.survivors if self.is_judged(rule, row)]
            offenders = [row["id"] for row in judged if not self.keeps(rule, row, judged)]
            tolerated = _within(len(offenders), len(judged), rule.get("tolerance", 0))
            self.verdicts[rule["name"]] = ("passed" if tolerated else _failure(rule), len(offenders))
            if rule["on_failure"] == "quarantine":
                set_aside.update(offenders)
        self.survivors = [row for row in self.survivors if row["id"] not in set_aside]

    def is_judged(self, rule, row):
        key, values = rule["key"], [row[column] for column in rule["columns"]]
        if key == "type":
            return True
        if MISFIT in values or ("where" in rule and not _holds(rule["where"], row)):
            return False
        if key == "expect":
            return _holds(rule["value"], row) is not None
        present = [value is not None for value in values]
        return key == "required" or (any(present) if key == "unique" else all(present))

    def keeps(self, rule, row, judged):
        key, limit, columns = rule["key"], rule["value"], rule["columns"]
        value, values = row[columns[0]], [row[column] for column in columns]
        if key == "unique":
            copies = [other for other in judged if [other[column] for column in columns] == values]
            return copies[0] is row if rule.get("keep") == "first" else len(copies) == 1
        if key == "references":
            table, *to = limit.split(".") if isinstance(limit, str) else (limit["table"], *limit["to"])
            parents = self.survivors if table == "data" else self.parent
            return any([parent[column] for column in to] == values for parent in parents)
        if key in BOUNDS:
            return BOUNDS[key](value, self.literal(limit, columns[0]))
        return {
            "type": lambda: value is not MISFIT,
            "required": lambda: value is not None,
            "allowed": lambda: any(value == self.literal(item, columns[0]) for item in limit),
            "min_length": lambda: len(value) >= limit,
            "max_length": lambda: len(value) <= limit,
            "pattern": lambda: re.fullmatch(limit, value, re.ASCII),
            "expect": lambda: _holds(limit, row),
        }[key]()

    def measures_up(self, rule):
        rows = [row for row in self.survivors if "where" not in rule or _holds(rule["where"], row)]
        if rule["key"] == "rows":
            return rule["value"]["min"] <= len(rows) <= rule["value"]["max"]
        column, aggregate = METRICS[rule["value"]] if rule["key"] == "metric" else (rule["value"]["column"], None)
        values = [value for row in rows if (value := row[column.lower()]) is not None and value is not MISFIT]
        if aggregate:
            measure = aggregate(values)
            return measure is not None and all(BOUNDS[key](measure, rule[key]) for key in BOUNDS if key in rule)

        def days_on(days):
            moment = (self.now + timedelta(days=days)).astimezone(self.zone)
            forms = {"date": moment.date(), "timestamp": moment.replace(tzinfo=None), "timestamptz": moment}
            return forms[self.types[column.lower()]]

        return any(days_on(-1) <= value <= days_on(1) for value in values)


def _rules(contract):
    for name, column in contract["columns"].items():
        for key, rule in column.items():
            yield rule | {"key": key, "name": f"{name.replace(' ', '_')}_{key}", "columns": [name.lower()]}
    for check in contract["checks"]:
        key = next(key for key in ("expect", "unique", "references", "rows", "metric", "fresh") if key in check)
        value = check[key]
        columns = CONDITIONS[value][0] if key == "expect" else value if key == "unique" else []
        columns = value["columns"] if key == "references" else columns
        yield check | {"key": key, "value": value, "columns": [column.lower() for column in columns]}


def _stage(rule):
    if rule["key"] in ("rows", "metric", "fresh"):
        return 3
    return 2 if rule["value"] == "data.id" else 1 if rule["key"] == "unique" else 0


def _holds(sql, row):
    """True, False or None. A value of the wrong type takes its row out of the question."""
    columns, test = CONDITIONS[sql]
    values = [row[column] for column in columns]
    if MISFIT in values or (None in values and "IS NULL" not in sql):
        return None
    return test(*values)


def _within(count, total, allowance):
    return count * 100 <= int(allowance[:-1]) * total if isinstance(allowance, str) else count <= allowance


def _failure(rule):
    return "failed" if rule["on_failure"] == "block" else "warned"
