"""Suggestions that rest on what a column means: keys, references, ranges, money and personal data."""

from datetime import date, timedelta
from itertools import product

import pytest

from quality_pipeline_tests.discovery.test_init import contracts, write
from quality_pipeline_tests.discovery.test_profile import of_column, run

pytestmark = pytest.mark.integration

CODES = ["".join(letters) for letters in product("ABCD", repeat=3)]
DAYS = [date(2024, 1, 1) + timedelta(days=days) for days in range(30)]


def csv(header, rows):
    return header + "\n" + "".join(",".join(map(str, row)) + "\n" for row in rows)


@pytest.fixture(scope="module")
def found(tmp_path_factory):
    folder = tmp_path_factory.mktemp("suggested")
    files = {
        "ports.csv": csv("title,unloc,lat", ((f"Port {n % 9}", code, n + 0.5) for n, code in enumerate(CODES))),
        "trips.csv": csv(
            "size,dest,grade,captain_rep_id,temp,distance",
            ((n * n, CODES[n % 7], ("AAA", "BBB", "ZZZ")[n % 3], n % 2 + 1, n % 5, n % 5) for n in range(60)),
        ),
        "staff.csv": csv("id,reports_to", [(1, ""), (2, 1)]),
        "tides.csv": csv("gauge,day,level", ((gauge, day, 1.5) for gauge in "xy" for day in DAYS)),
        "crops.csv": csv("kg,field,seed,plot", ((1.5, *cell) for cell in product("abcd", "uvwx", range(4)))),
    }
    assert run("init", folder / "project", "--from", *write(folder, files)).exit_code == 0
    return contracts(folder / "project")


def having(contract, key):
    return {name: column[key] for name, column in contract["columns"].items() if key in column}


def test_codes_series_and_grids_are_keys_and_a_measure_is_not(found):
    assert having(found["ports"], "unique") == {"unloc": "true"}
    assert {"unique": ["gauge", "day"]} in found["tides"]["checks"]
    assert {"unique": ["field", "seed", "plot"]} in found["crops"]["checks"]
    assert having(found["trips"], "unique") == {}


def test_references_are_found_by_values_and_by_roles(found):
    assert having(found["trips"], "references") == {"dest": "ports.unloc", "captain_rep_id": "staff.id"}
    assert having(found["staff"], "references") == {"reports_to": "staff.id"}


def test_only_what_cannot_be_negative_gets_a_floor_of_zero(found):
    assert set(having(found["trips"], "min")) == {"size", "distance"}
    assert [found["ports"]["columns"]["lat"][key]["value"] for key in ("min", "max")] == ["-90", "90"]


@pytest.mark.parametrize(
    ("name", "values", "kind"),
    [
        ("fare", ["7.5", "12"], "decimal(18,2)"),
        ("x", ["$1.005", "$2"], "decimal(18,4)"),
        ("tax_rate", ["0.21", "0.09"], "float"),
        ("cost", ["0.333333", "1"], "float"),
        ("opens", ["09:00", "17:30"], "time"),
        ("lap", ["01:20", "01:31"], "string"),
    ],
)
def test_money_is_a_decimal_and_a_time_of_day_a_time(tmp_path, name, values, kind):
    assert of_column(tmp_path, name, values)["type"] == kind


@pytest.mark.parametrize(
    ("name", "values", "sensitive"),
    [
        ("CardHolder", ["A B"], True),
        ("mobileno", ["x"], True),
        ("reach", ["07700 900123", "0612345678"], True),
        ("line1", ["12 Example Road", "Flat 2, 7 Sample St."], True),
        ("ort", ["Beispielstraße 12"], True),
        ("item", ["12 red pens", "3 way switch"], False),
        ("slot", ["01-02-2024", "01-03-2024"], False),
    ],
)
def test_addresses_card_holders_and_mobile_numbers_are_marked(tmp_path, name, values, sensitive):
    assert of_column(tmp_path, name, values)["sensitive"] == sensitive
