"""Write the sample data of the shipped pipelines. It is made up, and the same on every run.

Usage: python data/generate.py [FOLDER]
"""

import csv
import random
import sys
from collections.abc import Iterable, Sequence
from datetime import datetime, timedelta
from pathlib import Path

CUSTOMERS = 40


def write(path: Path, header: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    with path.open("w", newline="", encoding="utf-8") as file:
        csv.writer(file, lineterminator="\n").writerows([header, *rows])


def scores(folder: Path) -> None:
    chance = random.Random(1)
    rows: list[list[object]] = [[chance.randint(21, 80), chance.randint(0, 10)] for _ in range(200)]
    faulty = chance.sample(rows, 14)
    for row in faulty[:6]:
        row[0] = -42
    for row in faulty[6:]:
        row[1] = None
    write(folder / "scores.csv", ["age", "score"], rows)


def customers(folder: Path) -> None:
    chance = random.Random(2)
    countries = ["BE", "DE", "FR", "NL", "NO"]
    rows = [[number, f"customer{number}@example.org", chance.choice(countries)] for number in range(1, CUSTOMERS + 1)]
    write(folder / "customers.csv", ["customer_id", "email", "country"], rows)


def orders(folder: Path) -> None:
    """Five days, one of them the 23-hour day on which Amsterdam's clocks go forward."""
    chance, order_id = random.Random(3), 1000
    for day in (datetime(2024, 3, 28) + timedelta(days) for days in range(5)):
        rows: list[list[object]] = []
        for minute in sorted(chance.sample(range(6 * 60, 24 * 60), chance.randint(40, 60))):
            order_id += 1
            amount, status = f"{chance.uniform(5, 400):.2f}", chance.choice(["open", "paid", "shipped"])
            rows.append([order_id, chance.randint(1, CUSTOMERS), amount, status, day + timedelta(minutes=minute)])
        no_id, no_customer, negative, repeated = chance.sample(rows, 4)
        no_id[0], no_customer[1], negative[2] = None, None, f"-{negative[2]}"
        header = ["order_id", "customer_id", "amount", "status", "ordered_at"]
        write(folder / "orders" / f"{day:%Y-%m-%d}.csv", header, [*rows, repeated])


if __name__ == "__main__":
    target = Path(sys.argv[1]) if len(sys.argv) > 1 else Path(__file__).parent
    for generate in (scores, customers, orders):
        generate(target)
