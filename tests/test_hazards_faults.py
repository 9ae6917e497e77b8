"""Damaged and unusual files end well: named, skipped, repaired or refused."""

import os
import shutil
from itertools import count

import numpy as np
import openpyxl
import pandas as pd
import pytest
import torch
from matplotlib.figure import Figure
from PIL import Image

import concept_geom as cg
from concept_geom.data.inputs.cache import cache_files
from concept_geom.data.inputs.images import Images
from concept_geom.data.tables.table import write_table
from concept_geom.files import settle, whole_result
from concept_geom.models.encoders.encoder import make_encoder
from concept_geom.results import RUN_FILES
from concept_geom.views.style import label_grid, plain, png

LABELS = pd.DataFrame({"tone": ["dark", "light"] * 6})


@pytest.mark.parametrize(
    ("kind", "black", "white"), [("uint16", 0, 4095), ("uint16", 0, 255), ("int32", 0, 255), ("int32", -1000, 3000)]
)
def test_deep_images_use_their_sets_range(kind, black, white, tmp_path, capsys):
    shades = np.linspace(0, 255, 12).round()
    arrays = [np.full((8, 8), round(black + (white - black) * shade / 255), kind) for shade in shades]
    for row, array in enumerate(arrays):
        Image.fromarray(array).save(tmp_path / f"{row:02}.tif")
    for images in (arrays, tmp_path):
        inputs = cg.read(LABELS, "tone", images=images).inputs
        assert f"took {black:,} as black and {white:,} as white" in capsys.readouterr().err
        preprocessing = make_encoder("small", inputs).preprocessing
        assert inputs.reader(preprocessing)(np.arange(12))[:, 0, 0, 0].tolist() == shades.tolist()
        assert inputs.picture(3).getpixel((0, 0))[0] == shades[3]
        assert Images(arrays[1:2]).reader(preprocessing)(np.arange(1)).max() == shades[1]  # alone, it is as dark


def test_a_saved_model_keeps_the_range_of_its_pixels(tmp_path):
    arrays = [np.random.default_rng(row).integers(0, 4096 if row % 2 else 200, (8, 8), np.uint16) for row in range(12)]
    (model := cg.fit(cg.read(LABELS, "tone", images=arrays), epochs=1)).save(tmp_path)
    torch.testing.assert_close(cg.load(tmp_path).embed(arrays[:1]), model.embed(arrays)[:1])


@pytest.mark.parametrize("block", [bytes(4096), b"\xff" * 4096, np.random.default_rng(0).bytes(4096)], ids="0fr")
def test_an_overwritten_jpeg_is_named_and_skipped(block, tmp_path):
    for row in range(12):
        pixels = np.random.default_rng(row).integers(0, 255, (160, 160, 3), np.uint8)
        Image.fromarray(pixels).save(tmp_path / f"{row:02}.jpg")
    content = (tmp_path / "05.jpg").read_bytes()
    (tmp_path / "05.jpg").write_bytes(content[:4096] + block + content[8192:])
    with pytest.raises(cg.InputError, match="05.jpg: it is truncated or damaged.*"):
        cg.read(LABELS, "tone", images=tmp_path)
    with pytest.warns(cg.ConceptWarning, match="05.jpg"):
        assert len(cg.read(LABELS, "tone", images=tmp_path, skip_bad=True)) == 11


def test_other_entries_of_a_pt_file_do_no_harm(tmp_path):
    features = torch.rand(12, 4)
    others = {"boxes": [[1] * row for row in range(12)], "masks": [torch.ones(row) for row in range(12)], "epoch": 3}
    torch.save({"features": features, "config": {"a": None}, **others}, tmp_path / "e.pt")
    assert np.array_equal(cg.read(LABELS, "tone", embeddings=tmp_path / "e.pt").vectors, features)
    torch.save({"features": others["masks"]}, tmp_path / "e.pt")
    with pytest.raises(cg.InputError, match="one length"):
        cg.read(LABELS, "tone", embeddings=tmp_path / "e.pt")


def test_a_workbook_keeps_text_as_text_or_is_refused(tmp_path):
    write_table(pd.DataFrame({"#REF!": ["#N/A", "=1+1"]}), path := tmp_path / "out.xlsx")
    cells = [(cell.value, cell.data_type) for cell in openpyxl.load_workbook(path).active["A"]]
    assert cells == [("#REF!", "s"), ("#N/A", "s"), ("=1+1", "s")]
    with pytest.raises(cg.InputError, match=r"'a\\x07b'.*out.csv"):
        write_table(pd.DataFrame({"label": ["a\x07b"]}), path)


def test_a_half_zeroed_cache_entry_is_rebuilt(tmp_path, monkeypatch):
    monkeypatch.setenv("CONCEPT_GEOM_CACHE", str(tmp_path))
    images = Images(np.full((12, 8, 8, 3), 200, np.uint8))
    preprocessing = make_encoder("small", images).preprocessing
    images.reader(preprocessing, keep=True)
    [entry] = [path for path in cache_files() if path.suffix == ".npy"]
    content = entry.read_bytes()
    entry.write_bytes(content[: len(content) // 2].ljust(len(content), b"\0"))
    assert images.reader(preprocessing, keep=True)(np.arange(12)).min() == 200 and entry.read_bytes() == content


def contents(folder):
    return {path.name: path.read_bytes() for path in folder.glob("[!.]*") if path.is_file()}


def test_a_result_that_is_killed_at_any_step_is_all_old_or_all_new(tmp_path, monkeypatch):
    old, new = dict.fromkeys("abc", b"old"), dict.fromkeys("abd", b"new")
    with whole_result(out := tmp_path / "out") as staged:
        for name, content in old.items():
            (staged / name).write_bytes(content)
    steps, moments = count(), []

    def after_a_copy(act):
        """A kill leaves the folder as it is at that moment."""
        return lambda *given, **named: (
            moments.append(shutil.copytree(out, tmp_path / str(next(steps)))) or act(*given, **named)
        )

    with monkeypatch.context() as patch:
        for name in ("replace", "unlink", "rmdir"):
            patch.setattr(os, name, after_a_copy(getattr(os, name)))
        with whole_result(out, old) as staged:
            for name, content in new.items():
                (staged / name).write_bytes(content)
    assert contents(out) == new and len(moments) > 8
    for moment in moments:
        assert len(set(contents(moment).values())) <= 1
        settle(moment)
    assert {str(sorted(contents(moment).items())) for moment in moments} == {str(sorted(r.items())) for r in (old, new)}


def test_an_overwriting_run_that_dies_while_saving_leaves_the_old_one(trained_run, photos, cli, tmp_path, monkeypatch):
    run = shutil.copytree(trained_run, tmp_path / "run")
    before, seen = contents(run), []

    def die(*_):
        seen.append(contents(run))
        raise KeyboardInterrupt

    monkeypatch.setattr("concept_geom.results.model_report", die)
    assert cli("train", photos / "labels.csv", "-c", "color", "--epochs", 1, "--out", run, "--overwrite").code == 130
    assert seen == [before] == [contents(run)] and set(before) == set(RUN_FILES)


LONG = [f"Golden retriever, photographed {place} in the late afternoon" for place in ("here", "there", "out", "in")]


@pytest.mark.parametrize("labels", [["猫", "狗", "鸟", "鱼"], LONG, [label[:-22] for label in LONG]])
def test_labels_are_told_apart_in_plots(labels):
    assert len({png(lambda ax, label=label: ax.set_title(plain(label, 14)), (2, 1)) for label in labels}) == 4
    label_grid(ax := Figure().subplots(), labels, labels)
    assert len({text.get_text() for text in ax.get_xticklabels()}) == 4


def test_errors_name_keywords_in_python_and_flags_in_a_shell(cli, tmp_path):
    LABELS.assign(image="gone.png", n=range(12)).to_csv(table := tmp_path / "labels.csv", index=False)
    with pytest.raises(cg.InputError) as raised:
        cg.read(table, "n")
    assert 'concepts=["n:continuous"]' in str(raised.value) and "images=" in str(raised.value)
    printed = cli("train", table, "-c", "n", "--out", tmp_path / "run").err
    assert "-c n:continuous" in printed and "--images" in printed and "--" not in str(raised.value)
