"""`--out` is claimed before the work, and costs the user no file."""

import shutil
from concurrent.futures import ThreadPoolExecutor
from importlib.util import find_spec
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import concept_geom as cg
from concept_geom.files import claim_file, claim_folder
from concept_geom.ownership import RECEIPT

pytestmark = pytest.mark.usefixtures("blank_plots")
MODEL = Path(__file__).parent / "formats/2/vectors"
DATA = ["labels.csv", "-c", "a", "-c", "b", "--embeddings", "e.npy"]
TRAIN = ["train", *DATA, "--epochs", 1]
REPAIR = ["repair", *DATA]
SWEEP = ["sweep", *DATA, "--epochs", 1, "--seen-per-value", 2]
TO_FOLDERS = [
    TRAIN,
    REPAIR,
    SWEEP,
    ["audit", *DATA],
    ["extend", MODEL, *DATA],
    ["demo"],
    ["reproduce", "rotated-mnist"],
]
TO_FILES = {
    "p.csv": ["predict", MODEL, "labels.csv"],
    "f.npy": ["embed", MODEL, "labels.csv"],
    "e.png": ["edit", MODEL, "0", "--gallery", "labels.csv"],
    "m.onnx": ["export", MODEL],
}


@pytest.fixture(autouse=True)
def working_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    levels = np.indices((4, 4, 8))[:2].reshape(2, -1).T
    pd.DataFrame(np.array(list("wxyz"))[levels], columns=["a", "b"]).to_csv("labels.csv", index=False)
    np.save("e.npy", np.eye(4)[levels].reshape(-1, 8) + np.random.default_rng(0).normal(0, 0.1, (len(levels), 8)))


def contents():
    return {path: path.is_file() and path.read_bytes() for path in Path().rglob("*")}


def assert_refused(cli, cause, *arguments):
    before = contents()
    outcome = cli(*arguments)
    assert outcome.code == 2 and cause in outcome.err, outcome.err
    assert contents() == before


@pytest.mark.parametrize(
    ("command", "name"),
    [*((command, None) for command in TO_FOLDERS), *((command, name) for name, command in TO_FILES.items())],
    ids=lambda given: given[0] if isinstance(given, list) else "",
)
def test_a_busy_or_unwritable_place_is_refused_before_the_data_is_read(cli, command, name):
    Path("labels.csv").write_bytes(b"")
    out = Path(name or "run")
    assert_refused(cli, "Can't write to", *command, "--out", "labels.csv" / out)
    with claim_file(out, False) if name else claim_folder(out, [], False), ThreadPoolExecutor() as other_job:
        other_job.submit(assert_refused, cli, "Another process", *command, "--out", out, "--overwrite").result()


def test_python_calls_claim_their_place_too():
    data = cg.read("labels.csv", ["a", "b"], embeddings="e.npy")
    model = cg.load(MODEL)
    calls = [lambda out: cg.train(data, out), lambda out: cg.sweep(data, [2], out=out), model.save]
    with claim_folder(Path("run"), [], False), ThreadPoolExecutor() as other_job:
        for call in calls:
            assert "Another process" in str(other_job.submit(call, "run").exception())
    Path("model.safetensors").write_text("Another program's weights")
    with pytest.raises(cg.InputError, match="isn't ours"):
        model.save(".", overwrite=True)


@pytest.mark.parametrize("receipt", [True, False])
def test_only_our_own_files_are_replaced_or_removed(cli, receipt):
    def succeeds(command):
        if not receipt:  # as in a folder of an earlier release
            for name in (RECEIPT, "suspects.csv", "accept.csv", "collect.csv", "figure.png"):
                Path("run", name).unlink(missing_ok=True)
        return cli(*command, "--out", "run", "--overwrite").code == 0

    assert succeeds(TRAIN) and succeeds(REPAIR) and not Path("run/history.csv").exists()
    mine = {"history.csv": "epoch,train_loss,valid_loss,time\n", ".thesis.partial": "One", ".thesis.2.partial": "Two"}
    for name, text in mine.items():
        Path("run", name).write_text(text)
    assert succeeds(REPAIR) and not succeeds(TRAIN)
    for command in (["audit", *DATA], SWEEP):
        assert succeeds(command) and succeeds(command)
    assert {name: Path("run", name).read_text() for name in mine} == mine


def test_a_file_that_the_user_has_changed_or_reads_from_stays(cli):
    assert cli("audit", *DATA, "--out", "audit").code == cli(*REPAIR, "--out", "run").code == 0
    with open("audit/mistakes.csv", "a") as file:
        file.write("Checked by hand")
    assert_refused(cli, "mistakes.csv already exists, and isn't ours", "audit", *DATA, "--out", "audit", "--overwrite")
    assert_refused(cli, "model.json is an input", *REPAIR, "--model", "run", "--out", "run", "--overwrite")
    shutil.copy("labels.csv", "run/split.csv")
    assert_refused(cli, "split.csv is an input", "repair", "run/split.csv", *DATA[1:], "--out", "run", "--overwrite")


def test_a_single_file_never_replaces_an_input(cli, photos):
    shutil.copytree(MODEL, "run")
    Path("shards").mkdir()
    for number in range(2):
        shutil.copy("run/inputs.npy", f"shards/{number}.npy")
    shutil.copytree(MODEL.with_name("images"), "viewer")
    Path("gallery").mkdir()
    for name in "ab":
        shutil.copy(next(photos.rglob("*.png")), f"gallery/{name}.png")
    for command in (
        ["predict", "run", "labels.csv", "--out", "run/../labels.csv"],
        ["predict", "run", "--embeddings", "e.npy", "--out", "run/model.json"],
        ["embed", "run", "--embeddings", "e.npy", "--out", "e.npy"],
        ["embed", "run", "--embeddings", "shards", "--out", "shards/1.npy"],
        ["edit", "viewer", "gallery/a.png", "--gallery", "gallery", "--out", "gallery/b.png"],
        ["export", "run", "--out", "run/model.safetensors"],
    ):
        assert_refused(cli, "is an input", *command, "--overwrite")
    if find_spec("onnxscript"):
        Path("m.onnx.json").write_text("My notes")
        assert_refused(cli, "isn't ours", "export", "run", "--out", "m.onnx", "--overwrite")
    assert cli("embed", "run", "--embeddings", "shards", "--out", "e.npy", "--overwrite").code == 0
