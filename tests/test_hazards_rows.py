"""Users' files as they lie: each row gets its own image, its own labels, and only features as features."""

import json
import tracemalloc

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
import torch
from PIL import Image
from pyarrow import parquet

import concept_geom as cg

ROWS = 60
random = np.random.default_rng(0)
ORDER = random.permutation(ROWS)
IDS = 1000 + 7 * random.permutation(ROWS)
VECTORS = random.normal(size=(ROWS, 8)).astype(np.float32)
FEATURES = pd.DataFrame(VECTORS).add_prefix("f")
LABELS = pd.DataFrame(
    {
        "image": [f"{number}.png" for number in IDS],
        "color": ["red", "green", "blue"] * 20,
        "shade": np.arange(ROWS) + 0.5,
    }
)


def save_shade(path, shade):
    path.parent.mkdir(parents=True, exist_ok=True)
    Image.new("L", (8, 8), int(shade)).save(path)


def shades(data):
    return [picture.getpixel((0, 0))[0] for picture in data.pictures(range(len(data)))]


@pytest.fixture(autouse=True)
def in_own_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def images(tmp_path):
    for name, shade in zip(LABELS.image, LABELS.shade):
        save_shade(tmp_path / "images" / name, shade)
    return tmp_path / "images"


@pytest.mark.parametrize(
    ("column", "given"),
    [
        (LABELS.image, "images"),
        (LABELS.image, "images/*.png"),
        (LABELS.image, [f"images/{name}" for name in sorted(LABELS.image)]),
        ("/home/ann/data/" + LABELS.image, "images"),
        ("D:\\data\\" + LABELS.image.str.replace("png", "jpg"), "."),
        (IDS, "images"),
        (IDS, "images/{image}.png"),
        (IDS.astype(float), "images/{image:04d}.*"),
    ],
)
def test_images_are_joined_by_name(images, column, given):
    assert shades(cg.read(LABELS.assign(image=column), "color", images=given)) == list(range(ROWS))


def test_images_without_names_are_paired_by_position_and_that_is_said(images, capsys):
    paths = [images / name for name in LABELS.image]
    for table, given in [(LABELS, [Image.open(path).copy() for path in paths]), (LABELS[["color"]], paths)]:
        assert shades(cg.read(table, "color", images=given)) == list(range(ROWS))
        assert "by position" in capsys.readouterr().err


def test_an_image_that_the_folder_lacks_is_a_bad_row(images):
    (images / LABELS.image[3]).unlink()
    with pytest.raises(cg.InputError, match=f"row 3: {LABELS.image[3]}"):
        cg.read(LABELS, "color", images=images)
    with pytest.warns(cg.ConceptWarning, match="Skipped 1"):
        assert shades(cg.read(LABELS, "color", images=images, skip_bad=True)) == [0, 1, 2, *range(4, ROWS)]
    with pytest.raises(cg.InputError, match="have names such as"):
        cg.read(LABELS.assign(image="x" + LABELS.image), "color", images=images)
    with pytest.raises(cg.InputError, match="give their folder"):
        cg.read(LABELS, "color")


def test_a_labeling_tools_export_is_joined_by_name_and_never_by_its_counter(tmp_path):
    for number in range(1, ROWS + 1):
        save_shade(tmp_path / f"photos/{number}.png", number)
        save_shade(tmp_path / f"vue d'été/{number}.png", number)
    export = LABELS[["color"]].assign(id=np.arange(ROWS) + 1)
    uploads = [f"/data/upload/1/8f3a61c{number % 10}-{number}.png" for number in ORDER + 1]
    local = [f"/data/local-files/?d=vue%20d%27%C3%A9t%C3%A9/{number}.png" for number in ORDER + 1]
    signed = [f"https://example.org/photos/{number}.png?signature=a.b" for number in ORDER + 1]
    for names, folder in [(uploads, "photos"), (local, "vue d'été"), (local, None), (signed, "photos")]:
        assert shades(cg.read(export.assign(image=names), "color", images=folder)) == list(ORDER + 1)
    renamed = export.assign(image=[f"upload_{number}.png" for number in ORDER + 1])
    with pytest.raises(cg.InputError, match="--id-column|id_column"):
        cg.read(renamed, "color", images="photos")
    assert shades(cg.read(renamed, "color", images="photos", id_column="id")) == list(export.id)
    with pytest.raises(cg.InputError, match="different ways"):
        cg.read(export.assign(image=uploads), "color", embeddings={"x": VECTORS, "ids": export.id.to_numpy()})


@pytest.mark.parametrize("given", ["images", "vectors by name", "vectors by position", "predictions"])
def test_a_row_for_each_annotator_is_one_row_with_the_majoritys_label(images, given):
    second = LABELS.assign(color=LABELS.color.mask(LABELS.index < 10, "pink"))
    table = pd.concat([LABELS, second, LABELS[:4]], ignore_index=True).assign(size=lambda t: t.shade // 30)
    with pytest.warns(cg.ConceptWarning, match=f"(?s)10 labels.*{LABELS.image[4]}: color is green, pink; left missing"):
        if given == "predictions":
            predictions = table[["image"]].assign(pred="red")
            data = cg.audit(table, concepts=["color", "size"], predictions=predictions).data
        else:
            inputs = {
                "images": {"images": images},
                "vectors by name": {"embeddings": FEATURES.set_axis(LABELS.image)},
                "vectors by position": {"embeddings": np.r_[VECTORS, VECTORS, VECTORS[:4]]},
            }
            data = cg.read(table, "color", **inputs[given])
    assert data.concepts["color"].classes == ("blue", "green", "red")
    assert data.labels.color.fillna("?").tolist() == [*LABELS.color[:4], *"?" * 6, *LABELS.color[10:]]


def test_the_objects_of_one_photograph_stay_apart():
    objects = LABELS.assign(image=LABELS.image[:30].repeat(2).to_numpy(), box=range(ROWS), size=[1] * 30 + [2] * 30)
    assert len(cg.read(objects, "color", embeddings=VECTORS)) == ROWS
    audit = {"concepts": ["color", "size"], "predictions": {"color": objects.color}}
    with pytest.raises(cg.InputError, match="Most rows of one image disagree"):
        cg.audit(objects, **audit)
    assert cg.audit(objects, **audit, id_column="box")["predictions"]["color"]["rows"] == ROWS


def test_letter_case_merges_only_slips():
    with pytest.raises(cg.InputError, match="differ only in letter case"):
        cg.read(LABELS.assign(color=list("ABCabc") * 10), "color", embeddings=VECTORS)
    slips = LABELS.assign(color=LABELS.color.str.title().mask(LABELS.index < 6, LABELS.color))
    assert cg.read(slips, "color", embeddings=VECTORS).concepts["color"].classes == ("Blue", "Green", "Red")


def test_a_model_matches_a_table_of_features_by_its_titles(tmp_path):
    named = FEATURES.set_axis(list("hgfedcba"), axis=1)
    labels = pd.DataFrame({"sign": np.where(named.h > 0, "up", "down")})
    cg.fit(cg.read(labels, "sign", embeddings=named), epochs=1).save("run")
    model = cg.load("run")
    expected = model.embed(VECTORS)
    other = named[list("cahbgdfe")]
    named[:30].to_parquet("part1.parquet")
    other[30:].to_parquet("part2.parquet")
    for given in (other, other.assign(extra=0.5), "part*.parquet", written("e.csv", other.to_csv)):
        torch.testing.assert_close(model.embed(given), expected)
    scores = [model.evaluate(cg.read(labels, "sign", embeddings=given)) for given in (named, other)]
    np.testing.assert_equal(*scores)
    with pytest.raises(cg.InputError, match="lack the columns 'a'"):
        model.predict(other.rename(columns={"a": "z"}))


def test_a_repaired_model_and_its_pool_match_features_by_title():
    labels = pd.DataFrame({"object": list("abc") * 70, "domain": list("xy") * 105})
    features = pd.get_dummies(labels) + np.random.default_rng(0).normal(size=(210, 5)) / 5
    data = cg.read(labels[:150], ["object", "domain"], embeddings=features[:150])
    models = [cg.repair(data, unlabeled=own[150:]) for own in (features, features.iloc[:, ::-1])]
    assert models[0].predict(features, True).equals(models[1].predict(features.iloc[:, ::-1], True))


def written(name, write):
    write(name)
    return name


SHUFFLED = {
    "an unnamed index": lambda: written("e.parquet", FEATURES.set_axis(LABELS.image.values).iloc[ORDER].to_parquet),
    "the same in memory": lambda: FEATURES.set_axis(LABELS.image.values).iloc[ORDER],
    "the same in CSV": lambda: written("e.csv", FEATURES.set_axis(LABELS.image.values).iloc[ORDER].to_csv),
    "no header": lambda: written(
        "e.txt", lambda path: FEATURES.set_axis(LABELS.image.values).iloc[ORDER].to_csv(path, sep=" ", header=False)
    ),
    "numbers in an index": lambda: written("e.parquet", FEATURES.set_axis(IDS).iloc[ORDER].to_parquet),
    "numbers in npz": lambda: written("e.npz", lambda path: np.savez(path, x=VECTORS[ORDER], image_ids=IDS[ORDER])),
    "any title": lambda: written("e.csv", lambda p: FEATURES.assign(photo=IDS).iloc[ORDER].to_csv(p, index=False)),
    "a list column": lambda: written(
        "e.parquet", pd.DataFrame({"image_id": IDS[ORDER], "vector": list(VECTORS[ORDER])}).to_parquet
    ),
    "lists as text": lambda: written(
        "e.csv", pd.DataFrame({"embedding": VECTORS.tolist()}, LABELS.image.values).iloc[ORDER].to_csv
    ),
    "paths in pt": lambda: written(
        "e.pt",
        lambda path: torch.save(
            {"features": torch.tensor(VECTORS[ORDER]), "paths": [f"/x/{n}" for n in LABELS.image[ORDER]]}, path
        ),
    ),
    "a dict": lambda: dict(zip(LABELS.image[ORDER], VECTORS[ORDER])),
    "a Series": lambda: pd.Series(list(VECTORS), LABELS.image).iloc[ORDER],
    "a file each": lambda: [written(f"{n}.npy", lambda p, v=v: np.save(p, v)) for n, v in zip(IDS, VECTORS)] and ".",
    "shards": lambda: [
        written(f"e{n}.npz", lambda path, rows=rows: np.savez(path, x=VECTORS[rows], ids=IDS[rows]))
        for n, rows in enumerate(np.split(ORDER, 3))
    ],
}


@pytest.mark.parametrize("table", [LABELS, LABELS.assign(image=IDS).rename(columns={"image": "image_id"})])
@pytest.mark.parametrize("how", SHUFFLED)
def test_embeddings_are_joined_by_name(how, table):
    np.testing.assert_allclose(cg.read(table, "color", embeddings=SHUFFLED[how]()).vectors, VECTORS, rtol=1e-6)


def test_embeddings_that_were_shuffled_and_cant_be_joined_are_refused():
    shuffled = [FEATURES.iloc[ORDER], {"x": VECTORS[ORDER], "image_ids": ORDER}]
    for embeddings in [*shuffled, {"x": VECTORS[ORDER], "colors": LABELS.color.to_numpy(str)[ORDER]}]:
        with pytest.raises(cg.InputError, match="out of order|have names such as|row for row isn't"):
            cg.read(LABELS[["color"]], "color", embeddings=embeddings)
    with pytest.warns(cg.ConceptWarning, match="saved with 'y', which row for row isn't"):
        cg.read(LABELS, "color", embeddings={"x": VECTORS[ORDER], "y": ORDER % 3})
    both = cg.read(LABELS[["color"]].iloc[ORDER[::-1]], "color", embeddings=FEATURES.iloc[ORDER])
    assert np.array_equal(both.vectors, VECTORS[ORDER[::-1]])


@pytest.mark.usefixtures("blank_plots")
def test_labels_in_one_file_with_noise_are_read_at_chance(cli):
    noise = pd.DataFrame(np.random.default_rng(0).normal(size=(800, 8))).add_prefix("f")
    labels = pd.DataFrame({"a": np.arange(800) % 4, "b": np.arange(800) // 200})
    pd.concat([noise, labels], axis=1).to_csv("all.csv", index=False)
    labels.to_csv("labels.csv", index=False)
    np.save("noise.npy", noise.to_numpy(np.float32))
    together, apart = (
        cli("audit", table, "-c", "a", "-c", "b", "--embeddings", vectors, "--out", f"{vectors}.out", "--json").json
        for table, vectors in [("all.csv", "all.csv"), ("labels.csv", "noise.npy")]
    )
    assert together == apart
    assert list(cg.audit("all.csv", "all.csv").data.concepts) == ["a", "b"]


@pytest.mark.parametrize(
    "extra",
    [
        {"index": np.arange(ROWS)},
        {"image_id": np.arange(ROWS)},
        {"n": np.arange(ROWS) + 1},
        {"y": np.arange(ROWS) % 3, "color": LABELS.color, "split": "train"},
        {"shade": LABELS.shade, "is_red": LABELS.color == "red"},
    ],
)
def test_what_stands_beside_the_features_is_left_out(extra, capsys):
    table = pd.concat([pd.DataFrame(extra), FEATURES], axis=1)
    for embeddings in (
        table,
        written("e.csv", lambda p: table.to_csv(p, index=False)),
        written("e.parquet", table.to_parquet),
    ):
        np.testing.assert_allclose(cg.read(LABELS, "color", embeddings=embeddings).vectors, VECTORS, rtol=1e-6)
        assert f"Left out {next(iter(extra))!r}" in capsys.readouterr().err


def test_a_label_inside_an_array_is_pointed_out(capsys):
    cg.read(LABELS, "shade", embeddings=np.c_[VECTORS, LABELS.shade, np.arange(ROWS) % 3])
    assert "features at 8, 9 look like labels" in capsys.readouterr().err


@pytest.mark.parametrize("options", [{}, {"header": " ".join(FEATURES)}, {"fmt": "%14.8f"}, {"delimiter": "\t"}])
def test_savetxt_output(options):
    np.savetxt("e.txt", VECTORS, **options)
    np.testing.assert_allclose(cg.read(LABELS, "color", embeddings="e.txt").vectors, VECTORS, atol=1e-7)


def test_shards_are_read_in_natural_order_and_mapped(tmp_path, cli, capsys):
    (folder := tmp_path / "shards").mkdir()
    wide = np.tile(VECTORS, 512)
    for number, part in enumerate(np.split(wide, 12)):
        np.save(folder / f"emb_{number}.npy", part)
    for given in (folder, "shards/emb_*.npy", sorted(folder.iterdir())):
        data = cg.read(LABELS, "color", embeddings=given)
        assert np.array_equal(data.vectors, wide) and "'emb_9.npy', 'emb_10.npy'" in capsys.readouterr().err
        assert not any(part.flags.owndata for part in data.inputs.matrix.parts)
    np.save(folder / "labels.npy", IDS)
    with pytest.raises(cg.InputError, match=r"emb_\*.npy"):
        cg.read(LABELS, "color", embeddings=folder)


def test_a_large_csv_of_embeddings_takes_less_than_twice_its_size(tmp_path, monkeypatch):
    monkeypatch.setattr("concept_geom.data.inputs.feature_tables._PIECE", 2**15)  # for a file 1/40 of the real size
    vectors = np.random.default_rng(0).normal(size=(1500, 256))
    np.savetxt("e.csv", np.c_[vectors, np.arange(1500) // 500], "%.6f", ",")
    from concept_geom.data.inputs.embeddings import load_vectors

    tracemalloc.start()
    read = load_vectors("e.csv")
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 2 * (tmp_path / "e.csv").stat().st_size
    np.testing.assert_allclose(read.matrix, vectors, atol=1e-6)


@pytest.mark.parametrize(
    ("column", "said"),
    [
        ({"split": [0, 1, 2]}, "took 0, 1 and 2"),
        ({"partition": [0, 1, 2]}, "took 0, 1"),
        ({"set": ["train", "val", "TEST"]}, "'set'"),
    ],
)
def test_the_files_own_split_is_used(column, said, capsys):
    table = LABELS.assign(**{title: cells * 20 for title, cells in column.items()})
    assert cg.read(table, "shade", embeddings=VECTORS).split.tolist() == ["train", "valid", "test"] * 20
    assert said in capsys.readouterr().err


@pytest.mark.parametrize(
    "column",
    [
        {"is_valid": [True, False]},
        {"Usage": ["Training", "PublicTest"]},
        {"fold": [0, 1]},
        {"file": ["train/a", "test/b"]},
    ],
)
def test_what_may_be_a_split_is_pointed_out(column, capsys):
    cg.read(LABELS.assign(**{title: cells * 30 for title, cells in column.items()}), "shade", embeddings=VECTORS)
    assert "like a split" in capsys.readouterr().err


def test_a_split_of_two_numbers_is_refused():
    with pytest.raises(cg.InputError, match="takes train, valid, test"):
        cg.read(LABELS.assign(split=[0, 1] * 30), "shade", embeddings=VECTORS)


def test_hugging_face_parquet_keeps_its_class_names():
    described = {"info": {"features": {"label": {"names": ["dog", "cat"], "_type": "ClassLabel"}}}}
    table = pa.table({"label": [0, 1, -1] * 20}).replace_schema_metadata({"huggingface": json.dumps(described)})
    parquet.write_table(table, "data.parquet")
    assert (
        cg.read("data.parquet", "label", embeddings=VECTORS).labels.label.fillna("?").tolist()
        == ["dog", "cat", "?"] * 20
    )


def test_celebas_list_of_attributes(images, tmp_path):
    lines = [f"{name} {1 - row % 2 * 2:2} {1 if row % 3 else -1:2}" for row, name in enumerate(LABELS.image)]
    (tmp_path / "list_attr.txt").write_text("\r\n".join([str(ROWS), "5_o_Clock_Shadow Smiling ", *lines, ""]))
    data = cg.read("list_attr.txt", ["Smiling", "5_o_Clock_Shadow"], images=images)
    assert data.labels.values[:3].tolist() == [[-1, 1], [1, -1], [1, 1]] and shades(data) == list(range(ROWS))


def test_labels_in_file_names(tmp_path):
    for row in range(ROWS):
        save_shade(tmp_path / f"faces/{20 + row}_{row % 2}_{row % 5}_{row}.png", 20 + row)
    data = cg.read("faces/{age}_{sex}_{race}_*")
    assert [concept.kind for concept in data.concepts.values()] == ["continuous", "categorical", "categorical"]
    assert data.labels.age.tolist() == shades(data) and (data.labels.race == data.labels.age % 5).all()
    assert cg.read("faces/{age:categorical}_*").concepts["age"].categorical


@pytest.mark.usefixtures("blank_plots")
def test_a_tree_of_folders_works_in_every_command(cli, tmp_path):
    for row in range(180):
        domain, thing = ["art", "photo", "sketch"][row % 3], ["cat", "dog", "yak"][row // 3 % 3]
        save_shade(tmp_path / f"photos/{domain}/{thing}/{row}.png", row % 9 * 25 + row // 9)
    bare = cli("train", "photos", "--out", "run")
    assert bare.code == 2 and '"photos/{label1}/{label2}/*"' in bare.err

    pattern = "photos/{domain}/{object}/*"
    assert cli("train", pattern, "--epochs", 1, "--out", "run").code == 0
    assert list(cg.load("run").concepts) == ["domain", "object"] and cli("evaluate", "run", pattern).code == 0
    assert (
        len(cli("predict", "run", pattern, "--json").json["predictions"]) == len(cg.load("run").predict(pattern)) == 180
    )
    assert cli("embed", "run", "photos/art/*/*.png", "--out", "art.npy", "--json").json["rows"] == 60
    assert cli("embed", "run", "photos", "--out", "all.npz").code == 0
    audited = cli("audit", pattern, "--embeddings", "all.npz", "--out", "audit")
    assert audited.code == 0 and "Joined the embeddings by 'image'" in audited.err
    assert list(cg.audit(pattern, encoder=torch.nn.Conv2d(3, 4, 3)).data.concepts) == ["domain", "object"]

    for row in range(6):
        save_shade(tmp_path / f"new/{'test' if row == 5 else 'train'}/emu/{row}.png", 240 + row)
    assert cli("extend", "run", "new/{split}/{object}/*", "--out", "more").code == 0
    assert "emu" in cg.load("more").concepts["object"].classes


def test_a_split_in_the_pattern(tmp_path):
    for row in range(12):
        save_shade(tmp_path / "set" / ["test", "train", "val"][row // 4] / "ab"[row % 2] / f"{row}.png", row)
    data = cg.read("set/{split}/{letter}/*")
    assert list(data.concepts) == ["letter"] and data.split.tolist() == ["test"] * 4 + ["train"] * 4 + ["valid"] * 4


def test_a_dataset_with_a_vector_of_metadata():
    class Wilds(list):
        metadata_fields = ("hospital", "slide", "y")

    items = [(torch.zeros(3, 4, 4), torch.tensor(row % 2), torch.tensor([row % 3, row, row % 2])) for row in range(9)]
    kinds = [f"{name}:categorical" for name in ("y", "hospital", "slide", "again")]
    assert cg.read(items, kinds).labels.values[5].tolist() == [1, 2, 5, 1]
    assert cg.read(Wilds(items), kinds[:2]).labels.values[5].tolist() == [1, 2]
    with pytest.raises(cg.InputError, match="Item 0 has 4 labels"):
        cg.read(items, kinds[:2])
