import pytest

from quality_pipeline_tests.folders import Folder
from quality_pipeline_tests.reports.html.pages import SHOP, page_of

pytestmark = pytest.mark.integration

MARKUP = "</script><img src=x onerror=document.title=1>"


@pytest.fixture(scope="module")
def file(tmp_path_factory):
    folder = Folder(tmp_path_factory.mktemp("shop")).write(SHOP)
    folder.edit("people.csv", "bob@example.org", MARKUP)
    folder.edit("people.yml", "One row per person.", f"'{MARKUP}'")
    folder.edit("visits/2024-02-01.csv", "minutes\n2024-02-01,9999", f"minutes,{MARKUP}\n2024-02-01,9999,")
    folder.build("people", "visits")
    (folder.path / "report.html").write_text(page_of(folder))
    return folder.path / "report.html"


@pytest.mark.parametrize("width", [1200, 360])
def test_the_page_works_offline_and_fits(browser, file, width):
    page, requests, faults = browser.new_page(viewport={"width": width, "height": 800}, offline=True), [], []
    page.on("request", lambda request: requests.append(request.url))
    page.on("pageerror", lambda error: faults.append(error))
    page.on("console", lambda message: faults.append(message.text))
    page.goto(file.as_uri())
    assert page.inner_text("h1") == "1 table needs attention"
    fills = page.eval_on_selector_all(".diagram rect", "boxes => boxes.map(box => getComputedStyle(box).fill)")
    assert len(fills) == 4 and len(set(fills)) == 3

    page.click(".diagram a.held_back")
    page.mouse.move(0, 0)  # or it may come to rest on a chart, as the page scrolls
    page.wait_for_selector(".sheet[open] canvas")
    assert page.locator(".sheet[open] .calendar .held_back").all_inner_texts() == ["1"]
    assert page.inner_text(".sheet[open] output").endswith("3 Feb 2024: 1")
    page.hover(".sheet[open] .u-over", position={"x": 2, "y": 20})
    page.wait_for_selector("output:has-text('30 Jan 2024: 2')")

    page.eval_on_selector_all("details", "all => all.forEach(details => details.open = true)")
    assert page.evaluate("document.documentElement.scrollWidth") == width
    assert page.inner_text("main").count(MARKUP) >= 3 and not page.locator("img").count()
    assert (requests, faults) == ([file.as_uri()], [])


def test_printing_opens_every_table(browser, file):
    page = browser.new_page()
    page.goto(file.as_uri())
    page.evaluate(
        "addEventListener('beforeprint', () => window.printed = document.querySelectorAll('.sheet[open]').length)"
    )
    page.pdf()
    assert page.evaluate("printed") == 4 and page.locator("canvas").count()
    assert not page.locator(".sheet[open]").count()


def test_a_link_opens_its_table_or_day_by_name(browser, file):
    page = browser.new_page()
    page.goto(f"{file.as_uri()}#table-visits")
    assert page.locator(".sheet[open]").get_attribute("data-name") == "visits"
    page.click(".calendar a")
    assert page.url.endswith("#table-visits/2024-02-01") and "9999" in page.inner_text(".partition[open]")


def test_the_search_comes_first_and_matches_names_alone(browser, tmp_path):
    long = "a_table_whose_name_differs_only_at_its_very_end_"
    folder = Folder(tmp_path).write({f"{long}{n}.sql": "-- About zebras.\nselect 1 as n" for n in range(11)})
    (tmp_path / "report.html").write_text(page_of(folder))
    page = browser.new_page(color_scheme="dark")
    page.goto((tmp_path / "report.html").as_uri())
    assert len(set(page.locator(".diagram text:not(.word)").all_text_contents())) == 11
    assert page.evaluate("getComputedStyle(document.body).backgroundColor") == "rgb(17, 21, 28)"
    page.keyboard.press("Tab")
    page.keyboard.type("zebras")
    assert page.inner_text("#found") == 'No table has "zebras" in its name.'
    page.fill("#find", "END_7")
    page.keyboard.press("Enter")
    assert page.url.endswith(f"#table-{long}7") and page.locator(".sheet[open]").count() == 1
