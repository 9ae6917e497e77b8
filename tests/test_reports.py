"""The reports, in a real browser, with hostile labels."""

import numpy as np
import pandas as pd
import pytest

HOSTILE = ["<script>document.title='ran'</script>", '"><img src="x.png" onerror="alert(1)">', "=1+1", "$x_$", "{{7*7}}"]
NAME = "<b>$a_$"


@pytest.fixture(scope="module")
def hostile(tmp_path_factory):
    folder, random = tmp_path_factory.mktemp("hostile"), np.random.default_rng(0)
    cells = random.integers([5, 3], size=(400, 2))
    pd.DataFrame({NAME: np.array(HOSTILE)[cells[:, 0]], "size": cells[:, 1] / 2}).to_csv(
        folder / "labels.csv", index=False
    )
    np.save(folder / "e.npy", np.c_[np.eye(5)[cells[:, 0]], cells[:, 1]] + 0.7 * random.normal(size=(400, 6)))
    return folder, [folder / "labels.csv", "-c", NAME, "-c", "size", "--embeddings", folder / "e.npy"]


@pytest.mark.parametrize("command", [["train", "--epochs", 3], ["audit", "--seen-per-value", 2]])
def test_labels_stay_text_and_the_page_makes_no_request(cli, browser, hostile, command):
    folder, arguments = hostile
    assert cli(*command, *arguments, "--out", folder / command[0]).code == 0
    page, events, address = browser.new_page(), [], (folder / command[0] / "report.html").as_uri()
    page.on("request", lambda request: request.url.startswith("data:") or events.append(request.url))
    page.on("dialog", lambda dialog: events.append(dialog.message))
    page.on("console", lambda message: events.append(message.text))  # where a blocked request would show
    page.goto(address)
    if command[0] == "audit":
        page.wait_for_selector("body[data-ready]")
        page.locator("summary").click()

    text = page.inner_text("body")
    assert events == [address] and NAME in page.title() and NAME in text
    assert sum(label in text for label in HOSTILE) >= 4 and page.locator("main script, [onerror]").count() == 0
    assert page.locator("script").count() == {"train": 0, "audit": 4}[command[0]]  # its own, and three of data
    widths = page.evaluate("[...document.images].map(image => image.naturalWidth)")
    assert len(widths) >= 2 and all(widths)


def test_predictions_hold_no_formula(cli, hostile, tmp_path):
    import openpyxl

    folder, arguments = hostile
    assert cli("train", *arguments, "--epochs", 3, "--out", tmp_path / "run").code == 0
    for name in ("p.csv", "p.xlsx"):
        assert cli("predict", tmp_path / "run", "--embeddings", folder / "e.npy", "--out", tmp_path / name).code == 0
    written = pd.read_csv(tmp_path / "p.csv")[NAME]
    assert "'=1+1" in set(written) and not written.str.startswith("=").any()
    cells = [cell for row in openpyxl.load_workbook(tmp_path / "p.xlsx").active for cell in row]
    assert {cell.data_type for cell in cells if cell.value == "=1+1"} == {"s"}
