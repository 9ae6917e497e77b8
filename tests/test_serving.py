"""The script that comes with an export gives `predict`'s table, without torch."""

import io
import json
import runpy
import shutil
import subprocess
import sys
import warnings
from dataclasses import asdict, replace

import imagecodecs
import numpy as np
import pandas as pd
import pytest
import torch
from PIL import Image

import concept_geom as cg
from concept_geom.data.inputs.feeding.colors import DISPLAY_P3, profile_with
from concept_geom.data.inputs.pixels import Preprocessing, load_pixels
from concept_geom.data.sources import ReadOptions
from concept_geom.data.tables.table import write_table
from concept_geom.data.unlabeled import read_unlabeled
from concept_geom.models import export, serve
from concept_geom.models.familiarity import thresholds
from concept_geom.workflows.outputs import predictions

VIEWED = Preprocessing("images", (3, 20, 16)).as_viewed(None)
COLORS = np.random.default_rng(0).integers(0, 256, (5, 7, 4), np.uint8)


def saved(image, kind="PNG", **options):
    image.save(file := io.BytesIO(), kind, **options)
    return file.getvalue()


def odd_files(picture):
    """One RGBA picture, in the forms that cameras and editors write."""
    plain = picture.convert("RGB")
    gray = np.asarray(picture.convert("L").point(lambda value: value * 2 % 256))
    files = {
        "wide.png": saved(plain.resize((61, 23))),
        "tall.webp": saved(plain.resize((23, 58)), "WEBP"),
        "tiny.bmp": saved(plain.resize((3, 2)), "BMP"),
        "large.JPG": saved(plain.resize((301, 200)), "JPEG"),
        "gray.jpg": saved(picture.convert("L"), "JPEG"),
        "cmyk.jpg": saved(picture.convert("CMYK"), "JPEG"),
        "clear.png": saved(picture),
        "clear gray.png": saved(picture.convert("LA")),
        "palette.gif": saved(plain.quantize(4), "GIF", transparency=1),
        "p3.png": saved(picture, icc_profile=profile_with(DISPLAY_P3)),
        "broken profile.png": saved(plain, icc_profile=b"not a profile"),
        "deep.png": saved(Image.fromarray(np.where(np.eye(*gray.shape), 65535, gray * np.uint16(200)).astype("u2"))),
        "float.tif": saved(Image.fromarray(gray / np.float32(255)), "TIFF"),
        "plain.ppm": saved(plain, "PPM"),
        "plain.jp2": saved(plain, "JPEG2000"),
    }
    for orientation in range(2, 9):
        exif = Image.Exif()
        exif[0x0112] = orientation
        files[f"turned {orientation}.jpg"] = saved(plain.resize((150, 91)), "JPEG", exif=exif)
    return files | {"turned.tif": saved(plain.resize((50, 31)), "TIFF", exif=exif)}


@pytest.mark.parametrize(
    "how",
    [
        VIEWED,
        replace(VIEWED, resize="crop", crop_fraction=0.875, interpolation="bicubic", precision="auto"),
        replace(VIEWED, resize="crop", centering="floor", pixel_range=(100, 60000)),
        replace(VIEWED, resize="squash", crop_fraction=0.9, interpolation="lanczos"),
        Preprocessing("images", (3, 20, 16), "stretch"),  # as earlier releases read images
    ],
)
def test_the_pixels_are_the_products(how):
    for name, content in odd_files(Image.fromarray(COLORS).resize((35, 25))).items():
        gap = serve.load_pixels(content, asdict(how)).astype(int) - load_pixels(content, how)
        assert abs(gap).max() <= 2 * (how.precision == "auto"), name  # where torch resizes, it rounds otherwise


def test_what_pillow_would_misread_is_refused():
    deep = COLORS[..., :3] * np.uint16(16)
    ppm = b"P6\n# a comment\n7 5\n65535\n" + deep.astype(">u2").tobytes()
    encoded = [getattr(imagecodecs, f"{kind}_encode")(deep) for kind in ("png", "tiff", "jpeg2k")]
    for content in [ppm, *encoded]:
        with pytest.raises(ValueError, match="more than 8 bits"):
            serve.load_pixels(content, asdict(VIEWED))
    with pytest.raises(ValueError, match="doesn't fill 16 bits"):
        serve.load_pixels(saved(Image.fromarray(deep[..., 0])), asdict(VIEWED))
    with pytest.raises(ValueError, match="from 0 to 1"):
        serve.load_pixels(saved(Image.fromarray(deep[..., 0].astype("f4")), "TIFF"), asdict(VIEWED))


WITHOUT_TORCH = """
import runpy, sys
class Only:
    def find_spec(name, *_):
        if name.partition(".")[0] not in {*sys.stdlib_module_names, "numpy", "PIL", "onnxruntime"}:
            raise ModuleNotFoundError(name)
assert "torch" not in sys.modules
sys.meta_path.insert(0, Only)
del sys.argv[0]
runpy.run_path(sys.argv[0], run_name="__main__")
"""


def small_model(photos):
    """Repaired on a few random filters. Some labels are wrong, so that the thresholds matter."""
    torch.manual_seed(0)
    table = pd.read_csv(photos / "labels.csv")
    table["image"] = [photos / name for name in table.image]
    table["color"] = table.color.replace("red", "=red").where(table.index % 12 > 0, "blue")
    table["side"] = (table.x > table.x.median()).astype(int)
    encoder = torch.nn.Sequential(torch.nn.Conv2d(3, 6, 5, 3), torch.nn.ReLU(), torch.nn.Flatten())
    with warnings.catch_warnings(action="ignore"):
        return cg.repair(cg.read(table, ["color", "side:categorical", "scale"]), encoder, size=16, device="cpu")


def test_the_script_gives_predicts_table(photos, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    model = small_model(photos)
    description = model.export("model.onnx")
    assert description["outputs"] == ["features", "color", "side", "scale", "color_familiarity", "side_familiarity"]

    folder = shutil.copytree(photos / "my images", tmp_path / "=new")
    (folder / "odd").mkdir()
    for name, content in odd_files(Image.fromarray(COLORS).resize((35, 25))).items():
        (folder / "odd" / name).write_bytes(content)
    for name in ("cut.png", ".hidden.png", "notes.txt"):
        (folder / name).write_bytes(b"")
    arguments = ["model.onnx", "=new", "--accept", "0.85", "--unknown", "0.1", "--out", "served.csv"]
    command = [sys.executable, "-I", "-c", WITHOUT_TORCH, "serve_model.py", *arguments, "--skip-bad"]
    done = subprocess.run(command, capture_output=True, text=True)
    assert done.returncode == 0 and "cut.png" in done.stderr, done.stderr

    with warnings.catch_warnings(action="ignore"):
        given = read_unlabeled(["=new"], ReadOptions(skip_bad=True))
        write_table(predictions(model, given, unknown=0.1, accept=0.85), tmp_path / "predicted.csv")
    ours, theirs = (pd.read_csv(name, dtype=str) for name in ("predicted.csv", "served.csv"))
    numbers = ["color_confidence", "side_confidence", "scale"]
    assert list(theirs) == list(ours) and theirs.image.equals(ours.image) and "'=red" in set(theirs.color)
    np.testing.assert_allclose(theirs[numbers].astype(float), ours[numbers].astype(float), atol=1e-3)
    assert (theirs.fillna("") == ours.fillna("")).drop(columns=numbers).mean().min() >= 0.99
    assert theirs.color_accepted.nunique() == theirs.color_unknown.nunique() == 2

    # The rest shares this export, since one takes seconds.
    check_any_share_has_predicts_thresholds(model, description)
    check_refusals(arguments, capsys)
    check_only_our_script_is_replaced(model, tmp_path, monkeypatch)


def check_any_share_has_predicts_thresholds(model, description):
    concept = description["concepts"]["color"]
    edges = [step[0] - before for step in concept["accept"][1:] for before in (0, 1e-6)]
    assert len(edges) > 4
    with warnings.catch_warnings(action="ignore"):
        for share in [*edges, *np.arange(1, 100) / 100, 0.999]:
            own = thresholds(model.concepts, model.parts.record, share, None)["color"]
            assert serve.accept_step(concept, share)[1:] == [own.accept_confidence, own.accept_familiarity]


def check_refusals(arguments, capsys):
    main = runpy.run_path("serve_model.py")["main"]
    for more, cause in [
        ([], "already exists"),
        (["--overwrite"], "--skip-bad"),
        (["--overwrite", "--accept", "97"], "between 0 and 1"),
        (["--overwrite", "--out", "model.onnx"], ".csv"),
    ]:
        with pytest.raises(SystemExit, match="2"):
            main([*arguments, *more])
        assert cause in capsys.readouterr().err


def check_only_our_script_is_replaced(model, folder, monkeypatch):
    script = folder / "serve_model.py"
    script.write_text("# The user's own, or an earlier release's")
    with pytest.raises(cg.InputError, match="serve_model.py already exists, and isn't ours"):
        model.export("model.onnx", overwrite=True)

    sidecar = folder / "model.onnx.json"
    earlier = json.loads(sidecar.read_bytes()) | {"script_sha256": export.checksum(script)}
    sidecar.write_text(json.dumps(earlier, indent=1))
    monkeypatch.setattr(export, "_traced", lambda *_: sys.exit("past the checks"))
    with pytest.raises(SystemExit, match="past the checks"):
        model.export("model.onnx", overwrite=True)
