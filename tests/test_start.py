"""`predict` and a cached `embed` start quickly only while they leave the slow libraries alone."""

import json
import subprocess
import sys
import time

import numpy as np
import pytest
from formats import write
from PIL import Image

import concept_geom as cg

# Each takes from a tenth to all of torch's own time to import.
SLOW = {"transformers", "timm", "torchvision", "torch._dynamo", "sympy", "fastai", "sklearn", "matplotlib", "jinja2"}
SLOW |= {"scipy.linalg", "scipy.optimize", "scipy.sparse", "scipy.special", "onnxruntime"}

RUN_ALL = """
import contextlib, json, sys
from concept_geom.cli.app import main
for command in json.loads(sys.argv[1]):
    with contextlib.suppress(SystemExit):
        main(command)
print(*sys.modules)
"""


@pytest.mark.filterwarnings("ignore::concept_geom.errors.ConceptWarning")
def test_predicting_and_recalling_features_import_no_slow_library(cli, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "photos").mkdir()
    for row, picture in enumerate(write.rows()[1][:4]):
        Image.fromarray(picture).save(f"photos/{row}.png")
    siglip = write.save_encoder(write.TRANSFORMERS["siglip"](), "siglip")
    models = {
        "repaired": cg.repair(write.pictures(), encoder=siglip),
        "trained": cg.fit(write.pictures(), encoder="timm:resnet18.a1_in1k", epochs=1, freeze=False, warm_start=False),
    }
    for name, model in models.items():
        model.save(name)
    time.sleep(0.1)  # a file that has only just changed has no stamp
    assert cli("embed", siglip, "photos", "--out", "first.npy").code == 0

    commands = [["predict", name, "photos/0.png"] for name in models]
    commands += [["embed", source, "photos", "--out", f"{place}.npy"] for place, source in enumerate([siglip, *models])]
    done = subprocess.run([sys.executable, "-c", RUN_ALL, json.dumps(commands)], capture_output=True, text=True)
    assert done.stdout.count("photos/0.png") == 2, done.stderr
    assert SLOW & set(done.stdout.splitlines()[-1].split()) == set()
    assert np.array_equal(np.load("0.npy"), np.load("first.npy"))
    for place, model in enumerate(models.values(), 1):
        np.testing.assert_allclose(np.load(f"{place}.npy"), model.embed("photos"), atol=1e-5)
