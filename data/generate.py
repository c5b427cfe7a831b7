"""Write the sample data of the shipped pipelines. It is made up, and the same on every run.

Usage: python data/generate.py [FOLDER]
"""

import csv
import random
import sqlite3
import sys
from collections.abc import Iterable, Sequence
from contextlib import closing
from datetime import datetime, timedelta
from pathlib import Path

CUSTOMERS = 40
# The names and types of the Chinook sample database, so that the same pipeline reads either.
MUSIC_STORE = {
    "Track": "TrackId INTEGER PRIMARY KEY, Name NVARCHAR(200), AlbumId INTEGER, MediaTypeId INTEGER, GenreId INTEGER, "
    "Composer NVARCHAR(220), Milliseconds INTEGER, Bytes INTEGER, UnitPrice NUMERIC(10,2)",
    "Invoice": "InvoiceId INTEGER PRIMARY KEY, CustomerId INTEGER, InvoiceDate DATETIME, BillingAddress NVARCHAR(70), "
    "BillingCity NVARCHAR(40), BillingState NVARCHAR(40), BillingCountry NVARCHAR(40), "
    "BillingPostalCode NVARCHAR(10), Total NUMERIC(10,2)",
    "InvoiceLine": "InvoiceLineId INTEGER PRIMARY KEY, InvoiceId INTEGER, TrackId INTEGER, UnitPrice NUMERIC(10,2), "
    "Quantity INTEGER",
}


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


def shipments(folder: Path) -> None:
    """A carrier's change feed, in which some changes come a day late and some shipments are called off."""
    chance, changes = random.Random(5), []
    for shipment in range(1, 21):
        moment = datetime(2024, 3, 28) + timedelta(minutes=chance.randint(0, 24 * 60))
        for status in ["packed", "cancelled"] if shipment % 7 == 0 else ["packed", "sent", "delivered"]:
            moment += timedelta(minutes=chance.randint(60, 24 * 60))
            sent = moment.date() + timedelta(days=chance.random() < 0.2)
            changes.append((sent, [shipment, chance.choice(["van", "parcel"]), status, moment]))
    for day in sorted({sent for sent, _ in changes}):
        rows = [row for sent, row in changes if sent == day]
        write(folder / "shipments" / f"{day}.csv", ["shipment_id", "service", "status", "changed_at"], rows)


def music_store(folder: Path) -> None:
    chance = random.Random(4)
    moods = ["Blue", "Broken", "Distant", "Electric", "Golden", "Midnight", "Quiet", "Restless", "Silver", "Winter"]
    things = ["Avenue", "Café", "Echo", "Harbour", "Lantern", "Orchard", "Signal", "Tide"]
    places = [
        ("Ghent", "Belgium"),
        ("Lyon", "France"),
        ("Köln", "Germany"),
        ("Tromsø", "Norway"),
        ("Porto", "Portugal"),
    ]
    rows: dict[str, list[list[object]]] = {table: [] for table in MUSIC_STORE}
    cents: dict[int, int] = {}
    for track, name in enumerate((f"{mood} {thing}" for mood in moods for thing in things), start=1):
        cents[track], length = chance.choice([99, 99, 99, 199]), chance.randint(90_000, 420_000)
        album, composer = (track + 9) // 10, chance.choice([None, f"Composer {chance.randint(1, 12)}"])
        rows["Track"].append([track, name, album, 1, album % 3 + 1, composer, length, length * 32, cents[track] / 100])
    for invoice in range(1, 41):
        sold, customer = chance.sample(sorted(cents), chance.randint(1, 6)), chance.randint(1, 15)
        (city, country), day = places[customer % len(places)], datetime(2024, 1, 1) + timedelta(days=3 * invoice)
        address = [f"{customer} Example Street", city, None, country, f"{customer:05}"]
        rows["Invoice"].append([invoice, customer, str(day), *address, sum(cents[track] for track in sold) / 100])
        for track in sold:
            rows["InvoiceLine"].append([len(rows["InvoiceLine"]) + 1, invoice, track, cents[track] / 100, 1])
    path = folder / "music_store.sqlite"
    path.unlink(missing_ok=True)
    with closing(sqlite3.connect(path)) as database, database:
        for table, columns in MUSIC_STORE.items():
            database.execute(f"CREATE TABLE {table} ({columns})")
            database.executemany(f"INSERT INTO {table} VALUES ({', '.join('?' * len(rows[table][0]))})", rows[table])


if __name__ == "__main__":
    target = Path(sys.argv[1]) if len(sys.argv) > 1 else Path(__file__).parent
    for generate in (scores, customers, orders, shipments, music_store):
        generate(target)
