"""A seeded table of numbers, dates and times, rich in the values on which engines disagree."""

import math
import random
from datetime import UTC, date, datetime, timedelta
from decimal import Decimal

import pyarrow as pa

ROWS = 2000
FLOATS = [0.0, -0.0, 0.5, -0.5, 1.5, 2.5, 0.015, 0.125, 1.005, 0.49999999999999994, 2.0**52 - 0.5, 2.0**53, 1e15, 1e16]
FLOATS += [1e22, 1e23, 1e-4, 1e-5, 1e100, -1e-100, math.inf, -math.inf, math.nan]
# Where clocks change in New York, on Lord Howe Island (by half an hour) and in São Paulo (at midnight), in UTC.
CLOCK_CHANGES = ["2024-03-10 07:00", "2024-11-03 06:00", "1967-10-29 06:00", "2024-04-06 15:00", "2024-10-05 15:30"]
CLOCK_CHANGES += ["2017-10-15 03:00", "2018-02-18 02:00"]


def generated_table():
    chance = random.Random(12)
    whole, pick = chance.randint, chance.choice

    def digits(most):
        return pick([-1, 1]) * whole(0, 10 ** whole(1, most) - 1)

    def amount():
        """Often a half at some decimal place."""
        return pick([digits(6) * 10 + 5, digits(9)]) / 10 ** whole(0, 5)

    def any_float():
        return pick([pick(FLOATS), amount(), chance.uniform(-1, 1) * 10.0 ** whole(-20, 20), digits(16) / 8])

    def day():
        """Often around the end of a month, of February or of a year."""
        first = date(pick([whole(1920, 2037), 1969, 1970, 2000, 2024]), pick([whole(1, 12), 1, 3]), 1)
        return first + timedelta(days=pick([whole(-4, 3), whole(0, 30)]))

    def time():
        if chance.random() < 0.4:  # near a change, in UTC or on the local clock, or a day or so from it
            hours = pick([0, 0, -5, -3, 11]) + pick([0, 0, -24, 24])
            start = datetime.fromisoformat(pick(CLOCK_CHANGES)) + timedelta(hours=hours, minutes=15 * whole(-6, 6))
        else:
            start = datetime.combine(day(), datetime.min.time()) + timedelta(seconds=pick([0, whole(0, 86_399)]))
        return start + timedelta(microseconds=pick([0, 0, -1, 500_000, whole(0, 999_999)]))

    columns = {
        "k": (pa.int64(), lambda: pick([-1, 1]) * whole(1, 14)),
        "n": (pa.int64(), lambda: pick([digits(8), digits(3) * 5, 0])),
        "big": (pa.int64(), lambda: digits(18)),
        "x": (pa.float64(), amount),
        "y": (pa.float64(), any_float),
        "unit": (pa.float64(), lambda: pick([chance.uniform(-1, 1), whole(-2, 2) / 2])),
        "price": (pa.decimal128(12, 3), lambda: Decimal(pick([digits(9), digits(5) * 50])).scaleb(-3)),
        "wide": (pa.decimal128(38, 10), lambda: Decimal(digits(26)).scaleb(-10)),
        "flag": (pa.bool_(), lambda: pick([True, False])),
        "d": (pa.date32(), day),
        "d2": (pa.date32(), day),
        "ts": (pa.timestamp("us"), time),
        "ts2": (pa.timestamp("us"), time),
        "tz": (pa.timestamp("us", "UTC"), lambda: time().replace(tzinfo=UTC)),
        "tz2": (pa.timestamp("us", "UTC"), lambda: time().replace(tzinfo=UTC)),
    }
    values = {
        name: pa.array([None if chance.random() < 0.02 else make() for _ in range(ROWS)], kind)
        for name, (kind, make) in columns.items()
    }
    # Every quarter of an hour around each change, and a day before and after it.
    around = [
        datetime.fromisoformat(change) + timedelta(days=days, minutes=15 * quarters)
        for change in CLOCK_CHANGES
        for days in (-1, 0, 1)
        for quarters in range(-5, 6)
    ]
    values["tz"] = pa.concat_arrays([pa.array(around, values["tz"].type), values["tz"][len(around) :]])
    return pa.table({"id": range(ROWS), "bucket": [whole(0, ROWS // 5) for _ in range(ROWS)], **values})
