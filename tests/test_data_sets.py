"""The published data sets through cg.read: their grids, default concepts and errors."""

import math
import shutil

import pytest

import concept_geom as cg


def test_dsprites_has_the_papers_grid_unless_other_concepts_are_named(published):
    data = cg.read("dsprites", root=published / "dsprites")
    assert [len(concept.classes) for concept in data.concepts.values()] == [6, 6]
    assert max(data.concepts["orientation"].classes) < math.pi / 2

    everything = cg.read("dsprites", ["scale", "orientation", "shape"], root=published / "dsprites", rows=500)
    assert everything.labels.orientation.nunique() == 39 and len(everything) == 500  # 2π is 0


def test_shapes3d_has_the_papers_grid(published):
    data = cg.read("shapes3d", root=published / "shapes3d")
    assert [len(concept.classes) for concept in data.concepts.values()] == [8, 8]


def test_pug(published):
    data = cg.read("pug", root=published / "pug", rows=50)
    assert list(data.concepts) == ["character", "world"] and data.inputs.names[0].startswith(data.labels.character[0])


def test_shapenet_keeps_the_zeros_of_its_categories(published):
    assert cg.read("shapenet", root=published / "shapenet").concepts["category"].classes == ("02691156", "03001627")


def test_r2n2_renderings_have_no_rotation_to_learn(published, tmp_path):
    root = shutil.copytree(published / "shapenet", tmp_path / "ShapeNetRendering")
    for path in list(root.rglob("*.txt")):
        lines = [[*line.split()[:2], "0", "0.8", "25"] for line in path.read_text().splitlines()]
        path.rename(path.with_name("rendering_metadata.txt")).write_text("\n".join(map(" ".join, lines)))
    assert list(cg.read("shapenet", root=tmp_path).concepts) == ["azimuth", "elevation", "category", "ID"]


@pytest.mark.parametrize("name", ["dsprites", "shapes3d", "pug", "mpiigaze", "shapenet"])
def test_a_missing_folder_says_where_the_data_is_and_what_is_expected(cli, name, tmp_path):
    outcome = cli("train", name, "--root", tmp_path / "nowhere", "--out", tmp_path / "run")
    assert outcome.code == 2 and "published at https://" in outcome.err and "should hold" in outcome.err


@pytest.mark.parametrize(("name", "file"), [("dsprites", "d.npz"), ("shapes3d", "d.h5"), ("pug", "labels_animal.csv")])
def test_a_damaged_file_is_named(name, file, tmp_path):
    (tmp_path / file).write_bytes(b"PK\x03\x04 cut short")
    with pytest.raises(cg.InputError, match=f"Can't read .*{file}"):
        cg.read(name, root=tmp_path)
