"""Image files as cameras and editors write them, and embeddings in many files."""

import io
import os
import struct
from dataclasses import replace

import imagecodecs
import numpy as np
import pandas as pd
import pytest
import torch
from PIL import Image
from safetensors.numpy import save_file

import concept_geom as cg
from concept_geom.data.inputs import row_cache
from concept_geom.data.inputs.embeddings import load_vectors
from concept_geom.data.inputs.feeding.colors import DISPLAY_P3, profile_with
from concept_geom.data.inputs.images import Images
from concept_geom.data.inputs.pixels import Preprocessing
from concept_geom.models.encoders.encoder import make_encoder

PICTURES = np.random.default_rng(0).integers(0, 256, (12, 8, 8, 3), np.uint8)
LABELS = pd.DataFrame({"tone": ["dark", "light"] * 6})
STORED = Preprocessing("images", (3, 8, 8), pixel_range="set")  # as a model of format 2 has it
P3 = profile_with(DISPLAY_P3)
P3_ORANGE, ORANGE = (200, 120, 60), (213, 115, 42)


def encoded(image, format="PNG", **options):
    image.save(file := io.BytesIO(), format, **options)
    return file.getvalue()


def pixels(sources, preprocessing=None, keep=False):
    images = Images(sources)
    reader = images.reader(preprocessing or STORED.as_viewed(images.pixel_range), keep)
    return reader(np.arange(len(images))).permute(0, 2, 3, 1).numpy().astype(int)


def twelve_bits(picture):
    return (picture * (4095 / 255)).round().astype(np.uint16)


def test_heic_is_read_and_other_pictures_are_counted(tmp_path):
    for row in range(12):
        (tmp_path / LABELS.tone[row]).mkdir(exist_ok=True)
        Image.new("RGB", (8, 8), ORANGE).save(tmp_path / LABELS.tone[row] / f"{row}.{'HEIC' if row < 6 else 'png'}")
    (tmp_path / "dark/raw.CR3").write_bytes(b"raw")
    (tmp_path / "dark/download").write_bytes(encoded(Image.new("L", (8, 8))))
    (tmp_path / "dark/notes.txt").write_text("No picture.")
    with pytest.warns(cg.ConceptWarning, match="Left out 2 pictures.*download.*raw.CR3"):
        data = cg.read(f"{tmp_path}/{{tone}}/*")
    assert len(data) == 12 and np.allclose(np.stack(data.pictures(range(12))), ORANGE, atol=3)


def test_a_heic_is_turned_once_and_a_cut_one_is_named():
    exif = Image.Exif()
    exif[0x0112] = 6
    content = encoded(Image.new("RGB", (32, 16)), "HEIF", exif=exif.tobytes())
    assert Images([content]).picture(0).size == (16, 32)
    assert list(Images([content, encoded(Image.fromarray(PICTURES[0]), "HEIF")[:-20]]).faults()) == [1]


def with_alpha(values):
    return np.dstack([values, np.full((8, 8), 65535, np.uint16)])


DEEP_FILES = {
    "png": imagecodecs.png_encode,
    "png with alpha": lambda values: imagecodecs.png_encode(with_alpha(values)),
    "tiff": lambda values: imagecodecs.tiff_encode(values, photometric="rgb"),
    "compressed tiff": lambda values: imagecodecs.tiff_encode(values, photometric="rgb", compression="lzw"),
    "planar tiff": lambda values: imagecodecs.tiff_encode(
        values.transpose(2, 0, 1).copy(), photometric="rgb", planarconfig="separate"
    ),
    "jpeg 2000": lambda values: imagecodecs.jpeg2k_encode(values, reversible=True),
    "ppm": lambda values: b"P6 8 8 65535\n" + values.astype(">u2").tobytes(),
}


@pytest.mark.parametrize("kind", DEEP_FILES)
def test_12_bits_of_color_use_their_range(kind):
    files = [bytes(DEEP_FILES[kind](twelve_bits(picture))) for picture in PICTURES]
    assert np.array_equal(pixels(files), PICTURES)
    assert np.array_equal(Images(files).picture(3), PICTURES[3])
    assert list(Images([files[0], files[1][: len(files[1]) // 2]]).faults()) == [1]


@pytest.mark.parametrize("picture", [PICTURES[0], PICTURES[0] // 8 + 80], ids=["vivid", "dull"])
def test_one_16_bit_file_among_others_looks_like_them(picture, tmp_path):
    for row in range(1, 12):
        Image.fromarray(PICTURES[row]).save(tmp_path / f"{row:02}.png")
    (tmp_path / "00.png").write_bytes(imagecodecs.png_encode(picture.astype(np.uint16) * 257))
    inputs = cg.read(LABELS, "tone", images=tmp_path).inputs
    preprocessing = replace(make_encoder("small", inputs).preprocessing, shape=(3, 8, 8))
    assert np.array_equal(pixels(inputs.sources, preprocessing), [picture, *PICTURES[1:]])


def cmyk_profile():
    "Of a press whose inks each only darken the paper: a table of Lab values, at the 16 corners of CMYK."
    table = b"".join(bytes([255 - 50 * corner.bit_count(), 128, 128]) for corner in range(16))
    identity = struct.pack(">9i", *(np.eye(3, dtype=int).ravel() << 16))
    tag = b"mft1" + bytes([0, 0, 0, 0, 4, 3, 2, 0]) + identity + bytes(range(256)) * 4 + table + bytes(range(256)) * 3
    header = struct.pack(">I4xI", 144 + len(tag), 0x02100000) + b"prtrCMYKLab " + bytes(12) + b"acsp"
    return header.ljust(128, b"\0") + struct.pack(">I4sII", 1, b"A2B0", 144, len(tag)) + tag


def test_color_profiles_are_converted_to_srgb():
    orange = Image.new("RGB", (8, 8), P3_ORANGE)
    sources = [encoded(orange, format, icc_profile=P3) for format in ("PNG", "JPEG", "TIFF", "WEBP", "HEIF")]
    sources += [encoded(orange.convert("RGBA"), icc_profile=P3), encoded(orange.quantize(), icc_profile=P3)]
    sources += [encoded(orange, "HEIF", color_primaries=DISPLAY_P3), Image.open(io.BytesIO(sources[0]))]
    assert np.allclose(pixels(sources), ORANGE, atol=3)
    assert np.allclose(Images(sources).thumbnail(1), ORANGE, atol=3)

    cyan = encoded(Image.new("CMYK", (8, 8), (255, 0, 0, 0)), "TIFF", icc_profile=cmyk_profile())
    assert np.allclose(pixels([cyan]), 200, atol=3)
    assert (pixels([encoded(Image.new("RGBA", (8, 8)), icc_profile=P3)]) == 255).all()


def test_the_cache_tells_profiles_and_rules_apart():
    plain = Image.new("RGB", (8, 8), P3_ORANGE)
    tagged = Image.open(io.BytesIO(encoded(plain, icc_profile=P3)))
    assert (pixels([plain], keep=True) == P3_ORANGE).all()
    assert np.allclose(pixels([tagged], keep=True), ORANGE, atol=1)
    assert (pixels([tagged], STORED, keep=True) == P3_ORANGE).all()
    assert Images([plain]).fingerprints == Images([tagged]).fingerprints


def test_an_earlier_model_reads_as_it_did():
    model = cg.load(os.path.join(os.path.dirname(__file__), "formats/2/images"))
    picture = Image.fromarray(PICTURES[0])
    deep = bytes(imagecodecs.png_encode(PICTURES[0].astype(np.uint16) * 256 + 255))
    for source in (encoded(picture, icc_profile=P3), deep):
        torch.testing.assert_close(model.embed([source]), model.embed([picture]))
    gray = twelve_bits(PICTURES[0, ..., 0])
    assert np.array_equal(pixels([gray, deep], STORED)[0], pixels([gray], STORED)[0])


def test_a_new_model_keeps_how_it_reads(tmp_path):
    files = [bytes(imagecodecs.png_encode(twelve_bits(picture))) for picture in PICTURES]
    cg.fit(cg.read(LABELS, "tone", images=files), epochs=1).save(tmp_path)
    model = cg.load(tmp_path)
    torch.testing.assert_close(model.embed(files[:1]), model.embed(PICTURES[:1]))


@pytest.fixture
def few_open_files():
    resource = pytest.importorskip("resource")
    limits = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (max(map(int, os.listdir("/dev/fd"))) + 16, limits[1]))
    yield
    resource.setrlimit(resource.RLIMIT_NOFILE, limits)


@pytest.mark.parametrize("suffix", ["npy", "npz", "safetensors"])
def test_more_shards_than_open_files(suffix, tmp_path, few_open_files):
    vectors = np.random.default_rng(0).random((60, 64, 256), np.float32)
    save = {"npy": np.save, "npz": np.savez}.get(suffix, lambda path, shard: save_file({"features": shard}, path))
    for number, shard in enumerate(vectors):
        save(tmp_path / f"{number}.{suffix}", shard)
    assert np.array_equal(load_vectors(tmp_path).take(np.arange(60 * 64)), vectors.reshape(-1, 256))


def test_more_pieces_in_the_cache_than_open_files(monkeypatch, few_open_files):
    monkeypatch.setattr(row_cache, "_PIECE_ROWS", 1)
    for compute in (lambda rows: [rows[:, None]], None):
        kept = row_cache.cached_rows("pieces", np.arange(60), compute)
        assert np.array_equal(kept.take(np.arange(60))[:, 0], np.arange(60))
