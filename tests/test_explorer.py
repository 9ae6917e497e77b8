"""The explorer in a real JupyterLab, on loopback."""

from playwright.sync_api import expect


def test_a_moved_slider_changes_the_pictures(browser, lab, photos, trained_run, tmp_path):
    code = f"""import concept_geom as cg
data = cg.read({str(photos / "labels.csv")!r}, ["color", "scale"])
cg.explore(cg.load({str(trained_run)!r}), data)"""
    lab = lab(code)
    page = browser.new_page(viewport={"width": 1400, "height": 1000})
    page.set_default_timeout(120_000)
    expect.set_options(timeout=120_000)
    page.goto(lab)
    expect(page.locator("#jp-main-statusbar")).to_contain_text("| Idle")
    page.get_by_role("menuitem", name="Run", exact=True).click()
    page.locator(".lm-Menu [data-command='runmenu:run-all']").click()

    explorer = page.locator(".concept-geom-explorer")
    images, plot = explorer.locator(".widget-html img"), explorer.locator("img.widget-image").last
    expect(images).to_have_count(7)
    expect(page.locator("img[alt^='A still picture']")).to_be_hidden()

    expect(explorer).to_contain_text("image 0 as it is")

    def drag_slider(share, reached):
        before, track = plot.get_attribute("src"), explorer.locator(".noUi-base").bounding_box()
        explorer.locator(".noUi-handle").hover()
        page.mouse.down()
        page.mouse.move(track["x"] + share * track["width"], track["y"] + track["height"] / 2, steps=3)
        page.mouse.up()
        expect(explorer).to_contain_text(f"with scale: {reached}. ")
        expect(plot).not_to_have_attribute("src", before)
        return [image.get_attribute("src") for image in images.all()]

    large, small = drag_slider(1.1, "1"), drag_slider(-0.1, "0.61")
    assert small[0] == large[0] and not set(small[1:]) & set(large[1:])
    page.screenshot(path=tmp_path / "live.png")

    # Without its kernel, the saved notebook shows the still picture.
    with page.expect_response(lambda response: response.request.method == "PUT" and "contents" in response.url):
        page.keyboard.press("Control+s")
    address, _, token = lab.partition("lab/tree/cell.ipynb")
    for session in page.request.get(f"{address}api/sessions{token}").json():
        page.request.delete(f"{address}api/sessions/{session['id']}{token}")
    page.goto(lab)
    expect(page.locator("img[alt^='A still picture']")).to_be_visible()
    page.screenshot(path=tmp_path / "still.png")
    page.close()
