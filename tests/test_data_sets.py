"""The published data sets' readers, on small files in their layouts."""

import math
import shutil

import layouts
import numpy as np
import pytest

import concept_geom as cg


def test_dsprites_has_the_papers_grid_and_the_right_images(published):
    data = cg.read("dsprites", root=published / "dsprites")
    assert [len(concept.classes) for concept in data.concepts.values()] == [6, 6]
    assert max(data.concepts["orientation"].classes) < math.pi / 2

    everything = cg.read("dsprites", ["scale", "orientation", "shape"], root=published / "dsprites", rows=500)
    assert everything.labels.orientation.nunique() == 39 and len(everything) == 500  # 2π is 0
    widths = [(np.asarray(picture)[0, :, 0] == 255).sum() for picture in everything.pictures(range(500))]
    assert widths == (10 * everything.labels.scale).round().tolist()


def test_shapes3d(published):
    data = cg.read("shapes3d", root=published / "shapes3d")
    assert [len(concept.classes) for concept in data.concepts.values()] == [8, 8]
    assert [picture.getpixel((0, 0))[0] for picture in data.pictures(range(len(data)))] == (
        200 * data.labels.object_hue
    ).round().tolist()


def test_pug(published):
    data = cg.read("pug", root=published / "pug", rows=50)
    assert list(data.concepts) == ["character", "world"] and data.inputs.names[0].startswith(data.labels.character[0])


@pytest.mark.parametrize("folder", ["mpiigaze", "normalized"])
def test_both_forms_of_mpiigaze_give_unit_gazes(published, folder):
    labels = cg.read("mpiigaze", root=published / folder).labels
    assert len(labels) == 40 and set(labels.participant) == {"p00", "p01"}
    assert labels.iloc[0, :3].tolist() == pytest.approx([3 / 13, 4 / 13, -12 / 13])


def test_shapenet_numbers_objects_within_their_category(published):
    data = cg.read("shapenet", root=published / "shapenet")
    assert data.concepts["ID"].classes == (0, 1, 2) and data.concepts["category"].classes == ("02691156", "03001627")
    assert [picture.getpixel((0, 0))[0] for picture in data.pictures(range(len(data)))] == (
        data.labels.azimuth / 2
    ).tolist()


def test_r2n2_renderings_have_no_rotation_to_learn(published, tmp_path):
    root = shutil.copytree(published / "shapenet", tmp_path / "ShapeNetRendering")
    for path in list(root.rglob("*.txt")):
        lines = [[*line.split()[:2], "0", "0.8", "25"] for line in path.read_text().splitlines()]
        path.rename(path.with_name("rendering_metadata.txt")).write_text("\n".join(map(" ".join, lines)))
    assert list(cg.read("shapenet", root=tmp_path).concepts) == ["azimuth", "elevation", "category", "ID"]

    next(root.rglob("003.png")).unlink()
    with pytest.raises(cg.InputError, match="rendering/003.png: no such file"):
        cg.read("shapenet", root=root)


@pytest.mark.parametrize("name", ["dsprites", "shapes3d", "pug", "mpiigaze", "shapenet"])
def test_a_missing_folder_says_where_the_data_is_and_what_is_expected(cli, name, tmp_path):
    outcome = cli("train", name, "--root", tmp_path / "nowhere", "--out", tmp_path / "run")
    assert outcome.code == 2 and "published at https://" in outcome.err and "should hold" in outcome.err


@pytest.mark.parametrize(("name", "file"), [("dsprites", "d.npz"), ("shapes3d", "d.h5"), ("pug", "labels_animal.csv")])
def test_a_damaged_file_is_named(name, file, tmp_path):
    (tmp_path / file).write_bytes(b"PK\x03\x04 cut short")
    with pytest.raises(cg.InputError, match=f"Can't read .*{file}"):
        cg.read(name, root=tmp_path)


@pytest.mark.parametrize(("below", "moved"), [("ShapeNetRendering", False), ("", False), ("", True)])
def test_3d_r2n2s_tree_with_a_view_missing(tmp_path, below, moved):
    layouts.r2n2(tmp_path)
    for path in list(tmp_path.rglob("*.txt")) if moved else []:
        path.rename(path.parents[1] / path.name)
    whole = cg.read("shapenet", root=tmp_path / below)
    assert list(whole.concepts) == ["azimuth", "elevation", "category", "ID"] and len(whole) == 96
    (tmp_path / "ShapeNetRendering/02691156/1a/rendering/03.png").unlink()
    with pytest.raises(cg.InputError, match="1a/rendering/03.png"):
        cg.read("shapenet", root=tmp_path / below)
    with pytest.warns(cg.ConceptWarning, match="Skipped 1 row:"):
        rest = cg.read("shapenet", root=tmp_path / below, skip_bad=True)
    assert rest.labels.azimuth.tolist() == whole.labels.azimuth.drop(3).tolist()
