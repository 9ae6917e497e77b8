"""The page of an audit and of a repair, driven in a real browser, against the files that it was made from."""

import re
import shlex
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import torch
from playwright.sync_api import expect

import concept_geom as cg

FORMULA = "=1+1"
LAPTOP, PHONE = {"width": 1366, "height": 768}, {"width": 375, "height": 667}
GRID = ["-c", "type", "-c", "colour"]


@pytest.fixture(scope="module")
def audited(photos, tmp_path_factory):
    """Three concepts, features, and a model that takes red for something strange on the left."""
    labels, folder = pd.read_csv(photos / "labels.csv"), tmp_path_factory.mktemp("audit")
    labels = labels.assign(side=np.where(labels.x < 0.5, "left", "right"), large=labels.scale > 0.8)
    labels = labels.assign(image=[str(photos / name) for name in labels.image])
    guesses = labels.color.mask((labels.color == "red") & (labels.side == "left") & ~labels.large, FORMULA)
    report = cg.audit(photos / "embeddings.npy", labels, ["large", "color", "side"], predictions={"color": guesses})
    report.save(folder)
    return folder, labels.assign(wrong=guesses != labels.color), report


@pytest.fixture(scope="module")
def repaired(cli, photos, tmp_path_factory):
    """12 types in 9 colours, a label that is wrong, and a user's model that is right only in the training cells."""
    folder, random = tmp_path_factory.mktemp("repair"), np.random.default_rng(0)
    types, colours, copy = np.indices([12, 9, 8]).reshape(3, -1)
    vectors = random.normal(size=(12, 32))[types] + random.normal(size=(9, 32))[colours]
    vectors += 0.8 * random.normal(size=vectors.shape)
    names = np.array([f"typé {n:02}" for n in range(12)])
    images = sorted(map(str, (photos / "my images").iterdir()))
    seen = (types - colours) % 9 < 3
    labels = pd.DataFrame({"image": np.resize(images, len(types)), "type": names[types], "colour": colours})
    labels = labels.assign(colour="c" + labels.colour.astype(str), split=np.where(copy < 3, "test", "train"))
    labels = labels.assign(id=[f"r{row}" for row in labels.index], yours=names[np.where(seen, types, types - 1)])
    labels.loc[7, "type"] = names[5]
    exists = types + colours < 17
    kept = exists & (seen | (copy < 3))
    labels[kept].drop(columns="yours").to_csv(folder / "labels.csv", index=False)
    labels[kept][["id", "yours"]].rename(columns={"yours": "type_pred"}).to_csv(folder / "yours.csv", index=False)
    np.savez(folder / "e.npz", features=vectors[kept], ids=labels.id[kept].to_numpy(str))
    np.save(folder / "pool.npy", vectors[exists & ~kept])
    given = [folder / "labels.csv", *GRID, "--embeddings", folder / "e.npz", "--id-column", "id"]
    more = ["--unlabeled", folder / "pool.npy", "--predictions", folder / "yours.csv"]
    outcome = cli("repair", *given, *more, "--out", folder / "run")
    assert outcome.code == 0, outcome.err
    return folder / "run", labels[kept & (copy < 3)], vectors[kept & (copy < 3)], outcome.out


@pytest.fixture
def visit(browser):
    pages, complaints = [], []

    def visit(folder, viewport=LAPTOP, **options):
        pages.append(page := browser.new_page(viewport=viewport, **options))
        page.on("console", lambda message: complaints.append(message.text))
        page.on("pageerror", lambda error: complaints.append(str(error)))
        page.goto((folder / "report.html").as_uri())
        page.wait_for_selector("body[data-ready]")
        return page

    yield visit
    for page in pages:
        page.close()
    assert not complaints


def downloaded(page, name="Download"):
    with page.expect_download() as download:
        page.get_by_role("button", name=name, exact=True).click()
    return download.value.suggested_filename, Path(download.value.path())


def cells_of(grid):
    """Each cell's right answers and rows, as a screen reader hears them."""
    said = grid.locator("button").evaluate_all("buttons => buttons.map(own => own.ariaLabel)")
    found = filter(None, (re.match(r"(.*), (.*): (\d+) of (\d+) right", text) for text in said))
    return {own.group(1, 2): (int(own[3]), int(own[4])) for own in found}


def tallied(right, *labels):
    return {cell: (own.sum(), len(own)) for cell, own in right.groupby([own.astype(str) for own in labels])}


def test_an_audit_opens_on_the_cell_that_its_sentence_names(audited, visit):
    folder, labels, _ = audited
    page = visit(folder)
    expect(page.locator("h1")).to_have_text("Your model does worst on large False, color red, side left.")
    expect(page.locator("#summary")).to_contain_text(f"color: 0 of {labels.wrong.sum()} right. Taken for {FORMULA}")
    expect(page.locator("#cards img").first).to_be_in_viewport(ratio=1)
    assert page.locator("#cards img").first.evaluate("image => image.decode().then(() => image.naturalWidth)") == 16

    page.get_by_label("Rows").first.select_option("color")
    page.get_by_label("Columns").select_option("side")
    assert cells_of(page.locator(".grid")) == tallied(~labels.wrong, labels.color, labels.side)
    page.get_by_role("button", name="red, left:").click()
    cell = labels[(labels.color == "red") & (labels.side == "left")]
    cards = page.locator("#cards .card").all_inner_texts()
    assert [f"taken for {FORMULA}" in card for card in cards] == sorted(cell.wrong, reverse=True)[:24]
    name, file = downloaded(page)
    rows = pd.read_csv(file)
    assert name == "red-left.csv" and file.read_bytes().startswith(b"\xef\xbb\xbf")
    assert sorted(rows.image) == sorted(cell.image) and set(rows.color_predicted) == {"red", f"'{FORMULA}"}


def test_only_the_pair_that_was_hidden_passes_for_unseen(audited, visit):
    folder, _, report = audited
    page = visit(folder)
    page.get_by_label("Whose answers").select_option("embeddings")
    first, second = report["holdout"]["pair"]
    (third,) = set(report["levels"]) - {first, second}
    assert [page.locator(f"#{side}").input_value() for side in ("down", "across")] == [first, second]
    expect(page.locator("#legend")).to_contain_text("Each was hidden from training")
    expect(page.locator(".grid .dot")).to_have_count(0)
    page.get_by_label("Columns").select_option(third)
    expect(page.locator("#legend")).to_contain_text("this grid doesn't test unseen ones")
    expect(page.locator(".grid button:not(.dot)")).to_have_count(0)


@pytest.mark.usefixtures("blank_plots")
def test_an_embeddings_page_opens_on_the_pair_of_its_verdict(visit, tmp_path):
    a, b, c, _ = np.indices([2, 3, 3, 8]).reshape(4, -1)
    noise = 0.1 * np.random.default_rng(0).normal(size=(144, 10))
    labels = pd.DataFrame({"a": a, "b": b, "c": c}).astype(str).add("x")
    report = cg.audit(np.c_[a, np.eye(9)[3 * b + c]] + noise, labels)  # b and c are no sum
    report.save(tmp_path)
    page = visit(tmp_path)
    assert re.search(r"cell is b \dx, c \dx\.$", page.inner_text("h1")) and report["holdout"]["pair"] == ["b", "c"]
    assert [page.locator(f"#{side}").input_value() for side in ("down", "across")] == ["b", "c"]


def test_the_map_has_true_colors_and_selects_by_touch(audited, visit):
    page = visit(audited[0], PHONE, has_touch=True)
    page.get_by_role("button", name="Map").click()
    page.get_by_label("Color by").select_option("color")
    middle = "own => [...own.getContext('2d').getImageData(14, 15, 1, 1).data]"
    for name, channel in {"red": 0, "green": 1, "blue": 2}.items():
        assert np.argmax(page.locator("#key li", has_text=name).locator("canvas").evaluate(middle)[:3]) == channel

    box, tools = page.locator("#map").bounding_box(), page.context.new_cdp_session(page)
    for kind, share in [("touchStart", 0.01), ("touchMove", 0.5), ("touchMove", 0.99), ("touchEnd", None)]:
        points = [{"x": box["x"] + share * box["width"], "y": box["y"] + share * box["height"]}] if share else []
        tools.send("Input.dispatchTouchEvent", {"type": kind, "touchPoints": points})
    expect(page.locator("#chosen")).to_have_text("From the map")
    assert sorted(pd.read_csv(downloaded(page)[1]).image) == sorted(audited[1].image)


@pytest.mark.usefixtures("blank_plots")
def test_the_better_encoder_leads_and_the_map_follows_the_chosen_one(visit, tmp_path):
    a, b, _ = np.indices([3, 3, 12]).reshape(3, -1)
    vectors = np.c_[np.eye(3)[a], np.eye(3)[b]] + 0.1 * np.random.default_rng(0).normal(size=(108, 6))
    half = torch.nn.Linear(6, 3)
    half.weight.data = torch.eye(6)[:3]
    data = cg.read(pd.DataFrame({"a": a, "b": b}), ["a:categorical", "b:categorical"], embeddings=vectors)
    cg.audit(data, encoder={"whole": torch.nn.Identity(), "half": half}, seen_per_value=2).save(tmp_path)
    page = visit(tmp_path)
    expect(page.locator("h1")).to_contain_text("whole does best")
    expect(page.locator(".grid caption")).to_have_text(["half", "whole"])
    page.get_by_role("button", name="Map").click()
    spreads = []
    for name in ("whole", "half"):
        page.get_by_label("Whose answers").select_option(name)
        spreads.append(
            np.array(page.evaluate("map.points"))[
                page.evaluate("data.map.rows.map(row => data.rows.levels[0][row] === 0)")
            ]
            .std(0)
            .max()
        )
    assert spreads[0] > 2 * spreads[1]  # without b, the rows of one value of a lie together


def test_the_keyboard_reaches_everything_and_no_table_is_cut_on_a_phone(audited, visit):
    page = visit(audited[0], PHONE)

    def tab_to(selector, key="Tab"):
        for _ in range(40):
            page.keyboard.press(key)
            if page.locator(f"{selector}:focus").count():
                return
        pytest.fail(f"Tab never reaches {selector}")

    tab_to(".grid button")
    for key in ("ArrowDown", "ArrowLeft", "Enter"):
        page.keyboard.press(key)
    expect(page.locator(".grid button:focus")).to_have_attribute("aria-pressed", "true")
    expect(page.locator("#chosen")).to_have_text("large True, color green")
    tab_to("#modes button:last-child", "Shift+Tab")
    page.keyboard.press("Enter")
    tab_to("#map")
    page.keyboard.press("ArrowRight")
    expect(page.locator("#tip img")).to_be_visible()
    page.keyboard.press("Enter")
    expect(page.locator("#chosen")).to_have_text("From the map")
    tab_to("summary")
    page.keyboard.press("Enter")
    edges = page.locator(".plain td").evaluate_all("cells => cells.map(own => own.getBoundingClientRect().right)")
    assert len(edges) > 50 and min(edges) > 0 and max(edges) <= page.evaluate("document.body.scrollWidth") == 375


def test_a_repair_sets_the_users_model_beside_the_saved_one(repaired, visit):
    run, test, vectors, printed = repaired
    page = visit(run, color_scheme="dark")
    expect(page.locator("h1")).to_contain_text("The repaired model beats yours on type")
    assert page.evaluate("getComputedStyle(document.body).backgroundColor") == "rgb(14, 16, 21)"
    before = test.yours == test.type
    after = test.type == cg.load(run).predict(vectors).type.to_numpy()
    assert [cells_of(grid) for grid in page.locator(".grid").all()] == [
        tallied(right, test.type, test.colour) for right in (before, after)
    ]
    figures = page.locator(".figures").inner_text().split()
    assert [float(figures[place].strip("%")) for place in (0, 2)] == pytest.approx(
        [100 * before.mean(), 100 * after.mean()], abs=0.5
    )
    assert f"{figures[0]} -> {figures[2]}" in printed

    page.get_by_role("button", name="Change").click()
    gains = (after.astype(int) - before).groupby([test.type, test.colour]).sum()
    assert [page.locator(f".grid .{tone}", has_text=sign).count() for tone, sign in [("good", "+"), ("bad", "−")]] == [
        (gains > 0).sum(),
        (gains < 0).sum(),
    ]
    expect(page.locator("#chips")).to_contain_text(f"Got worse ({(gains < 0).sum()})")


@pytest.mark.parametrize("viewport", [LAPTOP, PHONE])
def test_a_chosen_cell_and_its_photographs_are_seen_together(repaired, visit, viewport):
    page = visit(repaired[0], viewport)
    for part in (page.locator("h1"), *page.locator(".grid").all()):
        expect(part).to_be_in_viewport(ratio=1)
    cell = page.locator("#collect tbody button").first
    names = cell.inner_text().split(" · ")
    cell.click()
    expect(page.locator("#chosen")).to_have_text("type {}, colour {}".format(*names))
    for part in (page.locator("#cards img").first, page.locator(".grid").last):
        expect(part).to_be_in_viewport(ratio=0.99)
    chosen = page.locator(".grid [aria-pressed=true]").last
    on_top = "(own, { x, y }) => document.elementFromPoint(x + 9, y + 9) === own"
    assert chosen.evaluate(on_top, chosen.bounding_box())
    page.locator(".grid button").last.dispatch_event("click")
    assert chosen.evaluate(on_top, chosen.bounding_box())


def test_each_list_is_shown_and_downloads_as_its_file(repaired, visit):
    run = repaired[0]
    page = visit(run)
    for name in ("suspects.csv", "accept.csv", "collect.csv"):
        saved_as, file = downloaded(page, f"Download {name}")
        assert saved_as == name and file.read_bytes() == (run / name).read_bytes()
    assert (run / "collect.csv").read_bytes().startswith(b"\xef\xbb\xbf")
    expect(page.locator("#suspects .card").first).to_contain_text("type: typé 05likelier typé 00")
    expect(page.locator("#suspects img").first).to_be_visible()
    asked = pd.read_csv(run / "collect.csv")
    assert len(asked) > 10 and (asked.type.str[-2:].astype(int) + asked.colour.str[1].astype(int) < 17).all()

    page.get_by_role("slider").press("ArrowLeft")
    share = pd.read_csv(run / "accept.csv").query("concept == 'colour' and precision == 0.94").share.item()
    expect(page.locator("#shares")).to_contain_text(f"colour: {share:.0%} accepted")
    page.get_by_role("button", name="All mistakes").click()
    name, file = downloaded(page)
    assert name == "mistakes.csv" and set(pd.read_csv(file).row) == set(pd.read_csv(run / name).row)


@pytest.mark.usefixtures("blank_plots")
def test_lost_photographs_are_named_and_the_next_command_keeps_every_option(cli, photos, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    labels = pd.read_csv(photos / "labels.csv").assign(side=lambda own: own.x > 0.5)
    labels.to_csv("t.csv", index=False)
    labels[labels.index % 2 == 0][["image"]].assign(color_pred="red").to_csv("p.csv", index=False)
    cells = pd.get_dummies(labels.color + labels.side.astype(str)).to_numpy(float)  # no sum of concepts
    np.save("e.npy", cells + 0.1 * np.random.default_rng(0).normal(size=cells.shape))
    given = ["t.csv", "-c", "color", "-c", "side", "--embeddings", "e.npy", "--predictions", "p.csv"]
    lost = cli("audit", *given, "--seen-per-value", 1, "--out", "a")
    assert str(tmp_path / "my images") in lost.err and "--images" in lost.err
    assert f"run this in {tmp_path}:" in lost.out and "--predictions p.csv --seen-per-value 1" in lost.out

    found = cli(*shlex.split(lost.out.splitlines()[-1])[1:], "--images", photos / "my images")
    assert found.code == 0 and "couldn't be read" not in found.err and "From your model" in found.out
    assert re.search('id="pictures-data">{"', Path("a-repaired/report.html").read_text("utf-8"))


def test_the_policy_stops_any_other_script(audited, browser, tmp_path):
    page, text = browser.new_page(), (audited[0] / "report.html").read_text("utf-8")
    (tmp_path / "a.html").write_text(text.replace("<main>", "<main><script>document.title = 'ran'</script>"), "utf-8")
    page.goto((tmp_path / "a.html").as_uri())
    page.wait_for_selector("body[data-ready]")
    assert page.title().startswith("Audit of")
    page.close()


def test_a_table_too_large_for_the_page_is_sampled_and_says_so(visit, tmp_path, monkeypatch):
    monkeypatch.setattr("concept_geom.views.page.packing.ROW_BYTES", 5000)
    cells = np.random.default_rng(0).integers([50, 3], size=(5000, 2))
    cg.audit(pd.DataFrame(cells, columns=["a", "b"]), predictions={"a": cells[:, 0] // 2 * 2}).save(tmp_path)
    page = visit(tmp_path)
    assert re.search(r"random [\d,]+ of the 5,000 scored rows", page.inner_text("#board"))
    assert len(page.inner_text("#answers-data")) <= 5000 and page.locator(".grid tbody tr").count() == 40
    assert len(pd.read_csv(tmp_path / "mistakes.csv")) == (cells[:, 0] % 2).sum()
