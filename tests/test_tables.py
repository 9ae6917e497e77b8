"""Random tables, written in random dialects, read back the same."""

import csv
import io
import tempfile
from pathlib import Path

import numpy as np
import openpyxl
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import concept_geom as cg
from concept_geom.concepts import label_key

CLASSES = ["None", "NA", "007", "1.10", "Zoé", "a,b", "x;y", 'say "hi"', "=1+1", "<b>", "two\nlines", "it's", "|", "#1"]
rows = st.lists(
    st.tuples(
        st.sampled_from([*CLASSES, None]),
        st.none() | st.integers(-999_999, 999_999).map(lambda hundredths: hundredths / 100),
        st.sampled_from(["train", "valid", "test"]),
    ),
    max_size=12,
).map(lambda drawn: [("cat", 0.25, "train"), *drawn])
dialects = st.fixed_dictionaries(
    {
        "separator": st.sampled_from(",;\t|"),
        "encoding": st.sampled_from(["utf-8", "utf-8-sig", "utf-16", "utf-16-le", "cp1252"]),
        "newline": st.sampled_from(["\n", "\r\n"]),
        "quoting": st.sampled_from([csv.QUOTE_MINIMAL, csv.QUOTE_ALL]),
        "number": st.sampled_from(["{}", "{:+.2f}", "{:,.2f}", "{:.6e}", "{}°"]),
        "missing": st.sampled_from(["", "NA", "n/a", "-"]),
        "case": st.sampled_from([str.lower, str.title, str.upper]),
        "title": st.sampled_from([[], [["Labels, 2004"]], [["Labels", "", ""], ["made by", "us", ""], []]]),
        **dict.fromkeys(["comma", "declared", "spaces", "gaps", "workbook"], st.booleans()),
    }
)


def write(table, dialect, folder):
    def number(value):
        text = dialect["number"].format(value)
        return text.translate(str.maketrans(".,", ",.")) if dialect["comma"] else text

    lines = [list(map(dialect["case"], ["name", "size", "split"]))]
    for name, size, split in table:
        lines += [[name or "", dialect["missing"] if size is None else number(size), dialect["case"](split)]]
        lines += [["", "", ""], []] * dialect["gaps"]
    lines = dialect["title"] + [[f" {cell} " if dialect["spaces"] else cell for cell in line] for line in lines]
    if dialect["workbook"]:
        book = openpyxl.Workbook()
        for line in lines:
            book.active.append(line)
        book.save(path := folder / "labels.xlsx")
        return path
    text = io.StringIO(f"sep={dialect['separator']}{dialect['newline']}" * dialect["declared"], newline="")
    text.seek(0, io.SEEK_END)
    csv.writer(
        text, delimiter=dialect["separator"], lineterminator=dialect["newline"], quoting=dialect["quoting"]
    ).writerows(lines)
    (path := folder / "labels.txt").write_bytes(text.getvalue().encode(dialect["encoding"]))
    return path


@settings(max_examples=300)
@given(rows, dialects)
def test_any_dialect_reads_back_the_same(table, dialect):
    with tempfile.TemporaryDirectory() as folder:
        path = write(table, dialect, Path(folder))
        data = cg.read(path, ["name:categorical", "size:continuous"], embeddings=np.ones((len(table), 1)))
    names, sizes, split = zip(*table)
    assert [None if pd.isna(name) else name for name in data.labels["name"]] == list(names)
    np.testing.assert_allclose(data.labels["size"], np.array(sizes, float))
    assert data.given_split.tolist() == list(split)


@pytest.mark.usefixtures("blank_plots")
def test_a_messy_table_trains_and_audits_like_the_clean_one(cli, own_photos, tmp_path):
    clean = pd.read_csv(own_photos / "labels.csv")
    messy = clean.assign(
        image=clean.image.str.replace("/", "\\"),
        color=clean.color.where(clean.index % 5 > 0, " " + clean.color.str.title()),
    )
    text = "Sprites;;;\r\n\r\n" + messy.rename(columns=str.title).to_csv(
        sep=";", decimal=",", index=False, lineterminator="\r\n"
    )
    (own_photos / "messy.csv").write_bytes(text.encode("cp1252"))
    messy.to_excel(own_photos / "messy.xlsx", index=False, startrow=2, startcol=1)
    for command in (["train", "--epochs", 1], ["audit", "--embeddings", own_photos / "embeddings.npy"]):
        flags = ["-c", "color", "-c", "scale", "--out", tmp_path / command[0], "--overwrite", "--json"]
        first, *others = (
            cli(*command, own_photos / name, *flags) for name in ("labels.csv", "messy.csv", "messy.xlsx")
        )
        assert all(other.json == first.json and "as one class" in other.err for other in others)


def test_an_ambiguous_number_is_refused_until_the_mark_is_named(tmp_path):
    (path := tmp_path / "labels.csv").write_text("name;size\na;1.250\nb;2.500\n")
    with pytest.raises(cg.InputError, match="row 2: '1.250' could be 1.25 or 1250"):
        cg.read(path, "size:continuous", embeddings=np.ones((2, 1)))
    assert cg.read(path, "size:continuous", embeddings=np.ones((2, 1)), decimal=",").labels["size"].tolist() == [
        1250,
        2500,
    ]


@given(
    st.binary(max_size=200) | st.text('ab1,;"\n\r\t .', max_size=40).map(str.encode),
    st.sampled_from(["csv", "jsonl", "xlsx"]),
)
@settings(max_examples=300)
def test_junk_is_read_or_refused_but_never_crashes(content, suffix):
    with tempfile.TemporaryDirectory() as folder:
        (path := Path(folder, f"junk.{suffix}")).write_bytes(content)
        try:
            assert list(map(label_key, cg.read(path, "a", embeddings=np.ones((2, 1))).concepts)) == ["a"]
        except cg.InputError as error:
            assert str(error)
