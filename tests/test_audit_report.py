"""The audit's report, driven in a real browser."""

import re

import numpy as np
import pandas as pd
import pytest
from playwright.sync_api import expect

import concept_geom as cg

FORMULA = "=1+1"


@pytest.fixture(scope="module")
def audited(photos, tmp_path_factory):
    """Three concepts, features, and a model that takes red for something strange on the left."""
    labels, folder = pd.read_csv(photos / "labels.csv"), tmp_path_factory.mktemp("audit")
    labels = labels.assign(side=np.where(labels.x < 0.5, "left", "right"), large=labels.scale > 0.8)
    labels = labels.assign(image=[str(photos / name) for name in labels.image])
    guesses = labels.color.mask((labels.color == "red") & (labels.side == "left") & ~labels.large, FORMULA)
    names = ["color", "side", "large"]
    cg.audit(photos / "embeddings.npy", labels, names, predictions={"color": guesses}, seen_per_value=1).save(folder)
    return folder / "report.html", labels.assign(wrong=guesses != labels.color)


@pytest.fixture
def visit(browser):
    pages, complaints = [], []

    def visit(path, width=1200):
        pages.append(page := browser.new_page(viewport={"width": width, "height": 800}))
        page.on("console", lambda message: complaints.append(message.text))
        page.on("pageerror", lambda error: complaints.append(str(error)))
        page.goto(path.as_uri())
        page.wait_for_selector("body[data-ready]")
        return page

    yield visit
    for page in pages:
        page.close()
    assert not complaints


def downloaded(page):
    with page.expect_download() as download:
        page.get_by_role("button", name="Download as CSV").click()
    return pd.read_csv(download.value.path())


def test_a_cell_shows_its_counts_and_its_photographs_with_mistakes_first(audited, visit):
    page, labels = visit(audited[0]), audited[1]
    page.get_by_label("Rows").first.select_option("color")
    page.get_by_label("Columns").select_option("side")
    cell = labels[(labels.color == "red") & (labels.side == "left")]
    page.get_by_role("button", name="blue, right").click()
    expect(page.locator("#cards .mistake")).to_have_count(0)
    page.get_by_role("button", name=f"red, left: {sum(~cell.wrong)} of {len(cell)} right").click()

    cards = page.locator("#cards .card").all_inner_texts()
    assert [f"taken for {FORMULA}" in card for card in cards] == sorted(cell.wrong, reverse=True)[:24]
    assert page.locator("#cards img").first.evaluate("image => image.decode().then(() => image.naturalWidth)") == 16
    rows = downloaded(page)
    assert sorted(rows.image) == sorted(cell.image) and set(rows.color_predicted) == {"red", f"'{FORMULA}"}

    page.get_by_label("Columns").select_option("large")
    large = sum((labels.color == "red") & labels.large)
    expect(page.get_by_role("button", name=f"red, True: {large} of {large} right")).to_be_visible()
    page.get_by_label("Answers of").select_option(index=1)
    expect(page.locator(".grid caption")).to_have_count(4)  # one for each concept, and the training rows
    assert not re.search(r"\de-\d", page.inner_text("main")) and page.locator("h2").last.inner_text() == "Geometry"


def test_the_map_shows_a_point_takes_a_color_and_selects_a_box(audited, visit):
    page = visit(audited[0])
    page.get_by_label("Color by").select_option("side")
    assert page.locator("#key li").all_inner_texts() == ["left", "right"]
    page.locator("#map").scroll_into_view_if_needed()
    box, (x, y) = page.locator("#map").bounding_box(), page.evaluate("map.points[0]")
    page.mouse.move(box["x"] + x + 1, box["y"] + y + 1)
    expect(page.locator("#tip img")).to_be_visible()

    page.mouse.move(box["x"] + 2, box["y"] + 2)
    page.mouse.down()
    page.mouse.move(box["x"] + box["width"] - 2, box["y"] + box["height"] - 2)
    page.mouse.up()
    assert sorted(downloaded(page).image) == sorted(audited[1].image)


def test_the_keyboard_reaches_everything_at_a_phones_width(audited, visit):
    page = visit(audited[0], width=360)
    assert page.evaluate("document.documentElement.scrollWidth") <= 360

    def tab_to(selector):
        for _ in range(30):
            page.keyboard.press("Tab")
            if page.locator(f"{selector}:focus").count():
                return
        pytest.fail(f"Tab never reaches {selector}")

    tab_to(".grid button")
    for key in ("ArrowDown", "ArrowRight", "Enter"):
        page.keyboard.press(key)
    expect(page.locator(".grid button:focus")).to_have_attribute("data-cell", "1,1")
    expect(page.locator(".grid button:focus")).to_have_attribute("aria-pressed", "true")
    tab_to("#map")
    page.keyboard.press("ArrowRight")
    expect(page.locator("#tip img")).to_be_visible()
    page.keyboard.press("Enter")
    expect(page.locator("#chosen")).to_contain_text("From the map")


def test_the_policy_stops_any_other_script(audited, browser, tmp_path):
    page, text = browser.new_page(), audited[0].read_text("utf-8")
    (tmp_path / "a.html").write_text(text.replace("<main>", "<main><script>document.title = 'ran'</script>"), "utf-8")
    page.goto((tmp_path / "a.html").as_uri())
    page.wait_for_selector("body[data-ready]")
    assert page.title().startswith("Audit of")
    page.close()


def test_a_table_too_large_for_the_page_is_sampled_and_says_so(visit, tmp_path, monkeypatch):
    monkeypatch.setattr("concept_geom.views.audit.packing.ROW_BYTES", 5000)
    cells = np.random.default_rng(0).integers([50, 3], size=(5000, 2))
    cg.audit(pd.DataFrame(cells, columns=["a", "b"]), predictions={"a": cells[:, 0] // 2 * 2}).save(tmp_path)
    page = visit(tmp_path / "report.html")
    assert re.search(r"random [\d,]+ of the 5,000 scored rows", page.inner_text("main"))
    assert len(page.inner_text("#rows-data")) <= 5000 and page.locator(".grid").first.locator("tbody tr").count() == 40
    assert len(pd.read_csv(tmp_path / "mistakes.csv")) == (cells[:, 0] % 2).sum()
