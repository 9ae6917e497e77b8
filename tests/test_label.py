"""The labeling page: in a real browser against the real server, and in a real JupyterLab. All on loopback."""

import http.client
import json
import os
import re
import shutil
import subprocess
import sys
import threading
import time
from contextlib import contextmanager
from pathlib import Path
from urllib.parse import urlsplit

import numpy as np
import pandas as pd
import pytest
from PIL import Image
from playwright.sync_api import expect
from two_halves import save_two_halves

import concept_geom as cg
from concept_geom.views.label.server import Server
from concept_geom.workflows.label.sheet import Answer, Change

MARKUP = "<img src=x onerror=alert(1)>"
CONCEPTS = ["animal", "color"]
ROWS = 150


@pytest.fixture(autouse=True)
def patience():
    expect.set_options(timeout=120_000)


@pytest.fixture(scope="module")
def truth(tmp_path_factory):
    """Pictures, and vectors that tell their labels. table.csv has the first 30 labels, of which one is wrong."""
    folder = tmp_path_factory.mktemp("animals")
    random = np.random.default_rng(0)
    codes = np.c_[np.arange(ROWS) % 3, np.arange(ROWS) // 3 % 2]
    names = [f"photos/{row:03} <b>é'.png" for row in range(ROWS)]
    (folder / "photos").mkdir()
    for row, name in enumerate(names):
        Image.new("RGB", (12, 9), (row // 3, 10 * codes[row, 0], 250 * codes[row, 1])).save(folder / name)
    animals = np.array(["cat", "dog", MARKUP])[codes[:, 0]]
    labels = pd.DataFrame({"image": names, "animal": animals, "color": np.array(["red", "tan"])[codes[:, 1]]})
    signs = np.c_[np.eye(3)[codes[:, 0]], np.eye(2)[codes[:, 1]]]
    np.save(folder / "vectors.npy", signs @ random.normal(size=(5, 16)) + random.normal(size=(ROWS, 16)) / 3)
    table = labels.copy()
    table.loc[30:, CONCEPTS] = None
    table.loc[0, "animal"] = "dog"
    table.to_csv(folder / "table.csv", index=False)
    labels.attrs["folder"] = folder
    return labels


def started(truth, out, concepts=CONCEPTS):
    folder = truth.attrs["folder"]
    return cg.label(folder / "table.csv", out, concepts, embeddings=folder / "vectors.npy")


@contextmanager
def serving(labeling):
    with Server(labeling.desk) as server:
        thread = threading.Thread(target=server.serve_forever, args=[0.02])
        thread.start()
        try:
            yield server
        finally:
            server.shutdown()
            thread.join()
            labeling._close()


class Person:
    """Someone at the page."""

    def __init__(self, page):
        self.page = page
        self.errors = []
        page.set_default_timeout(120_000)
        page.on("pageerror", lambda error: self.errors.append(error))
        page.on("dialog", lambda dialog: (self.errors.append(dialog.message), dialog.dismiss()))
        self.tiles = page.locator(".tile")
        self.accept = page.locator(".actions .button").last

    def looks(self, question):
        expect(self.page.locator(".labeler h1")).to_have_text(question)
        expect(self.page.locator(".tile img:not([src])")).to_have_count(0)
        time.sleep(0.35)  # a screen can't be accepted in the instant that it appears
        return self

    @property
    def guesses(self):
        """By row, as the headings say."""
        script = "tiles => tiles.map(tile => [+tile.dataset.row, tile.parentElement.firstChild.textContent])"
        return dict(self.tiles.evaluate_all(script))

    @property
    def cursor(self):
        return int(self.page.locator(".tile.cursor").get_attribute("data-row"))

    def tile(self, row):
        return self.page.locator(f".tile[data-row='{row}']")

    def presses(self, *keys):
        for key in keys:
            self.page.keyboard.press(key)

    def sees_mark(self, row, text):
        expect(self.tile(row).locator(".mark")).to_have_text(text)

    def button(self, text):
        return self.page.locator(".labeler button").filter(has=self.page.get_by_text(text, exact=True))


@pytest.fixture
def person(browser):
    people = []

    def at(link, **how):
        people.append(Person(browser.new_page(**{"viewport": {"width": 1400, "height": 800}} | how)))
        people[-1].page.goto(link)
        return people[-1]

    yield at
    for own in people:
        own.page.close()
        assert not own.errors


def saved(out, concept):
    """The labels on the disk, by row."""
    table = pd.read_csv(out / "labels.csv").dropna(subset=concept)
    return {int(Path(name).name.split()[0]): label for name, label in zip(table.image, table[concept])}


def test_a_batch_by_keyboard_alone(truth, person, tmp_path):
    table = (truth.attrs["folder"] / "table.csv").read_bytes()
    with serving(started(truth, tmp_path)) as server:
        user = person(server.link).looks("Is the animal right?")
        guesses = user.guesses
        assert len(guesses) == 25 and np.mean([truth.animal[row] == own for row, own in guesses.items()]) > 0.9
        assert MARKUP in guesses.values() and len(saved(tmp_path, "animal")) == 30  # no guess is a label yet

        added = user.cursor
        user.page.keyboard.type("=Yak")
        user.presses("Enter", "ArrowRight", "-")
        misfit = user.cursor
        user.presses("ArrowDown", ".")
        skipped = user.cursor
        user.presses("ArrowDown", " ")
        expect(user.page.locator(".zoom figcaption")).to_contain_text(f"{user.cursor} <b>é'.png")
        user.presses("4")
        user.sees_mark(user.cursor, "=Yak")
        user.presses("Escape", "Backspace")
        user.sees_mark(user.cursor, "")
        assert len({added, misfit, skipped, user.cursor}) == 4
        assert {row: own for row, own in saved(tmp_path, "animal").items() if row >= 30} == {added: "'=Yak"}

        user.presses("Enter", "Enter")  # the second is too soon for the next screen
        user.looks("Is the color right?")
        wanted = {row: own for row, own in guesses.items() if row not in (misfit, skipped)} | {added: "'=Yak"}
        assert {row: own for row, own in saved(tmp_path, "animal").items() if row >= 30} == wanted
        assert set(user.guesses) == set(guesses) - {skipped} and len(saved(tmp_path, "color")) == 30

        user.presses("Enter")
        assert not set(user.looks("Is the animal right?").guesses) & set(guesses)
        user.presses("Control+z")
        user.looks("Is the color right?")
        assert len(saved(tmp_path, "color")) == 30
        user.presses("Enter")
        expect(user.page.locator(".tally")).to_have_text("54 of 150 images labeled")
        expect(user.page.locator(".progress")).to_contain_text("1 image had no fitting value")
        expect(user.page.locator(".progress .grid")).to_contain_text("=Yak")

        user.button("Suspects").click()
        user.looks("These labels of animal may be wrong")
        user.sees_mark(0, "cat?")
        user.tile(0).locator(".mark").click()
        user.sees_mark(0, "cat")
        user.button("Finish").click()
        expect(user.page.locator(".nothing")).to_contain_text("54 images labeled")
        user.presses("Backspace")  # too late to undo, and no reason to say that an answer is lost
        assert user.page.locator(".saved").text_content() == "✓ Saved"

    model = cg.load(tmp_path)
    assert saved(tmp_path, "animal")[0] == "cat" and (truth.attrs["folder"] / "table.csv").read_bytes() == table
    assert model.parts.record["repair"]["labeled"] == 54 and "=Yak" in model.concepts["animal"].classes


def test_a_phone_a_full_disk_and_a_second_tab(truth, person, tmp_path, monkeypatch):
    values = ",".join(["red", "tan", *(f"shade {number}" for number in range(198))])
    with serving(started(truth, tmp_path, [f"color={values}"])) as server:
        phone = person(server.link, viewport={"width": 375, "height": 667}, has_touch=True, is_mobile=True)
        laptop = person(server.link).looks("Is the color right?")
        assert phone.looks("Is the color right?").guesses == laptop.guesses
        assert phone.page.evaluate("document.documentElement.scrollWidth") == 375
        expect(phone.accept).to_contain_text(re.compile(r"Show \d+ more"))  # what wasn't seen can't be accepted

        row = phone.cursor
        phone.tile(row).tap()
        phone.page.get_by_label("Find or add a value").fill("E 177")
        with monkeypatch.context() as patch:

            def full(_):
                raise OSError(28, "No space left on device")

            patch.setattr(os, "fsync", full)
            phone.button("shade 177").tap()
            expect(phone.page.get_by_role("alert")).to_contain_text(re.compile("isn't saved.*No space left"))
            assert row not in saved(tmp_path, "color")
            phone.sees_mark(row, "")
        phone.button("Try again").tap()
        phone.sees_mark(row, "shade 177")
        expect(phone.page.get_by_role("alert")).to_be_hidden()

        laptop.accept.click()
        expect(laptop.page.get_by_role("alert")).to_contain_text("1 answer had been given otherwise in another tab")
        assert saved(tmp_path, "color")[row] == "shade 177" and len(saved(tmp_path, "color")) == 55
        phone.button("Progress").tap()
        expect(phone.page.locator(".tally")).to_have_text("55 of 150 images labeled")


@contextmanager
def command(arguments, folder):
    process = subprocess.Popen(
        [sys.executable, "-m", "concept_geom", *map(str, arguments)],
        cwd=folder,
        stderr=subprocess.PIPE,
        text=True,
    )
    try:
        lines = []
        while not (link := re.search(r"http://\S+", "".join(lines))):
            lines.append(process.stderr.readline())
            assert lines[-1], "".join(lines)
        yield process, link[0]
    finally:
        process.kill()
        process.communicate()


def test_the_command_goes_on_after_a_kill(truth, person, cli, tmp_path, monkeypatch):
    photos = shutil.copytree(truth.attrs["folder"] / "photos", tmp_path / "photos")
    (photos / "damaged.png").write_bytes(b"no image")
    save_two_halves(tmp_path / "encoder")
    arguments = ["label", photos, "-c", "color", "--encoder", tmp_path / "encoder", "--no-browser", "--out"]
    out = tmp_path / "run"
    with command([*arguments, "run"], tmp_path) as (process, link):
        user = person(link).looks("Which color is it?")
        rows = list(user.guesses)
        expect(user.page.locator(".progress")).to_contain_text(re.compile("Left out 1 image.*damaged.png"))
        for color in ("red", "tan"):
            for row in [row for row in rows if truth.color[row] == color][:4]:
                user.tile(row).click()
            user.page.keyboard.type(color)
            user.presses("Enter")
            user.sees_mark(row, color)
        assert "Another process is" in cli(*arguments, out).err
        process.kill()
        process.wait()
        user.presses("Enter")
        expect(user.page.get_by_role("alert")).to_contain_text("isn't saved. The command has stopped")
    before = saved(out, "color")
    assert len(before) == 8

    def one_batch_and_ctrl_c(server):
        while not (cards := server.desk.call({"do": "batch"})["cards"]):
            time.sleep(0.05)
        assert not {card["row"] for card in cards} & set(before)
        changes = [[card["row"], 0, [None, None], [card["guesses"][0][0], None]] for card in cards]
        server.desk.call({"do": "answer", "changes": changes})
        raise KeyboardInterrupt

    monkeypatch.setattr(Server, "serve_forever", one_batch_and_ctrl_c)
    ended = cli(*arguments, out)  # from another folder
    assert ended.code == 0 and "33 images labeled" in ended.out and "concept-geom predict" in ended.out
    assert saved(out, "color").items() >= before.items() and cg.load(out).parts.record["repair"]["labeled"] == 33
    assert len(cg.read(out / "labels.csv", "color")) == 33
    assert cli("predict", out, truth.attrs["folder"] / "photos", "--out", tmp_path / "tags.csv").code == 0
    assert (pd.read_csv(tmp_path / "tags.csv", index_col=0).color.value_counts() == 75).all()


def test_nobody_else_gets_in(truth, tmp_path):
    with serving(started(truth, tmp_path)) as server:
        own = f"127.0.0.1:{server.server_port}"
        home = f"/{server.token}/"
        answer = json.dumps({"do": "answer", "changes": [[40, 0, [None, None], ["cat", None]]]})

        def status(path, body=None, **headers):
            connection = http.client.HTTPConnection(own)
            connection.request("POST" if body else "GET", path, body, headers)
            return connection.getresponse().status

        assert server.socket.getsockname()[0] == "127.0.0.1"
        assert status(home) == status(f"{home}image/3/320") == status(home, Host="localhost:9") == 200
        assert {status(path) for path in ["/", "/image/3/320", f"/{server.token[:-1]}/", "/%C3%A9/"]} == {403}
        assert status(home, Host="example.test") == status(home, Host="localhost.example.test") == 403
        assert status(f"{home}image/3/320", Origin="http://example.test") == 403
        for headers in [{}, {"Origin": "null"}, {"Origin": "http://127.0.0.1:9"}, {"Origin": "http://example.test"}]:
            assert status(f"{home}call", answer, **headers) == 403
        assert status("/call", answer, Origin=f"http://{own}") == 403 and 40 not in saved(tmp_path, "animal")

        paths = ["image/150/320", "image/-1/320", "image/3/9999", "labels.csv", "image/../../labels.csv"]
        assert {status(home + path) for path in paths} == {404}
        assert status(f"{home}call", "[", Origin=f"http://{own}") == 400
        assert status(f"{home}call", answer, Origin=f"http://{own}") == 200 and 40 in saved(tmp_path, "animal")

        once = urlsplit(server.one_time_link()).path
        assert server.token not in once and [status(once), status(once)] == [303, 403]


def test_the_users_own_files_are_never_written(truth, cli, tmp_path):
    folder = truth.attrs["folder"]
    own = tmp_path / "labels.csv"
    truth.assign(image=[str(folder / name) for name in truth.image]).to_csv(own, index=False)
    before = own.read_bytes()
    options = ["-c", "color", "--embeddings", folder / "vectors.npy", "--no-browser", "--out"]
    assert "is an input" in cli("label", own, *options, tmp_path, "--overwrite").err
    assert "wasn't made by labeling" in cli("label", folder / "table.csv", *options, tmp_path, "--overwrite").err
    assert own.read_bytes() == before and os.listdir(tmp_path) == ["labels.csv"]

    (tmp_path / "run").mkdir()
    (tmp_path / "run/model.json").write_text('{"format_version": 3}')
    assert "already exists" in cli("label", own, *options, tmp_path / "run").err


def test_the_estimate_rests_on_random_rows_and_test_rows_stay_out(truth, tmp_path):
    """The user's table has only rows with swapped labels that are far down the line."""
    folder = truth.attrs["folder"]
    vectors = np.load(folder / "vectors.npy")
    table = truth.assign(image=[str(folder / name) for name in truth.image], split="train")
    table.loc[145:, "split"] = "test"
    labeling = cg.label(table.assign(color=None), tmp_path, "color=red,tan", embeddings=vectors)
    session = labeling.session
    session.stop()
    assert session.line.max() == 144

    swapped = {"red": "tan", "tan": "red"}
    answers = {row: truth.color[row] for row in session.line[:40].tolist()}
    answers |= {row: swapped[truth.color[row]] for row in session.line[-10:].tolist()}
    session.change([Change(row, 0, Answer(), Answer(label)) for row, label in answers.items()])
    repair = labeling.finish().parts.record["repair"]
    latest = session.rounds[-1]
    assert latest.judges == {0: 40} and latest.accuracy[0].value > 0.9 and repair["labeled"] == 50
    assert len({own.row for own in latest.suspects} & set(session.line[-10:])) >= 8


def test_the_finished_model_has_met_a_last_edit_of_the_labels(truth, tmp_path):
    labeling = started(truth, tmp_path, "color")
    session = labeling.session
    session.stop()
    session.change([Change(row, 0, Answer(), Answer("bleu")) for row in range(30, 36)])
    session.refit()

    table = tmp_path / "labels.csv"
    table.write_text(table.read_text("utf-8").replace("bleu", "blue"), "utf-8")
    labeling.finish()
    assert set(cg.load(tmp_path).concepts["color"].classes) == {"red", "tan", "blue"}


def test_a_repair_lists_what_to_label_and_takes_it_back(truth, cli, tmp_path):
    folder = truth.attrs["folder"]
    labels = truth.assign(image=[str(folder / name) for name in truth.image]).set_index("image")
    table = labels[:30].reset_index().assign(split="train")
    save_two_halves(tmp_path / "encoder")
    options = ["-c", "animal", "-c", "color", "--unlabeled", folder / "photos", "--encoder", tmp_path / "encoder"]
    for count in (30, 80):
        table.to_csv(tmp_path / "own.csv", index=False)
        outcome = cli("repair", tmp_path / "own.csv", *options, "--out", tmp_path / "run", "--overwrite")
        assert "to_label.csv" in outcome.out, outcome.err
        assert json.loads((tmp_path / "run/metrics.json").read_text())["repair"]["labeled"] == count
        listed = pd.read_csv(tmp_path / "run/to_label.csv")
        assert len(set(listed.image) - set(table.image)) == 50 and listed[CONCEPTS].isna().all(axis=None)
        assert list(listed.color_guess) == list(labels.color[listed.image])
        table = pd.concat([table, listed.assign(**labels.loc[listed.image].reset_index(drop=True))])


def test_the_widget_in_jupyterlab(truth, person, lab, tmp_path):
    folder = truth.attrs["folder"]
    code = f"""import concept_geom as cg
cg.label({str(folder / "table.csv")!r}, "run", {CONCEPTS}, embeddings={str(folder / "vectors.npy")!r})"""
    user = person(lab(code), viewport={"width": 1500, "height": 1000})
    ports = set()
    user.page.on("request", lambda request: ports.add(urlsplit(request.url).port))
    expect(user.page.locator("#jp-main-statusbar")).to_contain_text("| Idle")
    user.page.get_by_role("menuitem", name="Run", exact=True).click()
    user.page.locator(".lm-Menu [data-command='runmenu:run-all']").click()

    row = user.looks("Is the animal right?").cursor
    cells = user.page.locator(".jp-Cell").count()
    user.tile(row).click()
    user.page.keyboard.type("dabxy")  # in a notebook, these would add and cut cells
    user.presses("Enter")
    user.sees_mark(row, "dabxy")
    while "Show" in user.accept.inner_text():
        user.presses("Enter")
    user.presses("Enter")
    user.looks("Is the color right?")
    assert len(saved(tmp_path / "run", "animal")) == 55 and user.page.locator(".jp-Cell").count() == cells
    assert user.tile(row).locator("img").evaluate("image => image.naturalWidth") == 12
    assert ports - {None} == {urlsplit(user.page.url).port}  # so the kernel could be anywhere
