"""What the rules mean, row by row in plain Python. It shares no code with the toolkit.

It reads the contracts that `cases` draws, in which every rule is a mapping with its own `on_failure`.
"""

import math
import operator
import re
from datetime import date, datetime, time, timedelta
from decimal import Decimal
from fractions import Fraction
from itertools import pairwise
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
    "count(*)": ("id", len),
}
# Metrics that take dates for bounds.
LATEST = {"max(day)": "day", 'max("at")': "at", "max(seenAt)": "seenat"}
# A part of a `unique` key: (the column that it reads, the same over a present value)
EXPRESSIONS = {'lower("order")': ("order", str.lower), "id % 3": ("id", lambda id: id % 3), "abs(qty)": ("qty", abs)}
# A bound: (whether it starts from midnight, the days that it adds)
RELATIVE = {"now": (False, 0), "now - 2d": (False, -2), "today": (True, 0), "today - 2d": (True, -2)}
STEPS = {"1h": timedelta(hours=1), "1d": timedelta(days=1), "2d": timedelta(days=2)}
TABLE_WIDE = ("rows", "metric", "fresh", "no_gaps", "increasing", "no_overlap")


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
        if not any(rule["key"] == "rows" and not {"where", "by"} & set(rule) for rule in rules):
            self.verdicts["rows"] = ("passed" if self.survivors else "failed", None)
        for rule in (rule for rule in rules if _stage(rule) == 3):
            self.verdicts[rule["name"]] = self.table_wide(rule)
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
        if value in RELATIVE:
            from_midnight, days = RELATIVE[value]
            start = datetime.combine(self.now.astimezone(self.zone), time.min, self.zone) if from_midnight else self.now
            moment = (start + timedelta(days=days)).astimezone(self.zone)
            return {"date": moment.date(), "timestamp": moment.replace(tzinfo=None), "timestamptz": moment}[kind]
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
            copies = [other for other in judged if _key(rule, other) == _key(rule, row)]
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
            "forbidden": lambda: all(value != self.literal(item, columns[0]) for item in limit),
            "min_length": lambda: len(value) >= limit,
            "max_length": lambda: len(value) <= limit,
            "pattern": lambda: re.fullmatch(limit, value, re.ASCII),
            "expect": lambda: _holds(limit, row),
        }[key]()

    def table_wide(self, rule):
        by = [column.lower() for column in rule.get("by", ())]
        rows = [row for row in self.survivors if "where" not in rule or _holds(rule["where"], row)]
        groups = _grouped([row for row in rows if all(row[column] is not MISFIT for column in by)], by)
        if rule["key"] in ("no_gaps", "increasing", "no_overlap"):
            passes = [passed for own in groups.values() for passed in getattr(self, rule["key"])(rule["value"], own)]
        elif "equals" in rule:
            theirs = _grouped(self.parent, rule["equals"].get("by", ()))
            passes = [_agree(rule, groups.get(key), theirs.get(key)) for key in {*groups, *theirs}]
        else:
            passes = [self.measures_up(rule, own) for own in groups.values()]
        failed = passes.count(False)
        status = "passed" if _within(failed, len(passes), rule.get("tolerance", 0)) else _failure(rule)
        return status, failed if by or rule["key"] not in ("rows", "metric", "fresh") else None

    def no_gaps(self, rule, rows):
        values, step = sorted({value for (value,) in _present(rows, rule["column"])}), rule["step"]

        def is_gap(before, after):
            if step not in STEPS:
                return after - before > step
            if not isinstance(after, datetime):
                return after - before > STEPS[step]
            first, last = (self.typed(value, "timestamptz") for value in (before, after))
            on_the_wall = last.replace(tzinfo=None) - first.replace(tzinfo=None) > STEPS[step]
            passed = last.timestamp() - first.timestamp() > STEPS[step].total_seconds()
            return passed and (on_the_wall or (step == "1h" and bool(after.tzinfo)))

        return [not is_gap(*pair) for pair in pairwise(values)]

    def increasing(self, rule, rows):
        values = [value for _, value in sorted(_present(rows, rule["along"], rule["column"]))]
        rises = operator.lt if rule["strict"] else operator.le
        return [place == 0 or rises(values[place - 1], value) for place, value in enumerate(values)]

    def no_overlap(self, rule, rows):
        periods = [(row[rule["from"].lower()], row[rule["to"].lower()]) for row in rows]
        periods = [(start, math.inf if end is None else end) for start, end in periods if MISFIT not in (start, end)]
        periods = sorted(period for period in periods if period[0] is not None)
        return [
            start <= end and not any(max(start, other[0]) < min(end, other[1]) for other in periods[:place])
            for place, (start, end) in enumerate(periods)
        ]

    def measures_up(self, rule, rows):
        if rule["key"] == "metric" and rule["value"] in LATEST:
            column = LATEST[rule["value"]]
            latest = max(_present(rows, column), default=None)
            return bool(latest) and all(
                BOUNDS[key](latest[0], self.literal(rule[key], column)) for key in BOUNDS if key in rule
            )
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
        key = next(key for key in ("expect", "unique", "references", *TABLE_WIDE) if key in check)
        value = check[key]
        columns = CONDITIONS[value][0] if key == "expect" else value if key == "unique" else []
        columns = value["columns"] if key == "references" else columns
        columns = [EXPRESSIONS[column][0] if column in EXPRESSIONS else column for column in columns]
        yield check | {"key": key, "value": value, "columns": [column.lower() for column in columns]}


def _key(rule, row):
    parts = rule["value"] if isinstance(rule["value"], list) else rule["columns"]
    values = [row[column] for column in rule["columns"]]
    return [
        EXPRESSIONS[p][1](v) if p in EXPRESSIONS and v is not None else v for p, v in zip(parts, values, strict=True)
    ]


def _grouped(rows, by):
    groups = {} if by else {(): []}
    for row in rows:
        groups.setdefault(tuple(row[column] for column in by), []).append(row)
    return groups


def _present(rows, *columns):
    found = (tuple(row[column.lower()] for column in columns) for row in rows)
    return [values for values in found if None not in values and MISFIT not in values]


def _agree(rule, ours, theirs):
    """`equals`, whose other side is the parent's `sum(key)`."""
    column, aggregate = METRICS[rule["value"]]
    value = None if ours is None else aggregate([value for (value,) in _present(ours, column)])
    keys = [key for (key,) in _present(theirs or (), "key")]
    if value is None or not keys:
        return value is None and not keys
    return _within(abs(value - sum(keys)), abs(sum(keys)), rule["equals"]["within"])


def _stage(rule):
    if rule["key"] in TABLE_WIDE:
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
