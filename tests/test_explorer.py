"""The explorer in a real JupyterLab, on loopback."""

import json
import os
import secrets
import subprocess
import sys
import time

import pytest
from playwright.sync_api import expect


@pytest.fixture
def lab(tmp_path):
    folders = ("JUPYTER_RUNTIME_DIR", "JUPYTER_CONFIG_DIR", "JUPYTERLAB_SETTINGS_DIR", "JUPYTERLAB_WORKSPACES_DIR")
    environment = os.environ | dict.fromkeys(folders, str(tmp_path / "state")) | {"JUPYTER_TOKEN": secrets.token_hex()}
    flags = ["--no-browser", "--allow-root", "--ip=127.0.0.1", "--LabApp.extension_manager=readonly"]
    flags += ["--LabApp.check_for_updates_class=jupyterlab.NeverCheckForUpdate", "--LabApp.news_url=None"]
    with (tmp_path / "log").open("w") as log:
        server = subprocess.Popen(
            [sys.executable, "-m", "jupyterlab", *flags], cwd=tmp_path, env=environment, stderr=log
        )
    try:
        while "is running at" not in (tmp_path / "log").read_text():
            assert server.poll() is None, (tmp_path / "log").read_text()
            time.sleep(0.2)
        details = json.loads(next((tmp_path / "state").glob("jpserver-*.json")).read_text())
        yield f"{details['url']}lab/tree/explore.ipynb?token={details['token']}"
    finally:
        server.kill()  # a polite stop hangs on a kernel that is still starting; kernels end with their parent
        server.wait()


def test_a_moved_slider_changes_the_pictures(browser, lab, photos, trained_run, tmp_path):
    code = f"""import concept_geom as cg
data = cg.read({str(photos / "labels.csv")!r}, ["color", "scale"])
cg.explore(cg.load({str(trained_run)!r}), data)"""
    kernel = {"kernelspec": {"name": "python3", "display_name": "Python 3"}}
    cell = {"cell_type": "code", "source": code, "metadata": {}, "outputs": [], "execution_count": None}
    notebook = {"nbformat": 4, "nbformat_minor": 4, "metadata": kernel, "cells": [cell]}
    (tmp_path / "explore.ipynb").write_text(json.dumps(notebook))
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
    address, _, token = lab.partition("lab/tree/explore.ipynb")
    for session in page.request.get(f"{address}api/sessions{token}").json():
        page.request.delete(f"{address}api/sessions/{session['id']}{token}")
    page.goto(lab)
    expect(page.locator("img[alt^='A still picture']")).to_be_visible()
    page.screenshot(path=tmp_path / "still.png")
    page.close()
